#include "../unit.h"

#include "base/cleanup.h"
#include "core/job/tempo.h"

#define PULSE (500 * MILLISECOND)

typedef struct {
    Tempo tempo;
    Nanos now;
    uint64_t steps;
    Nanos next_pulse;
    Nanos slow_step; /* the first that was found */
} Job;

/* The leader hears of steps only at each pulse. */
static void step(Job *job, int count, Nanos length) {
    for (int i = 0; i < count; i++, job->steps++)
        for (job->now += length; job->next_pulse < job->now; job->next_pulse += PULSE) {
            tempo_note(&job->tempo, job->next_pulse, job->steps);
            job->slow_step = job->slow_step ? job->slow_step : tempo_slow_step(&job->tempo);
        }
}

TEST(a_lasting_slowdown_is_found_once_at_any_pace) {
    for (Nanos length = 10 * MILLISECOND; length < MINUTE; length *= 3) {
        Job job = {0};
        int count = (int)MAX(MINUTE / length, 40);
        step(&job, count, length);
        assert_int_equal(job.slow_step, 0);
        step(&job, count, 2 * length);
        assert_in_range(job.slow_step, 3 * length / 2, 5 * length / 2);
        tempo_accept(&job.tempo);
        job.slow_step = 0;
        step(&job, count, 2 * length);
        assert_int_equal(job.slow_step, 0);
    }
}

TEST(evaluations_saves_and_jitter_are_no_slowdown) {
    unsigned seed = 1;
    for (Nanos length = 10 * MILLISECOND; length < MINUTE; length *= 2) {
        Job job = {0};
        step(&job, 3, 50 * length);
        for (int i = 1; i <= 20000; i++)
            step(&job, 1, i % 200 ? length * (80 + rand_r(&seed) % 41) / 100 : 300 * length);
        assert_int_equal(job.slow_step, 0);
    }
}

TEST(a_slow_creep_is_found) {
    Job job = {0};
    for (int i = 0; i < 600; i++)
        step(&job, 100, 100 * MILLISECOND + i * MILLISECOND / 10);
    assert_in_range(job.slow_step, 130 * MILLISECOND, 140 * MILLISECOND);
}

TEST(the_end_of_a_quick_phase_is_no_slowdown) {
    Job job = {0};
    for (int epoch = 0; epoch < 50; epoch++) {
        step(&job, 1000, 300 * MILLISECOND);
        step(&job, 1000, 100 * MILLISECOND);
    }
    assert_int_equal(job.slow_step, 0);
    step(&job, 200, 450 * MILLISECOND);
    assert_in_range(job.slow_step, 400 * MILLISECOND, 500 * MILLISECOND);
}

TEST(a_slow_start_is_not_the_measure_for_ever) {
    Job job = {0};
    step(&job, 200, 300 * MILLISECOND);
    tempo_mark(&job.tempo);
    assert_false(tempo_has_quickened(&job.tempo));
    step(&job, 4000, 100 * MILLISECOND);
    assert_true(tempo_has_quickened(&job.tempo));
    tempo_mark(&job.tempo);
    assert_false(tempo_has_quickened(&job.tempo));
    step(&job, 200, 200 * MILLISECOND);
    assert_in_range(job.slow_step, 180 * MILLISECOND, 220 * MILLISECOND);
}

TEST(a_pause_is_waited_out_unless_every_look_finds_one) {
    Job job = {0};
    step(&job, 100, 100 * MILLISECOND);
    for (int look = 0; look < 2; look++) {
        assert_false(tempo_weigh_look(&job.tempo, true));
        assert_true(tempo_is_paused(&job.tempo));
        step(&job, 30, 100 * MILLISECOND);
        assert_false(tempo_is_paused(&job.tempo));
    }
    assert_true(tempo_weigh_look(&job.tempo, true));
    assert_true(tempo_weigh_look(&job.tempo, false));
    assert_false(tempo_weigh_look(&job.tempo, true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lasting_slowdown_is_found_once_at_any_pace),
        cmocka_unit_test(evaluations_saves_and_jitter_are_no_slowdown),
        cmocka_unit_test(a_slow_creep_is_found),
        cmocka_unit_test(the_end_of_a_quick_phase_is_no_slowdown),
        cmocka_unit_test(a_slow_start_is_not_the_measure_for_ever),
        cmocka_unit_test(a_pause_is_waited_out_unless_every_look_finds_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
