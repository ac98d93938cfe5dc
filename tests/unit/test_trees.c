#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files/ignore.h"
#include "common/files/known.h"
#include "common/files/listing.h"
#include "common/files/unpack.h"
#include "common/fs.h"
#include "common/mem.h"
#include "tests/unit/folders.h"

#include <cmocka.h>

static struct err err;

static void assert_lists(struct snapshot_options options, const char *expected)
{
    struct snapshot snapshot;
    auto_buf struct buf paths = { 0 };
    assert_int_equal(snapshot_take(&options, &snapshot, &err), 0);
    for (size_t i = 0; i < snapshot.tree.count; i++)
        buf_printf(&paths, "%s%s", i ? " " : "", snapshot.tree.entries[i].path);
    tree_free(&snapshot.tree);
    assert_string_equal(buf_text(&paths), expected);
}

static void odd_folders_survive(void **state)
{
    static const char *const names[] = { "a b", "a/b", "a.b", "a-b/c", "new\nline", "\xff\xfe", "-rf", "ü/*", "..." };
    for (size_t i = 0; i < COUNT(names); i++) {
        auto_free char *path = xasprintf("in/%s", names[i]);
        put_text(path, i % 2 ? names[i] : "the same");
    }
    put_text("in/nothing", "");
    put_noise("in/large", 700000, 1);
    assert_false(chmod("in/a b", 0750) || mkdir("in/empty", 0700) || chmod("in/a", 0555) ||
                 symlink("../nowhere", "in/link") || symlink("a", "in/to-folder") || mkfifo("in/pipe", 0600));
    struct cas *cas = open_store("store");
    struct hash tree = tree_of("in", cas);
    assert_true(cas_holds(cas, tree.text));
    assert_int_equal(unpack(cas, tree.text, "out", "deep/er", UNPACK_COPY, &err), 0);
    assert_string_equal(tree_of("out/deep/er", NULL).text, tree.text);
    struct stat status;
    assert_true(stat("out/deep/er/a b", &status) == 0 && (status.st_mode & 0777) == 0750);
    assert_true(lstat("out/deep/er/to-folder", &status) == 0 && S_ISLNK(status.st_mode));
    assert_true(fs_exists("out/deep/er/empty") && !fs_exists("out/deep/er/pipe"));
    assert_file_holds("out/deep/er/\xff\xfe", "\xff\xfe");

    assert_int_equal(unpack(cas, tree.text, "shared", NULL, UNPACK_READ_ONLY, &err), 0);
    assert_true(stat("shared/large", &status) == 0 && status.st_nlink == 2 && (status.st_mode & 0777) == 0444);
    assert_true(stat("shared/a b", &status) == 0 && (status.st_mode & 0777) == 0555);
    assert_int_equal(unpack(cas, tree.text, "out/deep/er", NULL, UNPACK_MOVE, &err), 0);
    assert_string_equal(tree_of("out/deep/er", NULL).text, tree.text);
    cas_close(cas);
}

#define MANIFEST(records)                                                                                              \
    {                                                                                                                  \
        "spate-tree 1\n" records, sizeof("spate-tree 1\n" records) - 1                                                 \
    }

static void escaping_manifests_are_refused(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
    } bad[] = {
        MANIFEST("d 755 ..\0"),
        MANIFEST("d 755 /etc\0"),
        MANIFEST("d 755 a\0d 755 a/..\0"),
        MANIFEST("d 755 a\0d 755 a/.\0"),
        MANIFEST("d 755 a\0d 755 a//b\0"),
        MANIFEST("l a\0/etc\0d 755 a/b\0"),
        MANIFEST("l a\0/etc\0d 755 a\0"),
        MANIFEST("d 755 a/b\0"),
        MANIFEST("d 755 ab\0d 755 ac/b\0"),
        MANIFEST("d 755 b\0d 755 a\0"),
        MANIFEST("d 4755 a\0"),
        MANIFEST("d 755 a"),
        MANIFEST("l a\0"),
        MANIFEST("f 644 1 ../../secret\0a\0"),
        MANIFEST("f 644 99999999999999999999 "),
        MANIFEST("x"),
        { "tar", 3 },
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        struct buf manifest = { 0 };
        struct tree tree;
        buf_add(&manifest, bad[i].bytes, bad[i].length);
        if (tree_parse(&tree, &manifest, &err) == 0)
            fail_msg("manifest %zu was accepted", i);
    }
}

