/*
 * Moves trees between two stores over a link, in the payloads of FRAME_FILES. Both ends are alike: each pulls what it
 * lacks, and answers the other's pulls. One transfer serves one connection; after a break, make a new one and pull
 * again, which goes on from the bytes that had arrived.
 *
 * It cannot deadlock: an end asks only for what it has room for, answering needs nothing more from the other end, and
 * no call here waits for the disk or the link. At most TRANSFER_WINDOW bytes are under way in each direction, fewer on
 * a slow link, so the caller may queue whatever it is given. Disk work and hashing run on threads of the transfer's
 * own, which exist only while there is work and have all signals blocked.
 *
 * Call everything from one thread. Hooks run inside transfer_pump(), except `may_serve`, which runs inside
 * transfer_receive(). A hook may pull and cancel, and may destroy the transfer.
 */
#pragma once

#include "common/files/cas.h"

enum { TRANSFER_WINDOW = 2 << 20 };

struct transfer;

struct transfer_hooks {
    /* Queues the payload as one FRAME_FILES. */
    void (*send)(void *arg, const void *payload, size_t length);
    /* The tree is whole and durable in the store, or `err` says why not: ERR_NO_SPACE when the disk here is full,
     * ERR_NOT_FOUND or ERR_DENIED when the other end will not give it. */
    void (*pulled)(void *arg, const char *tree, const struct err *err);
    /* NULL: the other end may have any tree of the store. */
    bool (*may_serve)(void *arg, const char *tree);
};

/* The hooks are copied. */
struct transfer *transfer_create(struct cas *cas, const struct transfer_hooks *hooks, void *arg, struct err *err);
/* Does not wait. No hook runs afterwards. */
void transfer_destroy(struct transfer *transfer);

/* Readable when transfer_pump() has something to do. */
int transfer_fd(const struct transfer *transfer);
void transfer_pump(struct transfer *transfer);
/* Takes the payload of a FRAME_FILES. On failure the other end broke the protocol: drop the link. */
int transfer_receive(struct transfer *transfer, const void *payload, size_t length, struct err *err);

/* `pulled` follows once, also for a tree that is whole already. Pulling a tree that is being pulled does nothing. */
void transfer_pull(struct transfer *transfer, const char *tree);
/* The same, but for its manifest alone, which cas_read_tree() can then read. It counts as a pull of the tree. */
void transfer_pull_manifest(struct transfer *transfer, const char *tree);
/* No `pulled` follows. */
void transfer_cancel(struct transfer *transfer, const char *tree);
/* As pull_uncached(), for all its pulls. Call it before the first. */
void transfer_uncached(struct transfer *transfer);
/* Caps the bytes a second in each direction; 0 lifts the cap. */
void transfer_limit(struct transfer *transfer, int64_t bytes_per_s);
