#include "common/files/links.h"

#include <string.h>

#include "common/mem.h"
#include "common/text.h"

/* A way through a second link gets the benefit of the doubt. */
static bool leads_into(const struct tree *tree, const struct tree_entry *link)
{
    auto_free char *way = xasprintf("%s/../%s", link->path, link->target);
    auto_buf struct buf at = { 0 };
    size_t own_length = strlen(link->path);
    for (char *rest = way, *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, "..")) {
            if (!at.len)
                return false;
            const char *slash = strrchr(at.data, '/');
            at.len = slash ? (size_t)(slash - at.data) : 0;
            at.data[at.len] = '\0';
        } else if (name[0] && !text_equal(name, ".")) {
            buf_printf(&at, "%s%s", at.len ? "/" : "", name);
            const struct tree_entry *entry = name > way + own_length ? tree_find(tree, at.data) : NULL;
            if (entry && entry->kind == ENTRY_LINK)
                return true;
        }
    }
    return !at.len || tree_find(tree, at.data);
}

const struct tree_entry *tree_stray_link(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (entry->kind == ENTRY_LINK && (entry->target[0] == '/' || !leads_into(tree, entry)))
            return entry;
    }
    return NULL;
}
