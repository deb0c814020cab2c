#include "../unit.h"
#include "imagined.h"

#define SEEDS 4

static void assert_only(Imagined job, HoldupKind kind, const char *ranks, int line, double share) {
    for (job.seed = 0; job.seed < SEEDS; job.seed++) {
        AUTO_MODEL Profile *profile = imagined_profile(&job);
        assert_int_equal(profile->findings.count, 1);
        const Holdup *found = profile->findings.items[0];
        assert_int_equal(found->kind, kind);
        assert_string_equal(ranks_text(&found->ranks).text, ranks);
        assert_int_equal(found->line.value, line);
        assert_float_equal(found->share, share, 0.05);
    }
}

static void assert_none(Imagined job) {
    for (job.seed = 0; job.seed < SEEDS; job.seed++) {
        AUTO_MODEL Profile *profile = imagined_profile(&job);
        assert_string_equal(text_or(OR_EMPTY(LIST_AT(profile->findings, 0))->summary, ""), "");
    }
}

/* Its step is as long as the gap between samples. */
static void in_rhythm(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){.stack = AUGMENT, .seconds = rank == 2 ? 0.003 : 0};
    phases[1] = (Phase){.stack = FORWARD, .seconds = 0.0068};
}

TEST(a_planted_share_is_measured) {
    assert_only((Imagined){.script = in_rhythm, .ranks = 4, .nodes = 2}, HOLDUP_CODE, "rank 2", 88, 0.3);
}

static void loops(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){.stack = "train.py:7:main", .seconds = rank % 2 * 0.012};
    phases[1] = (Phase){.stack = "train.py:8:main", .seconds = rank % 2 * 0.018};
    phases[2] = (Phase){.stack = "train.py:9:main", .seconds = 0.07};
}

TEST(the_lines_of_a_loop_are_one_finding) {
    assert_only((Imagined){.script = loops, .ranks = 4}, HOLDUP_CODE, "ranks 1,3", 8, 0.3);
}

static void has_longer_batches(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){.stack = FORWARD, .seconds = rank ? 0.07 : 0.1};
}

TEST(a_shared_line_costs_only_its_excess) {
    assert_only((Imagined){.script = has_longer_batches, .ranks = 2}, HOLDUP_CODE, "rank 0", 5, 0.3);
}

/* By the time that the others wait, the late rank is at the line that all have. */
static void takes_turns(int rank, int step, Phase *phases) {
    phases[0] = (Phase){.stack = AUGMENT, .seconds = step % 4 == rank ? 0.06 : 0};
    phases[1] = (Phase){.stack = FORWARD, .seconds = 0.14};
}

static void collects_in_turn(int rank, int step, Phase *phases) {
    takes_turns(rank, step, phases);
    phases[0].signs = SIGN_COLLECTING;
}

TEST(the_slow_rank_changes_also_between_nodes) {
    assert_only((Imagined){.script = takes_turns, .ranks = 4}, HOLDUP_CODE, "ranks 0-3", 88, 0.3);
    assert_only((Imagined){.script = takes_turns, .ranks = 4, .nodes = 4}, HOLDUP_CODE, "ranks 0-3", 88, 0.3);
    assert_only((Imagined){.script = collects_in_turn, .ranks = 8}, HOLDUP_GC, "ranks 0-3", 88, 0.3);
}

static void all_save(int rank, int step, Phase *phases) {
    (void)rank;
    phases[0] = (Phase){.stack = FORWARD, .seconds = 0.07};
    phases[1] = (Phase){.stack = "train.py:30:main", .seconds = step % 5 ? 0 : 0.15, .signs = SIGN_SAVING};
}

TEST(a_loss_that_all_ranks_have) {
    assert_only((Imagined){.script = all_save, .ranks = 3}, HOLDUP_CHECKPOINT, "ranks 0-2", 30, 0.3);
    assert_only((Imagined){.script = all_save, .ranks = 1}, HOLDUP_CHECKPOINT, "rank 0", 30, 0.3);
}

static void starves(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){
        .stack = FORWARD, .seconds = rank ? 0.05 : 0.1, .signs = SIGN_AWAKE, .denied = rank ? 0 : 0.5};
}

