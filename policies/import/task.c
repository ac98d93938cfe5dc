#include "policies/import/task.h"

#include <stdarg.h>
#include <string.h>

#include "common/mem.h"
#include "policies/reader/tidy.h"
#include "policies/runfile.h"

enum { NOTES_MAX = 1000 };

static void describe(const struct task *task, struct entry entry, const char *verdict, struct err *err, const char *fmt,
                     va_list args) __attribute__((format(printf, 5, 0)));

static void describe(const struct task *task, struct entry entry, const char *verdict, struct err *err, const char *fmt,
                     va_list args)
{
    auto_buf struct buf text = { 0 };
    buf_vprintf(&text, fmt, args);
    document_fail(&(struct document){ task->document->path, err }, entry.key, "%.60s: %s%s", entry.key->text, verdict,
                  buf_text(&text));
}

int add_note(struct task *task, struct entry entry, const char *verdict, const char *fmt, ...)
{
    struct err note;
    va_list args;
    va_start(args, fmt);
    describe(task, entry, verdict, &note, fmt, args);
    va_end(args);
    strings_add(task->notes, note.msg);
    return 0;
}

int cannot_convert(struct task *task, struct entry entry, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    describe(task, entry, "", task->document->err, fmt, args);
    va_end(args);
    return -1;
}

struct entry entry_of(const struct tree *map, const char *key)
{
    const struct tree *value = tree_get(map, key);
    return (struct entry){ tree_key(map, key), value && !value->null ? value : NULL };
}

const char *entry_text(struct task *task, struct entry entry)
{
    if (!entry.value->text)
        cannot_convert(task, entry, "expected one value, not a list or map");
    return entry.value->text;
}

static int unknown_key(struct task *task, struct entry entry, const struct rule *rules, const char *what)
{
    auto_strings struct strings names = { 0 };
    for (; rules->key; rules++)
        strings_add(&names, rules->key);
    const char *nearest = text_nearest((const char *const *)names.items, entry.key->text);
    if (nearest)
        return cannot_convert(task, entry, "not a field of %s; did you mean '%s'?", what, nearest);
    return cannot_convert(task, entry, "not a known field of %s; remove it to import the rest", what);
}

int task_walk(struct task *task, const struct tree *map, const struct rule *rules, const char *what)
{
    if (map->kind != TREE_MAP)
        return document_fail(task->document, map, "expected the keys and values of %s", what);
    for (size_t i = 0; i < map->count; i++) {
        struct entry entry = { map->keys[i], map->items[i] };
        const struct rule *rule = rules;
        while (rule->key && !text_equal(rule->key, entry.key->text))
            rule++;
        if (!rule->key)
            return unknown_key(task, entry, rules, what);
        if (entry.value->null)
            continue;
        if (entry.value->count > NOTES_MAX || task->notes->count > NOTES_MAX)
            return cannot_convert(task, entry, "a task may have at most %d entries in a field, and notes", NOTES_MAX);
        if (rule->convert && rule->convert(task, entry) < 0)
            return -1;
        if (rule->why)
            left_out(task, entry, "%s", rule->why);
    }
    return 0;
}

int copy_text(struct task *task, struct entry entry, json_t *into, const char *key)
{
    if (!entry_text(task, entry))
        return -1;
    json_set_text(into, key, entry.value->text);
    return 0;
}

int convert_name(struct task *task, struct entry entry)
{
    struct err err;
    if (entry.value->text && tidy_name(entry.value->text, NULL, &err) < 0)
        return left_out(task, entry, "%s", err.msg);
    return task->step == task->run ? copy_text(task, entry, task->run, "name") : 0;
}

int convert_nodes(struct task *task, struct entry entry)
{
    return copy_text(task, entry, json_object_at(task->step, "resources"), "nodes");
}

int convert_labels(struct task *task, struct entry entry)
{
    if (entry.value->kind != TREE_MAP)
        return cannot_convert(task, entry, "expected names with values");
    for (size_t i = 0; i < entry.value->count; i++) {
        struct entry label = { entry.value->keys[i], entry.value->items[i] };
        if (copy_text(task, label, json_object_at(task->run, "labels"), label.key->text) < 0)
            return -1;
    }
    return approximated(task, entry, "they label the run and its spend, not the cloud's machine");
}

int set_size(struct task *task, struct entry entry, const char *key, const char *text)
{
    auto_free char *size = xasprintf("%s%s", text, text[strspn(text, "0123456789. ")] ? "" : "GB");
    struct err err;
    int64_t bytes;
    if (parse_size(size, &bytes, &err) < 0)
        return cannot_convert(task, entry, "%s", err.msg);
    json_set_text(json_object_at(task->step, "resources"), key, spell_size(bytes).text);
    return 0;
}

int add_variable(struct task *task, struct entry entry, const char *name, const char *value)
{
    struct err err;
    if (tidy_variable(name, NULL, &err) < 0)
        return cannot_convert(task, entry, "%s", err.msg);
    json_set_text(json_object_at(task->step, "env"), name, value);
    return 0;
}

static bool add_once(json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)), text))
            return false;
    json_array_append_new(list, json_text(text));
    return true;
}

int add_secret(struct task *task, struct entry entry, const char *name)
{
    struct err err;
    if (tidy_secret(name, NULL, &err) < 0)
        return cannot_convert(task, entry, "%s", err.msg);
    if (add_once(json_list_at(task->step, "secrets"), name))
        approximated(task, entry, "its value comes from a secret; store it with `spate secret set %s`", name);
    return 0;
}

void add_gpu(struct task *task, struct entry entry, const char *choice)
{
    struct gpu_choices choices;
    struct err err;
    if (gpu_choices_parse(choice, &choices, &err) < 0) {
        left_out(task, entry, "%s", err.msg);
        return;
    }
    auto_free char *canonical = gpu_choices_format(&choices);
    free(choices.items);
    add_once(json_list_at(json_object_at(task->step, "resources"), "gpus"), canonical);
    if (strcasestr(choice, "SXM") || strcasestr(choice, "PCIE") || strcasestr(choice, "MEGA"))
        approximated(task, entry, "any form of %s may be chosen, SXM or PCIe", canonical);
}

int need_gpu(struct task *task, struct entry entry)
{
    if (json_object_get(json_object_get(task->step, "resources"), "gpus"))
        return 0;
    return cannot_convert(task, entry, "none of these is an NVIDIA GPU that Spate knows; name one such as A100 or L4");
}
