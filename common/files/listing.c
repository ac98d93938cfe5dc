#include "common/files/listing.h"

#include <fnmatch.h>
#include <string.h>

#include "common/mem.h"
#include "common/text.h"

static void split(const char *path, struct strings *names)
{
    auto_free char *copy = xstrdup(path);
    for (char *rest = copy; rest;)
        strings_add(names, strsep(&rest, "/"));
}

static bool is_deep(const char *part)
{
    return text_equal(part, "**");
}

enum listing listing_of(const char *pattern, const char *path)
{
    auto_strings struct strings parts = { 0 }, names = { 0 };
    split(pattern, &parts);
    split(path, &names);
    /* Whether the names so far can have used up that many parts. */
    auto_free bool *used = xcalloc(parts.count + 1, sizeof *used);
    used[0] = true;
    for (size_t n = 0; n < names.count; n++) {
        for (size_t i = 0; i < parts.count; i++)
            used[i + 1] |= used[i] && is_deep(parts.items[i]);
        used[parts.count] = false;
        for (size_t i = parts.count; i--;) {
            const char *part = parts.items[i], *name = names.items[n];
            used[i + 1] |= used[i] && (text_equal(part, name) || fnmatch(part, name, 0) == 0);
            used[i] = used[i] && is_deep(part);
        }
    }
    return used[parts.count] ? LISTED : memchr(used, true, parts.count) ? ON_THE_WAY : NOT_LISTED;
}
