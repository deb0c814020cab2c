#include "../unit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "node/output/prefix.h"
#include "node/output/tail.h"

static void add(Tail *tail, const void *speaker, const char *text) {
    tail_add(tail, speaker, text, strlen(text));
}

TEST(a_progress_bar_does_not_push_out_the_last_lines) {
    AUTO(tail_release) Tail tail = {0};
    add(&tail, "out", "loading\r");
    add(&tail, "out", "\n");
    const char *bar = "err";
    for (int i = 0; i <= 5000; i++) {
        AUTO_FREE char *drawn = xformat("\rstep %d", i);
        add(&tail, bar, drawn);
    }
    add(&tail, "out", "bad \xff\n");
    AUTO_FREE char *lines = tail_lines(&tail);
    assert_string_equal(lines, "loading\nstep 5000\nbad \xef\xbf\xbd\n");
}

TEST(the_last_lines_are_what_a_terminal_shows_however_they_are_cut) {
    const char *cases[][2] = {
        {"abcdef\rXY", "XYcdef"},
        {"abcdef\rXY\033[K\n", "XY\n"},
        {"abcdef\033[2KX", "      X"},
        {"abcdef\033[3G\033[1K", "   def"},
        {"ab\b\b\b\bX\033[3CY\033[2DZ", "Xb ZY"},
        {"\033[1;38;2;249;38;114mred\033[0m\033(B\a\033[?25l\r\n", "red\n"},
        {"\033]8;;http://x\033\\link\033]8;;\033\\ \033]0;title\aend", "link end"},
        {"\033]never ends\nKeyError: 1\n", "\nKeyError: 1\n"},
        {"|█▌  | 1\r|███▌|", "|███▌| 1"},
        {"log\n\router 0\n\rinner 0\033[A\n\rinner 1\033[A\router 1", "log\nouter 1\ninner 1"},
        {"log\n\rbar 9\r     \r", "log\n"},
        {"log\na 1\nb 1\r\033[2K\033[1A\033[2Kmore\na 2\nb 2", "log\nmore\na 2\nb 2"},
        {"log\na\nb\nc\033[2F\033[Jd\n", "log\nd\n"},
        {"top\033[99999999999999999999A\rT\033[2BX", "Top\n\n X"},
        {"old\033[2J\033[Hnew", "old\nnew"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length = strlen(cases[i][0]);
        for (size_t piece = 1; piece <= length; piece++) {
            AUTO(tail_release) Tail tail = {0};
            for (size_t at = 0; at < length; at += piece)
                tail_add(&tail, NULL, cases[i][0] + at, MIN(piece, length - at));
            AUTO_FREE char *lines = tail_lines(&tail);
            assert_string_equal(lines, cases[i][1]);
        }
    }
}

TEST(any_output_leaves_a_bounded_screen_with_no_control_characters) {
    static const char *const PIECES[] = {"\033", "[", "\033[", "500", "2",    "A",          "B",
                                         "C",    "D", "G",     "J",   "K",    "\r",         "\n",
                                         "\b",   "]", "\a",    "█",   "\x88", "some words "};
    AUTO(tail_release) Tail tail = {0};
    unsigned seed = 1;
    for (int round = 0; round < 100; round++) {
        AUTO_BUFFER Buffer bytes = {0};
        for (int count = rand_r(&seed) % 5000; count > 0; count--)
            buffer_append_text(&bytes, PIECES[(size_t)rand_r(&seed) % COUNT_OF(PIECES)]);
        add(&tail, NULL, buffer_text(&bytes));
        assert_true(tail.screen.text.length < 2 * SCREEN_SIZE);
        assert_true(tail.screen.cursor <= tail.screen.text.length);
        AUTO_FREE char *lines = tail_lines(&tail);
        assert_null(strpbrk(lines, "\033\r\b\a"));
    }
}

TEST(a_flood_leaves_its_end) {
    AUTO(tail_release) Tail tail = {0};
    AUTO_BUFFER Buffer flood = {0};
    for (int i = 0; i < 5000; i++)
        buffer_printf(&flood, "line %d\n", i);
    add(&tail, NULL, "a\nb\033[A\033]");
    add(&tail, NULL, flood.data);
    AUTO_FREE char *lines = tail_lines(&tail);
    assert_true(text_starts_with(lines, "line 4591\n") && text_ends_with(flood.data, lines));
}

TEST(the_last_lines_are_whole_and_bounded) {
    AUTO(tail_release) Tail tail = {0};
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *line = xformat("line %d\n", i);
        add(&tail, &tail, line);
        AUTO_FREE char *lines = tail_lines(&tail);
        assert_true(text_starts_with(lines, "line "));
        assert_true(text_ends_with(lines, line));
        assert_in_range(strlen(lines), i < 1000 ? 1 : SCREEN_SIZE - 20, SCREEN_SIZE);
    }
    assert_true(tail.screen.text.length < 2 * SCREEN_SIZE);
}

TEST(prefixes_are_filled_in_as_python_templates_are) {
    const char *cases[][2] = {
        {NULL, "[trainer1]:"},
        {"", "[trainer1]:"},
        {"$role_name/${rank}x/$local_rank ", "trainer/9x/1 "},
        {"${hostname}:$rank $hostname", "n3:9 n3"},
        {"$$rank $ranks ${rank ${other} $", "$rank $ranks ${rank ${other} $"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OutputConfig config = {.prefix_template = cases[i][0], .role = "trainer", .host = "n3"};
        AUTO_FREE char *prefix = prefix_format(&config, 1, 9);
        assert_string_equal(prefix, cases[i][1]);
    }
}

TEST(the_reason_for_an_abort_outlasts_the_frames_after_it) {
    Tail tail = {0};
    add(&tail, NULL, "[Epoch 3] loss 0.5\n  what():  ");
    add(&tail, NULL, "NCCL error\nLast error:\nNET/IB: Got completion\n");
    for (int i = 0; i < 1000; i++)
        add(&tail, NULL, i < 500 ? "k.cu:1: Assertion `a` failed.\n" : "frame #1: c10::Error::Error()\n");
    AUTO(SeenComplaintList_release) SeenComplaintList kept = {0};
    complaints_describe(&tail.complaints, &kept);
    assert_int_equal(kept.count, 3);
    assert_string_equal(kept.items[0]->text, "what():  NCCL error");
    assert_string_equal(kept.items[1]->text, "NET/IB: Got completion");
    tail_release(&tail);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_progress_bar_does_not_push_out_the_last_lines),
        cmocka_unit_test(the_last_lines_are_what_a_terminal_shows_however_they_are_cut),
        cmocka_unit_test(any_output_leaves_a_bounded_screen_with_no_control_characters),
        cmocka_unit_test(a_flood_leaves_its_end),
        cmocka_unit_test(the_last_lines_are_whole_and_bounded),
        cmocka_unit_test(the_reason_for_an_abort_outlasts_the_frames_after_it),
        cmocka_unit_test(prefixes_are_filled_in_as_python_templates_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
