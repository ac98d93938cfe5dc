#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <signal.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agents/base/channel.h"
#include "agents/data/data.h"
#include "agents/node.h"
#include "common/files/snapshot.h"
#include "common/fs.h"
#include "common/mem.h"

enum { TRIES = 3 };

struct part {
    int fd;
    int64_t offset, size;
    char checksum[BASE64_ENCODE_RAW_LENGTH(MD5_DIGEST_SIZE) + 1];
};

/* The store checks each part against its MD5, and we check the whole against its hash, from the same reading. */
static int sum_part(struct part *part, struct sha256_ctx *whole, struct err *err)
{
    static uint8_t piece[256 << 10];
    struct md5_ctx state;
    md5_init(&state);
    for (int64_t done = 0; done < part->size;) {
        ssize_t got = pread(part->fd, piece, (size_t)min64(sizeof piece, part->size - done), part->offset + done);
        if (got <= 0)
            return err_set(err, ERR_CONFLICT, "its copy of a file cannot be read to its end");
        md5_update(&state, (size_t)got, piece);
        sha256_update(whole, (size_t)got, piece);
        done += got;
    }
    md5_digest(&state, MD5_DIGEST_SIZE, piece);
    base64_encode_raw(part->checksum, MD5_DIGEST_SIZE, piece);
    return 0;
}

/* Returns the end of a pipe from which the part can be read, or -1. */
static int feed_part(const struct part *part, pid_t *feeder)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[1], F_SETPIPE_SZ, MIB);
    *feeder = process_fork("spate-agent upload", (int[]){ part->fd, ends[1], -1 }, 3);
    if (*feeder == 0) {
        off_t at = part->offset, end = part->offset + part->size;
        while (at < end && sendfile(STDOUT_FILENO, STDIN_FILENO, &at, (size_t)(end - at)) > 0)
            continue;
        _exit(0);
    }
    close(ends[1]);
    if (*feeder > 0)
        return ends[0];
    close(ends[0]);
    return -1;
}

/* curl's standard input carries the URL, so it opens the pipe by its name in /proc. */
static int put_part(const struct part *part, const char *url, struct err *err)
{
    pid_t feeder;
    int body = feed_part(part, &feeder);
    if (body < 0)
        return err_sys(err, "start an upload");
    auto_buf struct buf options = { 0 };
    auto_result struct command_result result = { 0 };
    curl_transfer(&options, url);
    buf_printf(&options, "upload-file = \"/proc/%d/fd/%d\"\nhttp1.1\nheader = \"Transfer-Encoding:\"\n", getpid(),
               body);
    buf_printf(&options, "header = \"Content-Length: %" PRId64 "\"\n", part->size);
    buf_printf(&options, "header = \"Content-MD5: %s\"\n", part->checksum);
    int status = curl_run(&options, false, &result, err);
    close(body);
    kill(feeder, SIGKILL);
    waitpid(feeder, NULL, 0);
    return status ? -1 : 0;
}

static int store_file(struct cas *store, const json_t *order, struct err *err)
{
    const char *hash = json_get_text(order, "hash");
    const json_t *urls = json_object_get(order, "urls");
    int64_t size = message_amount(order, "size"), part_size = message_amount(order, "part_size");
    auto_free char *path = cas_path(store, hash_is_valid(hash) ? hash : "-");
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(err, "read %s", path);
    struct sha256_ctx whole;
    sha256_init(&whole);
    struct part part = { fd };
    for (size_t i = 0; i < json_array_size(urls); i++, part.offset += part.size) {
        const char *url = json_string_value(json_array_get(urls, i));
        part.size = min64(part_size, size - part.offset);
        cas_touch(store, json_get_text(order, "tree"));
        if (sum_part(&part, &whole, err) < 0)
            return -1;
        for (unsigned tries = 1; url && put_part(&part, url, err) < 0; usleep(100000U << tries++))
            if (tries == TRIES || err->kind != ERR_RETRYABLE)
                return -1;
    }
    return text_equal(hash_finish(&whole).text, hash) ? 0 : err_set(err, ERR_CONFLICT, "its copy of a file is damaged");
}

json_t *errand_store(void *order)
{
    struct err err;
    struct cas *store = cas_open(STORE_FOLDER, &err);
    int result = store ? store_file(store, order, &err) : -1;
    cas_close(store);
    return result < 0 ? json_pack("{so}", "error", json_text(err.msg)) : NULL;
}

static int64_t bytes_at(const struct snapshot_options *options)
{
    struct stat status;
    struct folder_state state;
    struct err unread;
    if (stat(options->folder, &status) == 0 && S_ISREG(status.st_mode))
        return status.st_size;
    return folder_state(options, &state, &unread) == 0 ? state.bytes : 0;
}

/* How much of it the cache lacks is known only once it is read, so room is made after a first try. */
static int snapshot_with_room(const struct snapshot_options *options, struct snapshot *snapshot, struct err *err)
{
    int result = snapshot_file_or_folder(options, snapshot, err);
    if (result == 0 || err->kind != ERR_NO_SPACE)
        return result;
    int64_t bytes = bytes_at(options);
    desk_make_room(options->store, bytes, err);
    result = snapshot_file_or_folder(options, snapshot, err);
    if (result == 0 || err->kind != ERR_NO_SPACE)
        return result;
    return err_set(err, ERR_NO_SPACE, "the server's cache has no room for a copy of %s (%s)", options->folder,
                   show_size(bytes).text);
}

static int snapshot_path(struct cas *store, const char *root, const char *path, struct hash *tree, struct err *err)
{
    auto_free char *real_root = realpath(root, NULL), *real = real_root ? realpath(path, NULL) : NULL;
    if (!real)
        return err_sys(err, "read %s on the server", path);
    size_t length = strlen(real_root) - text_ends(real_root, "/");
    if (strncmp(real, real_root, length) != 0 || (real[length] && real[length] != '/'))
        return err_set(err, ERR_DENIED, "%s leads out of the server's `host_paths`, through a link", path);
    auto_staging struct staging turn = { 0 };
    if (staging_open(&turn, store, real, err) < 0)
        return -1;
    auto_free char *cache = xasprintf("%s/hashes", turn.folder);
    struct snapshot_options options = { .folder = real, .cache = cache, .store = store };
    for (int tries = 0; tries < TRIES; tries++) {
        struct snapshot snapshot;
        if (snapshot_with_room(&options, &snapshot, err) < 0)
            return -1;
        *tree = snapshot.tree.name;
        tree_free(&snapshot.tree);
        if (snapshot.consistent)
            return 0;
    }
    return err_set(err, ERR_CONFLICT, "%s keeps changing while it is read", path);
}

json_t *errand_snapshot(void *order)
{
    const char *root = json_get_text(order, "root"), *path = json_get_text(order, "path");
    struct err err;
    struct hash tree;
    struct cas *store = cas_open(STORE_FOLDER, &err);
    int result = store ? snapshot_path(store, root ? root : "", path ? path : "", &tree, &err) : -1;
    cas_close(store);
    return result < 0 ? json_pack("{so}", "error", json_text(err.msg)) : json_pack("{ss}", "tree", tree.text);
}
