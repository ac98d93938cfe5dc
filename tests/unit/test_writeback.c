#include <fcntl.h>
#include <setjmp.h>
#include <unistd.h>

#include "common/files/intake.h"
#include "common/mem.h"
#include "tests/unit/folders.h"

#include <cmocka.h>

static struct err err;

/* With `failing`, the draft's writes succeed and its syncs do not, as on a dying disk. */
static struct draft *large_draft(struct cas *cas, const char *hash, bool failing)
{
    static char piece[1 << 20];
    struct draft *draft = draft_create(cas, hash, &err);
    auto_close int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (failing)
        assert_int_equal(dup2(sink, draft->fd), draft->fd);
    for (int i = 0; i < 40; i++)
        assert_int_equal(draft_write(cas, draft, piece, sizeof piece, &err), 0);
    return draft;
}

static void content_whose_early_sync_failed_is_neither_stored_nor_resumed(void **state)
{
    struct cas *cas = open_store("store");
    struct hash name = hash_of("", 0);
    for (int failing = 1; failing >= 0; failing--) {
        draft_leave(cas, large_draft(cas, name.text, failing));
        struct draft *left = draft_resume(cas, name.text, 40 * MIB);
        assert_int_equal(left == NULL, failing);
        draft_discard(cas, left);

        auto_intake struct intake intake = { .cas = cas };
        assert_int_equal(intake_add(&intake, large_draft(cas, name.text, failing), name.text, &err), -failing);
        assert_int_equal(intake_commit(&intake, &err), 0);
        assert_int_equal(faccessat(cas->objects, name.text, F_OK, 0), -failing);
    }
    cas_close(cas);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(content_whose_early_sync_failed_is_neither_stored_nor_resumed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