static void links_are_never_followed(void **state)
{
    put_text("outside/file", "untouched");
    put_text("in/folder/file", "new");
    put_text("in/file", "new");
    assert_false(mkdir("out", 0755) || symlink("../outside", "out/folder") || symlink("../outside/file", "out/file") ||
                 symlink("../outside", "out/way"));
    struct cas *cas = open_store("store");
    struct hash tree = tree_of("in", cas);
    assert_int_equal(unpack(cas, tree.text, "out", "way", UNPACK_COPY, &err), -1);
    assert_int_equal(unpack(cas, tree.text, "out", "../outside", UNPACK_COPY, &err), -1);
    assert_int_equal(unpack(cas, tree.text, "out", NULL, UNPACK_COPY, &err), 0);
    assert_file_holds("outside/file", "untouched");
    assert_file_holds("out/folder/file", "new");

    struct snapshot snapshot;
    struct snapshot_options options = { .folder = "out", .within = "way" };
    assert_int_equal(snapshot_take(&options, &snapshot, &err), -1);
    auto_strings struct strings paths = { 0 };
    strings_add(&paths, "way/file");
    assert_lists((struct snapshot_options){ .folder = "out", .paths = &paths }, "");
    cas_close(cas);
}

static void listed_paths_are_picked(void **state)
{
    static const char *const files[] = { "model/w",      "model/sub/x", "model2",    "runs/1/best.pt",
                                         "runs/1/other", "runs/2/log",  "score.csv", "odd[1]" };
    for (size_t i = 0; i < COUNT(files); i++)
        put_text(files[i], "x");
    auto_strings struct strings paths = { 0 };
    static const char *const listed[] = { "./model/", "runs/*/best.pt", "*.csv", "missing/file", "odd[1]" };
    for (size_t i = 0; i < COUNT(listed); i++)
        strings_add(&paths, listed[i]);
    assert_lists((struct snapshot_options){ .folder = ".", .paths = &paths },
                 "model model/sub model/sub/x model/w odd[1] runs runs/1 runs/1/best.pt score.csv");
    assert_lists((struct snapshot_options){ .folder = ".", .within = "model" }, "sub sub/x w");
    assert_lists((struct snapshot_options){ .folder = ".", .within = "missing" }, "");
}

