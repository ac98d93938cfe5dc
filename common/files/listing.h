/* The patterns of `outputs`: shell patterns for each name of a path, and `**` for any number of folders. */
#pragma once

enum listing { NOT_LISTED, ON_THE_WAY, LISTED };

/* Both are clean and not empty. ON_THE_WAY: something below `path` could be listed. A name also matches itself. */
enum listing listing_of(const char *pattern, const char *path);
