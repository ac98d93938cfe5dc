#include "agents/job/mask.h"

#include <string.h>

#include "common/mem.h"

enum { LONG_LINE = 8 };
#define BLANKS " \t\r\n"

/* Without the blanks at its end, which a shell or a program would drop. */
static void add_word(struct mask *mask, const char *text, size_t length, size_t shortest)
{
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    auto_free char *word = xstrndup(text, length);
    if (length >= shortest && !strings_has(&mask->secrets, word))
        strings_add(&mask->secrets, word);
}

void mask_add_secret(struct mask *mask, const char *secret)
{
    secret += strspn(secret, BLANKS);
    add_word(mask, secret, strlen(secret), 1);
    for (const char *line = secret; *line;) {
        line += strspn(line, BLANKS);
        size_t length = strcspn(line, "\r\n");
        add_word(mask, line, length, LONG_LINE);
        line += length;
    }
}

/* The first place from which the rest could still become a secret. */
static size_t undecided_from(const struct mask *mask)
{
    const struct buf *held = &mask->held;
    size_t first = held->len;
    for (size_t i = 0; i < mask->secrets.count; i++) {
        const char *secret = mask->secrets.items[i];
        size_t length = strlen(secret);
        for (size_t at = held->len >= length ? held->len - length + 1 : 0; at < first; at++)
            if (held->data[at] == secret[0] && memcmp(held->data + at, secret, held->len - at) == 0)
                first = at;
    }
    return first;
}

static size_t find_from(const struct buf *text, size_t from, const char *secret)
{
    const char *found = memmem(text->data + from, text->len - from, secret, strlen(secret));
    return found ? (size_t)(found - text->data) : text->len;
}

static void emit_until(struct mask *mask, size_t end, struct buf *out)
{
    if (end <= mask->covered)
        return;
    buf_add(out, mask->held.data + mask->covered, end - mask->covered);
    mask->covered = end;
}

void mask_feed(struct mask *mask, const char *bytes, size_t length, bool last, struct buf *out)
{
    size_t count = mask->secrets.count;
    buf_add(count ? &mask->held : out, bytes, length);
    if (!count)
        return;
    size_t decided = last ? mask->held.len : undecided_from(mask);
    auto_free size_t *next = xcalloc(count, sizeof *next);
    for (size_t i = 0; i < count; i++)
        next[i] = find_from(&mask->held, 0, mask->secrets.items[i]);
    for (;;) {
        size_t first = 0;
        for (size_t i = 1; i < count; i++)
            first = next[i] < next[first] ? i : first;
        size_t at = next[first];
        if (at >= decided)
            break;
        if (at >= mask->covered) {
            emit_until(mask, at, out);
            buf_puts(out, "***");
        }
        const char *secret = mask->secrets.items[first];
        mask->covered = (size_t)max64((int64_t)mask->covered, (int64_t)(at + strlen(secret)));
        next[first] = find_from(&mask->held, at + 1, secret);
    }
    emit_until(mask, decided, out);
    buf_drop(&mask->held, decided);
    mask->covered -= decided;
}

void mask_free(struct mask *mask)
{
    strings_free(&mask->secrets);
    buf_free(&mask->held);
}