TEST(a_rank_without_the_processor_is_not_blamed_for_its_code) {
    assert_only((Imagined){.script = starves, .ranks = 3}, HOLDUP_CPU, "rank 0", 0, 0.5);
}

static void jitters(int rank, int step, Phase *phases) {
    phases[0] = (Phase){.stack = AUGMENT, .seconds = 0.02 + 0.005 * imagined_chance(step, rank)};
    phases[1] = (Phase){.stack = FORWARD, .seconds = 0.07 + 0.02 * imagined_chance(rank, step)};
}

static void is_overloaded(int rank, int step, Phase *phases) {
    double denied = 0.1 + 0.7 * imagined_chance(rank, step);
    phases[0] = (Phase){.stack = FORWARD, .seconds = 0.05 / (1 - denied), .denied = denied};
}

static void has_tiny_steps(int rank, int step, Phase *phases) {
    phases[0] = (Phase){.stack = FORWARD, .seconds = 0.001 + 0.002 * imagined_chance(rank, step)};
}

TEST(balanced_jobs_have_no_finding) {
    Script *const scripts[] = {jitters, is_overloaded, has_tiny_steps};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        assert_none((Imagined){.script = scripts[i], .ranks = 2, .seconds = 3, .rate = 50});
        assert_none((Imagined){.script = scripts[i], .ranks = 4, .nodes = 2, .seconds = 5});
    }
}

TEST(recordings_are_not_trusted) {
    AUTO(RecordingList_release)
    RecordingList parts =
        imagined_record(&(Imagined){.script = takes_turns, .ranks = 4, .nodes = 2, .seconds = 2});
    for (unsigned seed = 0; seed < 100; seed++) {
        unsigned random = seed;
        Recording *part = parts.items[seed % 2];
        RankRecording *rank = part->ranks.items[rand_r(&random) % 2];
        StackNode *node = &part->tree.nodes.items[(size_t)rand_r(&random) % part->tree.nodes.count];
        StackCount *count = &rank->counts.items[(size_t)rand_r(&random) % rank->counts.count];
        int *const numbers[] = {&node->parent,  &node->file,     &node->line,
                                &count->node,   &count->samples, &count->queued,
                                &rank->running, &rank->rank,     &part->marks.items[0].moment};
        *numbers[(size_t)rand_r(&random) % COUNT_OF(numbers)] = seed % 3 ? rand_r(&random) % 8 : INT32_MAX;
        rank->moments[seed] = (char)(1 + rand_r(&random) % 255);
        AUTO_MODEL Profile *profile = profile_decide(&parts);
        assert_int_equal(profile->ranks.count, 4);
        AUTO(HoldupList_release) HoldupList grown = profile_explain_slowdown(profile, profile);
        assert_int_equal(grown.count, 0);
    }
    AUTO_MODEL Profile *empty = profile_decide(&(RecordingList){0});
    assert_int_equal(empty->findings.count, 0);
}

TEST(a_large_job_keeps_its_culprit_among_few_flames) {
    AUTO_MODEL Profile *profile =
        imagined_profile(&(Imagined){.script = in_rhythm, .ranks = 128, .nodes = 16, .seconds = 1});
    assert_int_equal(profile->ranks.count, 128);
    assert_in_range(profile->flames->ranks.count, FLAME_RANKS_MAX - 1, FLAME_RANKS_MAX);
    assert_int_equal(profile->flames->ranks.items[1]->rank, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_planted_share_is_measured),
        cmocka_unit_test(the_lines_of_a_loop_are_one_finding),
        cmocka_unit_test(a_shared_line_costs_only_its_excess),
        cmocka_unit_test(the_slow_rank_changes_also_between_nodes),
        cmocka_unit_test(a_loss_that_all_ranks_have),
        cmocka_unit_test(a_rank_without_the_processor_is_not_blamed_for_its_code),
        cmocka_unit_test(balanced_jobs_have_no_finding),
        cmocka_unit_test(recordings_are_not_trusted),
        cmocka_unit_test(a_large_job_keeps_its_culprit_among_few_flames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