static void two_stars_stand_for_any_folders(void **state)
{
    static const struct {
        const char *pattern, *path;
        enum listing listing;
    } cases[] = {
        { "**/*.pt", "a.pt", LISTED },
        { "**/*.pt", "x/y/z/a.pt", LISTED },
        { "**/*.pt", "x/y", ON_THE_WAY },
        { "runs/**/best/w", "runs/best/w", LISTED },
        { "runs/**/best/w", "runs/best/1/best/w", LISTED },
        { "runs/**/best/w", "runs/best/1/w", ON_THE_WAY },
        { "runs/**/**/w", "runs/w", LISTED },
        { "runs/**", "runs", ON_THE_WAY },
        { "runs/**", "runs/1", LISTED },
        { "runs/**", "other", NOT_LISTED },
        { "a**b", "a/b", NOT_LISTED },
        { "*/w", "x/y/w", NOT_LISTED },
        { "odd[1]/*.pt", "odd[1]/a.pt", LISTED },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        if (listing_of(cases[i].pattern, cases[i].path) != cases[i].listing)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
}

static struct hash timed_tree_of(const char *folder, struct cas *cas, const char *earlier)
{
    struct snapshot snapshot;
    struct snapshot_options options = { .folder = folder, .store = cas, .times = true, .earlier = earlier };
    assert_int_equal(snapshot_take(&options, &snapshot, &err), 0);
    auto_tree struct tree tree = snapshot.tree;
    return tree.name;
}

static void times_survive_when_asked_for_but_make_no_tree_new(void **state)
{
    static const char *const paths[] = { "in/folder/file", "in/folder", "in/link" };
    struct cas *cas = open_store("store");
    put_text("in/folder/file", "one");
    assert_int_equal(symlink("folder/file", "in/link"), 0);
    for (size_t i = 0; i < COUNT(paths); i++)
        tree_time_set(AT_FDCWD, paths[i], INT64_C(1500000000000000) + (int64_t)i * 7000000);
    struct hash first = timed_tree_of("in", cas, NULL);
    assert_string_not_equal(first.text, tree_of("in", NULL).text);
    assert_int_equal(unpack(cas, first.text, "out", NULL, UNPACK_COPY, &err), 0);
    assert_string_equal(timed_tree_of("out", cas, NULL).text, first.text);

    put_text("out/folder/file", "one");
    assert_string_not_equal(timed_tree_of("out", cas, NULL).text, first.text);
    assert_string_equal(timed_tree_of("out", cas, first.text).text, first.text);
    put_text("out/folder/file", "two");
    assert_string_not_equal(timed_tree_of("out", cas, first.text).text, first.text);
    cas_close(cas);
}

static void ignore_rules_are_those_of_git(void **state)
{
    static const struct {
        const char *rules, *path;
        bool folder, ignored;
    } cases[] = {
        { "*.pyc", "a/b.pyc", false, true },
        { "/a", "b/a", false, false },
        { "/a", "a", false, true },
        { "a/", "x/a", true, true },
        { "a/", "a", false, false },
        { "a/b", "x/a/b", false, false },
        { "a/*", "a/b", false, true },
        { "a/*.c", "a/b/c.c", false, false },
        { "**/b", "b", false, true },
        { "a/**/b", "a/b", false, true },
        { "a/**/b", "a/x/y/b", false, true },
        { "a/**/b", "a/b/c", false, false },
        { "a/**", "a", true, false },
        { "a/**", "a/b/c", false, true },
        { "*\n!keep", "keep", false, false },
        { "!keep\n*", "keep", false, true },
        { "#a", "#a", false, false },
        { "\\#a", "#a", false, true },
        { "a  \r\n", "a", false, true },
        { "a\\ ", "a ", false, true },
        { "*.py[cod]", "x.pyo", false, true },
        { "\xef\xbb\xbfz", "z", false, true },
        { "/\n\n!\n", "anything", true, false },
        { "**", "a/b", false, true },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct ignore ignore = { 0 };
        ignore_add(&ignore, cases[i].rules, 0);
        if (ignore_matches(&ignore, cases[i].path, cases[i].folder) != cases[i].ignored)
            fail_msg("'%s' on '%s'", cases[i].rules, cases[i].path);
        ignore_drop(&ignore, 0);
    }
}

static void ignore_files_nest(void **state)
{
    put_text(".git/info/exclude", "private\n");
    put_text(".gitignore", "*.log\n/top\n/app/venv/\n");
    put_text("app/sub/.gitignore", "!keep.log\n/only-here\n");
    put_text("app/.spateignore", "data\n");
    static const char *const files[] = { "app/a.log",     "app/top",          "app/venv/x",        "app/private",
                                         "app/data/big",  "app/sub/keep.log", "app/sub/only-here", "app/z/keep.log",
                                         "app/only-here", "app/sub/.git" };
    for (size_t i = 0; i < COUNT(files); i++)
        put_text(files[i], "x");
    assert_lists((struct snapshot_options){ .folder = "app", .gitignore = true },
                 ".spateignore only-here sub sub/.gitignore sub/keep.log top z");
}

static void a_spateignore_wins_wherever_the_files_lie(void **state)
{
    put_text(".git/HEAD", "");
    put_text(".spateignore", "*.env\n");
    put_text("app/.spateignore", "!weights.bin\n*.csv\n");
    put_text("app/sub/.gitignore", "*.bin\n!rows.csv\n!keys.env\n");
    put_text("app/sub/.spateignore", "!small.csv\n");
    static const char *const files[] = { "app/sub/weights.bin", "app/sub/other.bin", "app/sub/rows.csv",
                                         "app/sub/small.csv",   "app/sub/keys.env",  "app/z/small.csv" };
    for (size_t i = 0; i < COUNT(files); i++)
        put_text(files[i], "x");
    assert_lists((struct snapshot_options){ .folder = "app", .gitignore = true },
                 ".spateignore sub sub/.gitignore sub/.spateignore sub/small.csv sub/weights.bin z");
}

static void worktrees_and_submodules_have_an_exclude_file_too(void **state)
{
    put_text("main/.git/info/exclude", "private\n");
    put_text("main/.git/worktrees/linked/commondir", "../..\n");
    put_text("main/.git/modules/part/info/exclude", "notes\n");
    auto_free char *real = realpath("main/.git/worktrees/linked", NULL), *pointer = xasprintf("gitdir: %s\n", real);
    put_text("linked/.git", pointer);
    put_text("main/part/.git", "gitdir: ../.git/modules/part\n");
    static const char *const files[] = { "linked/private", "linked/notes", "main/part/private", "main/part/notes" };
    for (size_t i = 0; i < COUNT(files); i++)
        put_text(files[i], "x");
    assert_lists((struct snapshot_options){ .folder = "linked", .gitignore = true }, "notes");
    assert_lists((struct snapshot_options){ .folder = "main/part", .gitignore = true }, "private");
}

static void the_cache_spares_reading_until_a_file_changes(void **state)
{
    put_text("in/file", "one");
    struct stat status;
    assert_int_equal(stat("in/file", &status), 0);
    struct hash planted = hash_of("planted", 7), found;
    struct known known = { 0 };
    known_add(&known, &status, &planted, status.st_ctim.tv_sec * SECOND);
    assert_int_equal(known.now.len, 0); /* too fresh to trust */
    known_add(&known, &status, &planted, NEVER);
    known_save(&known, "cache");
    known_free(&known);
    for (int changed = 0; changed < 2; changed++) {
        struct snapshot snapshot;
        struct snapshot_options options = { .folder = "in", .cache = "cache" };
        assert_int_equal(snapshot_take(&options, &snapshot, &err), 0);
        TEXT_COPY(found.text, snapshot.tree.entries[0].hash);
        tree_free(&snapshot.tree);
        assert_string_equal(found.text, changed ? hash_of("two", 3).text : planted.text);
        put_text("in/file", "two");
        assert_int_equal(utimensat(AT_FDCWD, "in/file", (struct timespec[]){ status.st_atim, status.st_mtim }, 0), 0);
    }
}

static atomic_bool writing;

static void *keep_growing(void *arg)
{
    auto_close int fd = open("in/a", O_WRONLY | O_APPEND);
    while (writing && write(fd, "x", 1) == 1)
        usleep(50);
    return NULL;
}

static void a_snapshot_knows_when_it_was_disturbed(void **state)
{
    put_text("in/a", "");
    put_noise("in/b", 2 * MIB, 2);
    struct snapshot_options options = { .folder = "in", .store = open_store("store") };
    struct snapshot snapshot = { .consistent = true };
    pthread_t writer;
    writing = true;
    assert_int_equal(pthread_create(&writer, NULL, keep_growing, NULL), 0);
    while (snapshot.consistent) {
        assert_int_equal(snapshot_take(&options, &snapshot, &err), 0);
        tree_free(&snapshot.tree);
    }
    writing = false;
    pthread_join(writer, NULL);
    struct folder_state now;
    assert_int_equal(folder_state(&options, &now, &err), 0);
    assert_string_not_equal(now.state.text, snapshot.state.text);
    assert_int_equal(snapshot_take(&options, &snapshot, &err), 0);
    tree_free(&snapshot.tree);
    assert_true(snapshot.consistent);
    assert_string_equal(now.state.text, snapshot.state.text);
    cas_close(options.store);
}

static bool keep_one(void *arg, const char *tree, ms_t unused)
{
    return text_equal(tree, arg);
}

static void a_sweep_keeps_what_kept_trees_list(void **state)
{
    put_text("a/model/shared", "in both");
    put_text("a/own", "only in a");
    struct cas *cas = open_store("store");
    struct hash whole = tree_of("a", cas);
    auto_tree struct tree tree = { 0 }, part = { 0 };
    assert_int_equal(cas_read_tree(cas, whole.text, &tree, &err), 0);
    assert_int_equal(tree_part(&tree, "model", &part, &err), 0);
    assert_string_equal(part.name.text, tree_of("a/model", NULL).text);
    assert_int_equal(cas_add_tree(cas, &part, &err), 0);
    assert_int_equal(cas_sweep(cas, keep_one, part.name.text, &err), strlen("only in a") + tree.manifest.len);
    assert_false(cas_holds(cas, whole.text));
    assert_int_equal(cas_add_tree(cas, &tree, &err), -1);
    assert_int_equal(unpack(cas, part.name.text, "out", NULL, UNPACK_COPY, &err), 0);
    assert_file_holds("out/shared", "in both");
    cas_close(cas);
}

static void joined_trees_keep_to_their_folders(void **state)
{
    static const char *const folders[] = { "train/trial-2", "train-b", "train/trial-10", "prep" };
    struct placed_tree placed[COUNT(folders)];
    struct cas *cas = open_store("store");
    for (size_t i = 0; i < COUNT(folders); i++) {
        auto_free char *folder = xasprintf("all/%s", folders[i]), *file = xasprintf("%s/model/w", folder);
        put_text(file, folders[i]);
        placed[i].folder = folders[i];
        assert_int_equal(cas_read_tree(cas, tree_of(folder, cas).text, &placed[i].tree, &err), 0);
    }
    auto_tree struct tree whole = { 0 };
    assert_int_equal(tree_join(placed, COUNT(placed), &whole, &err), 0);
    assert_string_equal(whole.name.text, tree_of("all", NULL).text);
    for (size_t i = 0; i < COUNT(placed); i++)
        tree_free(&placed[i].tree);
    cas_close(cas);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(odd_folders_survive),
        scratch_test(escaping_manifests_are_refused),
        scratch_test(links_are_never_followed),
        scratch_test(listed_paths_are_picked),
        scratch_test(two_stars_stand_for_any_folders),
        scratch_test(times_survive_when_asked_for_but_make_no_tree_new),
        scratch_test(ignore_rules_are_those_of_git),
        scratch_test(ignore_files_nest),
        scratch_test(a_spateignore_wins_wherever_the_files_lie),
        scratch_test(worktrees_and_submodules_have_an_exclude_file_too),
        scratch_test(the_cache_spares_reading_until_a_file_changes),
        scratch_test(a_snapshot_knows_when_it_was_disturbed),
        scratch_test(joined_trees_keep_to_their_folders),
        scratch_test(a_sweep_keeps_what_kept_trees_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
