#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "agents/base/channel.h"
#include "common/mem.h"

enum { FRAMES = 2000, LONGEST = 40000 };

static struct channel channel;
static uint8_t noise[LONGEST + FRAMES];
static size_t lengths[FRAMES], arrived;

static void on_frame(void *arg, const struct frame *frame)
{
    assert_int_equal(frame->type, (uint8_t)arrived);
    assert_int_equal(frame->length, lengths[arrived]);
    assert_memory_equal(frame->payload, noise + arrived, frame->length);
    arrived++;
}

static void on_ended(void *arg)
{
    fail_msg("the stream broke after %zu frames", arrived);
}

static const struct channel_events events = { .frame = on_frame, .ended = on_ended };

/* The channel reads what it writes, through a pipe so small that writes end anywhere in a frame. */
static void frames_arrive_whole_and_in_order(void **state)
{
    unsigned seed = 1;
    int ends[2];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)rand_r(&seed);
    assert_int_equal(pipe(ends), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 1) > 0);
    channel_open(&channel, ends[0], ends[1], &events, NULL);
    for (size_t sent = 0; arrived < FRAMES;) {
        if (sent == FRAMES || (sent > arrived && rand_r(&seed) % 4)) {
            loop_turn();
            continue;
        }
        lengths[sent] = (size_t)rand_r(&seed) % (sent % 4 ? 8 : LONGEST);
        channel_send(&channel, (uint8_t)sent, noise + sent, lengths[sent]);
        sent++;
    }
    assert_int_equal(channel_backlog(&channel), 0);
    assert_null(channel.out.data);
    channel_close(&channel);
}

static void nothing_piles_up_once_the_reader_has_gone(void **state)
{
    int in[2], out[2];
    assert_int_equal(pipe(in) + pipe(out), 0);
    channel_open(&channel, in[0], out[1], &events, NULL);
    while (!channel_backlog(&channel))
        channel_send(&channel, 0, noise, LONGEST);
    close(out[0]);
    loop_turn();
    channel_send(&channel, 0, noise, LONGEST);
    assert_int_equal(channel_backlog(&channel), 0);
    channel_close(&channel);
    close(in[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_whole_and_in_order),
        cmocka_unit_test(nothing_piles_up_once_the_reader_has_gone),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
