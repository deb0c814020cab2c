#include <string.h>

#include "../unit.h"
#include "imagined.h"

/* As the leader takes it unasked. */
static Profile *glance(Script *script, int ranks, unsigned seed) {
    return imagined_profile(
        &(Imagined){.script = script, .ranks = ranks, .seconds = 3, .rate = 50, .seed = seed});
}

static HoldupList stragglers_of(Script *earlier, Script *later, int ranks, unsigned seed) {
    AUTO_MODEL Profile *first = glance(earlier, ranks, seed);
    AUTO_MODEL Profile *second = glance(later, ranks, seed + 100);
    return profile_find_stragglers(first, second);
}

static void balanced(int rank, int step, Phase *phases) {
    (void)rank, (void)step;
    phases[1] = (Phase){.stack = FORWARD, .seconds = 0.07};
}

static void one_is_slow(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[0] = (Phase){.stack = AUGMENT, .seconds = rank == 1 ? 0.03 : 0};
}

static void another_is_slow(int rank, int step, Phase *phases) {
    one_is_slow(rank + 1, step, phases);
}

static void both_are_slow(int rank, int step, Phase *phases) {
    one_is_slow(MAX(rank, 1), step, phases);
}

static void logs_now_and_then(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[2] = (Phase){.stack = "train.py:30:main", .seconds = rank == 0 && step % 5 == 0 ? 0.3 : 0};
}

static void saves_each_step(int rank, int step, Phase *phases) {
    one_is_slow(rank, step, phases);
    phases[0].signs = SIGN_SAVING;
}

static void is_a_pipeline(int rank, int step, Phase *phases) {
    one_is_slow(rank, step, phases);
    phases[2] = (Phase){.stack = "train.py:12:main " C10D ":1:send", .seconds = 0.01};
}

static void has_a_server(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){.stack = rank ? FORWARD : "train.py:40:serve", .seconds = rank ? 0.02 : 0.1};
}

static void loses_on_a_busy_host(int rank, int step, Phase *phases) {
    (void)step;
    phases[0] = (Phase){
        .stack = FORWARD, .seconds = rank ? 0.05 : 0.1, .signs = SIGN_AWAKE, .denied = rank ? 0 : 0.5};
}

TEST(a_straggler_is_slow_in_both_profiles) {
    for (unsigned seed = 0; seed < 8; seed++) {
        AUTO(HoldupList_release)
        HoldupList found = stragglers_of(one_is_slow, one_is_slow, 2 + (int)seed % 3, seed);
        assert_int_equal(found.count, 1);
        assert_string_equal(ranks_text(&found.items[0]->ranks).text, "rank 1");
        assert_int_equal(found.items[0]->line.value, 88);
    }
    AUTO(HoldupList_release) HoldupList changed = stragglers_of(another_is_slow, one_is_slow, 4, 0);
    assert_int_equal(changed.count, 0);
    AUTO(HoldupList_release) HoldupList narrowed = stragglers_of(one_is_slow, both_are_slow, 4, 0);
    assert_int_equal(narrowed.count, 1);
    assert_memory_equal(narrowed.items[0]->summary, "rank 1 spends ", strlen("rank 1 spends "));
}

TEST(healthy_jobs_with_findings_have_no_straggler) {
    Script *const scripts[] = {logs_now_and_then, saves_each_step, is_a_pipeline, has_a_server,
                               loses_on_a_busy_host};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        for (unsigned seed = 0; seed < 6; seed++) {
            AUTO_MODEL Profile *profile = glance(scripts[i], 2 + (int)seed % 3, seed);
            assert_int_equal(profile->findings.count, 1);
            AUTO(HoldupList_release) HoldupList found = profile_find_stragglers(profile, profile);
            assert_int_equal(found.count, 0);
        }
    }
}

TEST(a_confined_rank_straggles) {
    AUTO_MODEL Profile *profile =
        imagined_profile(&(Imagined){.script = loses_on_a_busy_host, .ranks = 2, .confined = true});
    AUTO(HoldupList_release) HoldupList found = profile_find_stragglers(profile, profile);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.items[0]->kind, HOLDUP_CPU);
}

static void all_take_longer(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[1].seconds *= 2;
}

static void the_network_is_slow(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[2] = (Phase){.stack = "train.py:20:main " C10D ":1:all_reduce", .seconds = 0.07};
}

static void assert_growth(Script *earlier, Script *later, const char *ranks, int line) {
    for (unsigned seed = 0; seed < 4; seed++) {
        AUTO_MODEL Profile *before = earlier ? glance(earlier, 4, seed) : NULL;
        AUTO_MODEL Profile *after = glance(later, 4, seed + 1);
        AUTO(HoldupList_release) HoldupList found = profile_explain_slowdown(before, after);
        assert_int_equal(found.count, ranks != NULL);
        FOR_EACH (holdup, found) {
            assert_string_equal(ranks_text(&holdup->ranks).text, ranks);
            assert_int_equal(holdup->line.value, line);
        }
    }
}

TEST(a_slowdown_is_put_where_the_time_grew) {
    assert_growth(balanced, one_is_slow, "rank 1", 88);
    assert_growth(NULL, one_is_slow, "rank 1", 88);
    assert_growth(balanced, all_take_longer, "ranks 0-3", 5);
    assert_growth(NULL, all_take_longer, NULL, 0);
    assert_growth(balanced, the_network_is_slow, NULL, 0);
    assert_growth(one_is_slow, one_is_slow, NULL, 0);
}

static void evaluates(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[2] = (Phase){.stack = "train.py:30:main", .seconds = step == 20 ? 1.5 : 0};
}

static void takes_long(int rank, int step, Phase *phases) {
    balanced(rank, step, phases);
    phases[1].seconds = 1.2;
}

TEST(a_pause_is_told_from_long_steps) {
    AUTO_MODEL Profile *even = glance(balanced, 2, 0);
    AUTO_MODEL Profile *paused = glance(evaluates, 2, 0);
    AUTO_MODEL Profile *slow = glance(takes_long, 2, 0);
    assert_false(profile_has_pause(even, 0.07));
    assert_true(profile_has_pause(paused, 0.07));
    assert_false(profile_has_pause(slow, 1.2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_straggler_is_slow_in_both_profiles),
        cmocka_unit_test(healthy_jobs_with_findings_have_no_straggler),
        cmocka_unit_test(a_confined_rank_straggles),
        cmocka_unit_test(a_slowdown_is_put_where_the_time_grew),
        cmocka_unit_test(a_pause_is_told_from_long_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
