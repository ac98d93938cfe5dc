#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "agents/job/mask.h"
#include "agents/job/points.h"
#include "common/mem.h"

static char *masked_in_pieces(const char *const *secrets, const char *text, unsigned *seed)
{
    struct mask mask = { 0 };
    struct buf out = { 0 };
    for (; *secrets; secrets++)
        mask_add_secret(&mask, *secrets);
    for (size_t left = strlen(text); left;) {
        size_t piece = seed ? 1 + (size_t)rand_r(seed) % (left < 5 ? left : 5) : left;
        mask_feed(&mask, text, piece, false, &out);
        text += piece;
        left -= piece;
    }
    mask_feed(&mask, "", 0, true, &out);
    mask_free(&mask);
    return buf_take(&out);
}

static void masks_whole_overlapping_and_multi_line_secrets(void **state)
{
    const char *const secrets[] = { "abcd", "cdef", "", "a long first line\nend\n", NULL };
    auto_free char *out =
        masked_in_pieces(secrets, "abcdef abcdabcd a long first line\nend, a long first line abc", NULL);
    assert_string_equal(out, "*** ****** ***, *** abc");
}

/* `echo $TOKEN` and strip() drop the blanks that were pasted with a value. */
static void masks_a_secret_without_the_blanks_around_it(void **state)
{
    const char *const secrets[] = { "hf_token_1 ", " pin7\t", "first line \t\r\n  second line \nend", " ", NULL };
    auto_free char *out = masked_in_pieces(secrets, "hf_token_1,pin7,second line,first line, end", NULL);
    assert_string_equal(out, "***,***,***,***, end");
}

static void random_word(char *word, size_t length, unsigned *seed)
{
    for (size_t i = 0; i < length; i++)
        word[i] = (char)('a' + rand_r(seed) % 3);
    word[length] = '\0';
}

static void masking_does_not_depend_on_where_the_stream_is_cut(void **state)
{
    for (unsigned round = 0; round < 3000; round++) {
        unsigned seed = round;
        char first[8];
        char second[8];
        char text[64];
        random_word(first, 1 + round % 4, &seed);
        random_word(second, 2 + round % 5, &seed);
        random_word(text, sizeof text - 1, &seed);
        const char *const secrets[] = { first, second, NULL };
        auto_free char *whole = masked_in_pieces(secrets, text, NULL);
        auto_free char *cut = masked_in_pieces(secrets, text, &seed);
        assert_string_equal(whole, cut);
        assert_null(strstr(cut, first));
        assert_null(strstr(cut, second));
    }
}

static void assert_points(const char *line, const char *expected)
{
    auto_buf struct buf points = { 0 };
    auto_buf struct buf text = { 0 };
    assert_int_equal(points_from_json(line, &points), expected != NULL);
    for (size_t at = 0; at < points.len; at += sizeof(struct point)) {
        struct point point;
        char value[32];
        memcpy(&point, points.data + at, sizeof point);
        point_value_text(point.value, value);
        buf_printf(&text, "%s@%lld=%s ", point.name, (long long)point.step, value);
    }
    assert_string_equal(buf_text(&text), expected ? expected : "");
}

static void reads_metric_lines_as_python_writes_them(void **state)
{
    assert_points("{\"a\": 0.30000000000000004, \"b\": 1e300, \"step\": 7}", "a@7=0.30000000000000004 b@7=1e+300 ");
    assert_points("{\"NaN\\\" Infinity\": Infinity, \"b\": [1], \"c\": true}", "NaN\" Infinity@-1=Infinity ");
    assert_points("{\"name\": \"loss\", \"value\": NaN, \"step\": 0}", "loss@0=NaN ");
    assert_points("{\"tokens\": 100000000000000000000, \"step\": 1e30}", "tokens@-1=1e+20 ");
    assert_points("[1]", NULL);
    assert_points("{\"cut\": \"sho\\", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_whole_overlapping_and_multi_line_secrets),
        cmocka_unit_test(masks_a_secret_without_the_blanks_around_it),
        cmocka_unit_test(masking_does_not_depend_on_where_the_stream_is_cut),
        cmocka_unit_test(reads_metric_lines_as_python_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
