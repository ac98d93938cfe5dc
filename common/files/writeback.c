#include "common/files/writeback.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/thread.h"

enum { START_EVERY = 8 << 20, SYNC_EVERY = 32 << 20 };

static void *sync_file(void *arg)
{
    struct writeback *writeback = arg;
    if (fdatasync(writeback->fd) < 0)
        writeback->error = errno;
    else if (writeback->uncached)
        posix_fadvise(writeback->fd, 0, writeback->synced, POSIX_FADV_DONTNEED);
    return NULL;
}

void writeback_advance(struct writeback *writeback, int fd, int64_t size, bool uncached)
{
    if (size - writeback->started < START_EVERY)
        return;
    sync_file_range(fd, writeback->started, size - writeback->started, SYNC_FILE_RANGE_WRITE);
    writeback->started = size;
    if (size - writeback->synced < SYNC_EVERY || (writeback->syncing && pthread_tryjoin_np(writeback->thread, NULL)))
        return;
    writeback->fd = fd;
    writeback->uncached = uncached;
    writeback->synced = size;
    writeback->syncing = thread_start(&writeback->thread, sync_file, writeback) == 0;
}

int writeback_end(struct writeback *writeback)
{
    if (writeback->syncing)
        pthread_join(writeback->thread, NULL);
    writeback->syncing = false;
    if (!writeback->error)
        return 0;
    errno = writeback->error;
    return -1;
}
