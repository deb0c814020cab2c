#include "../unit.h"

#include <string.h>
#include <time.h>

#include "../quoted.h"
#include "view/text.h"

#define C10D "/env/lib/python3.11/site-packages/torch/distributed/"

static Incident *hang(void) {
    return QUOTED(
        Incident,
        "{'kind': 'hang', 'summary': 'rank 2 is stuck at data.py:88', 'confidence': 'likely',"
        " 'quiet_s': 60, 'step': 1412,"
        " 'culprits': [{'rank': 2, 'host': 'n0', 'pid': 41, 'file': '/src/data.py', 'line': 88,"
        "   'source': '  f.read()', 'evidence': ['it is sleeping', 'the others wait', 'a third thing']}],"
        " 'groups': [{'ranks': [2], 'frames': ["
        "     {'file': 'train.py', 'line': 61, 'function': 'main'},"
        "     {'file': '/src/data.py', 'line': 88, 'function': 'read'}]},"
        "   {'ranks': [0, 1, 3], 'state': 'waiting for rank 2', 'frames': ["
        "     {'file': 'train.py', 'line': 66, 'function': '<module>'},"
        "     {'file': '" C10D "c10d_logger.py', 'line': 2, 'function': 'wrapper'},"
        "     {'file': '" C10D "distributed_c10d.py', 'line': 1, 'function': 'barrier'}]}]}");
}

static char *text_of(const Incident *incident, TextStyle style) {
    Buffer text = {0};
    incident_to_text(&text, incident, &style);
    return buffer_take(&text);
}

TEST(a_verdict_gives_the_line_the_reasons_the_stacks_and_the_outcome) {
    AUTO_MODEL Incident *incident = hang();
    incident->stopped = QUOTED(StopCount, "{'ranks': 4, 'others': 16, 'survivors': []}");
    incident->restart = QUOTED(RestartCount, "{'number': 1, 'limit': 3, 'delay_s': 5}");
    AUTO_FREE char *text = text_of(incident, (TextStyle){.report_path = "report.json"});
    assert_string_equal(text,
                        "heeler: hang: rank 2 is stuck at data.py:88 (no progress for 60 s, step 1412)\n"
                        "\n"
                        "    88 | f.read()\n"
                        "\n"
                        "  why rank 2    it is sleeping\n"
                        "                the others wait\n"
                        "                a third thing\n"
                        "  where         /src/data.py:88, pid 41 on n0\n"
                        "  rank 2        train.py:61 main > data.py:88 read\n"
                        "  ranks 0-1,3   train.py:66 > distributed_c10d.py:1 barrier  (waiting for rank 2)\n"
                        "\n"
                        "  stopped 4 ranks and 16 other processes; none left. Restart 1 of 3 in 5 s. Full "
                        "report: report.json\n");
}

TEST(a_notice_is_short) {
    AUTO_MODEL Incident *incident = hang();
    AUTO_FREE char *text = text_of(incident, (TextStyle){.brief = true});
    assert_string_equal(strchr(text, '\n'), "\n    88 | f.read()\n"
                                            "  why rank 2    it is sleeping\n"
                                            "                the others wait\n");
}

TEST(a_verdict_has_its_time_and_its_cause) {
    AUTO_MODEL Incident *incident = QUOTED(
        Incident,
        "{'kind': 'crash', 'summary': 'rank 1 met a GPU error', 'confidence': 'likely', 'culprits': [],"
        " 'time': 1700000000, 'cause': 'gpu', 'cause_detail': 'the hardware has failed',"
        " 'restart_helps': true}");
    setenv("TZ", "XXX-2", 1);
    tzset();
    AUTO_FREE char *text = text_of(incident, (TextStyle){0});
    assert_string_equal(text,
                        "heeler: crash: rank 1 met a GPU error (Nov 15 00:13:20)\n"
                        "\n"
                        "  cause         gpu: the hardware has failed; a restart can help, on another GPU\n");
}

TEST(notices_give_their_advice_and_the_outlook) {
    AUTO_MODEL Incident *incident = hang();
    text_set(&incident->advice, "Look here.");
    text_set(&incident->outlook, "heeler will not stop the job");
    const IncidentKind kinds[] = {INCIDENT_STALL, INCIDENT_SLOWDOWN, INCIDENT_MEMORY, INCIDENT_NONFINITE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        incident->kind = kinds[i];
        AUTO_FREE char *text = text_of(incident, (TextStyle){.brief = true});
        assert_true(incident_is_notice(incident));
        assert_int_equal(strstr(text, "  hint          Look here.\n") != NULL, kinds[i] != INCIDENT_STALL);
        assert_non_null(strstr(text, "  outlook       heeler will not stop the job\n"));
    }
    incident->action = WAS_STOPPED;
    assert_false(incident_is_notice(incident));
}

TEST(survivors_and_repeats_are_named) {
    AUTO_MODEL Incident *incident = hang();
    incident->repeats = 3;
    incident->stopped = QUOTED(
        StopCount,
        "{'ranks': 1, 'others': 0, 'survivors': [{'pid': 7, 'host': 'n1', 'name': 'python', 'state': 'D'}]}");
    AUTO_FREE char *text = text_of(incident, (TextStyle){0});
    assert_non_null(strstr(text, "1 survived SIGKILL: pid 7 (python, state D) on n1."));
    assert_non_null(strstr(text, "3 attempts in a row have failed at this line before any step."));
}

TEST(users_text_cannot_steer_the_terminal_or_flood_it) {
    AUTO_MODEL Incident *incident = hang();
    Culprit *culprit = incident->culprits.items[0];
    AUTO_BUFFER Buffer nasty = {0};
    for (int i = 0; i < 10000; i++)
        buffer_append_text(&nasty, "E: \033[2J%n\xc3\xa9\r");
    char **fields[] = {&culprit->file, &culprit->source, &culprit->error, &culprit->host, &incident->summary};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        text_set(fields[i], nasty.data);
    AUTO_FREE char *text = text_of(incident, (TextStyle){.report_path = "\033[2J"});
    AUTO_FREE char *valid_utf8 = text_new(text);
    assert_string_equal(text, valid_utf8);
    assert_null(strpbrk(text, "\033\r"));
    assert_non_null(strstr(text, "E: \\x1b[2J%n\xc3\xa9\\x0d"));
    assert_true(strlen(text) < 2000);
}

TEST(a_deep_stack_keeps_its_innermost_frames) {
    AUTO_MODEL Incident *incident = hang();
    FrameList *frames = &incident->groups.items[0]->frames;
    for (int i = 0; i < 1000; i++)
        LIST_INSERT(*frames, 0, model_ref(frames->items[0]));
    AUTO_FREE char *text = text_of(incident, (TextStyle){0});
    assert_non_null(strstr(text, "rank 2        ... > train.py:61 main > "));
    assert_non_null(strstr(text, " > data.py:88 read\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_gives_the_line_the_reasons_the_stacks_and_the_outcome),
        cmocka_unit_test(a_notice_is_short),
        cmocka_unit_test(a_verdict_has_its_time_and_its_cause),
        cmocka_unit_test(notices_give_their_advice_and_the_outlook),
        cmocka_unit_test(survivors_and_repeats_are_named),
        cmocka_unit_test(users_text_cannot_steer_the_terminal_or_flood_it),
        cmocka_unit_test(a_deep_stack_keeps_its_innermost_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
