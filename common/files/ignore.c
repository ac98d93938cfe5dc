#include "common/files/ignore.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "common/mem.h"
#include "common/text.h"

struct ignore_rule {
    struct strings parts; /* of the pattern, between slashes */
    size_t base;
    bool negated, folders_only, anchored;
};

static void trim_end(char *line)
{
    size_t length = strlen(line);
    if (length && line[length - 1] == '\r')
        length--;
    while (length && line[length - 1] == ' ' && (length < 2 || line[length - 2] != '\\'))
        length--;
    line[length] = '\0';
}

static void add_line(struct ignore *ignore, char *line, size_t base)
{
    trim_end(line);
    if (*line == '#')
        return;
    struct ignore_rule rule = { .base = base, .negated = *line == '!', .folders_only = text_ends(line, "/") };
    line += rule.negated;
    if (rule.folders_only)
        line[strlen(line) - 1] = '\0';
    rule.anchored = strchr(line, '/') != NULL;
    line += *line == '/';
    if (!*line)
        return;
    while (line)
        strings_add(&rule.parts, strsep(&line, "/"));
    /* At the end, "**" stands for at least one name. */
    if (rule.anchored && text_equal(rule.parts.items[rule.parts.count - 1], "**"))
        strings_add(&rule.parts, "*");
    ignore->rules = xrealloc(ignore->rules, ignore->count + 1, sizeof *ignore->rules);
    ignore->rules[ignore->count++] = rule;
}

void ignore_add(struct ignore *ignore, const char *text, size_t base)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    auto_free char *copy = xstrdup(text + (text_starts(text, byte_order_mark) ? strlen(byte_order_mark) : 0));
    for (char *rest = copy; rest;)
        add_line(ignore, strsep(&rest, "\n"), base);
}

void ignore_drop(struct ignore *ignore, size_t count)
{
    while (ignore->count > count)
        strings_free(&ignore->rules[--ignore->count].parts);
    if (!count)
        free(steal(ignore->rules));
}

static bool name_matches(const char *pattern, const char *name)
{
    /* Most rules are a plain name or "*.suffix", and every file meets every rule. */
    const char *fixed = pattern + (*pattern == '*');
    if (!strpbrk(fixed, "*?[\\"))
        return fixed == pattern ? strcmp(name, fixed) == 0 : text_ends(name, fixed);
    return fnmatch(pattern, name, 0) == 0;
}

/* Cuts the first name off `path`. Returns the rest, which is empty after the last name. */
static const char *first_name(const char *path, char name[NAME_MAX + 1])
{
    size_t length = strcspn(path, "/");
    text_copy(name, (size_t)min64((int64_t)length, NAME_MAX) + 1, path);
    return path + length + (path[length] == '/');
}

/* Only the last "**" is ever tried again, so no pattern takes more than quadratic time. */
static bool path_matches(char *const *parts, const char *path)
{
    char *const *after_stars = NULL;
    const char *skipped_to = NULL;
    char name[NAME_MAX + 1];
    while (*path) {
        const char *rest = first_name(path, name);
        if (text_equal(*parts, "**")) {
            after_stars = ++parts;
            skipped_to = path;
        } else if (*parts && name_matches(*parts, name)) {
            parts++;
            path = rest;
        } else if (after_stars) {
            parts = after_stars;
            path = skipped_to = first_name(skipped_to, name);
        } else {
            return false;
        }
    }
    return !*parts;
}

static const struct ignore_rule *last_match(const struct ignore *ignore, const char *path, bool is_folder)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = ignore->count; i-- > 0;) {
        const struct ignore_rule *rule = &ignore->rules[i];
        if (rule->folders_only && !is_folder)
            continue;
        if (rule->anchored ? path_matches(rule->parts.items, path + rule->base)
                           : name_matches(rule->parts.items[0], name))
            return rule;
    }
    return NULL;
}

bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder)
{
    const struct ignore_rule *rule = last_match(ignore, path, is_folder);
    return rule && !rule->negated;
}

bool ignore_mentions(const struct ignore *ignore, const char *path, bool is_folder)
{
    return last_match(ignore, path, is_folder) != NULL;
}
