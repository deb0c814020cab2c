#include <stdio.h>
#include <string.h>

#include "../unit.h"
#include "imagined.h"

/* Each step is at another of thousands of lines, but for one that stays. */
static void roams(int rank, int step, Phase *phases) {
    static char stack[128];
    (void)snprintf(stack, sizeof stack, "train.py:10:main model.py:%d:layer op.py:%d:run", step % 700, step);
    phases[0] = (Phase){.stack = stack, .seconds = 0.007};
    phases[1] = (Phase){.stack = AUGMENT, .seconds = rank * 0.003};
}

TEST(a_long_recording_stays_small_and_keeps_what_matters) {
    AUTO(RecordingList_release)
    RecordingList parts = imagined_record(&(Imagined){.script = roams, .ranks = 2, .seconds = 60});
    const Recording *recording = parts.items[0];
    assert_in_range(recording->tree.nodes.count, 4, RECORDING_NODES_MAX);
    assert_in_range(recording->marks.count, 1, RECORDING_MOMENTS_MAX);
    FOR_EACH (rank, recording->ranks) {
        assert_in_range(rank->counts.count, 2, RECORDING_COUNTS_MAX);
        assert_int_equal(strlen(rank->moments), 2 * RECORDING_MOMENTS_MAX);
    }
    AUTO_MODEL Profile *profile = profile_decide(&parts);
    assert_int_equal(profile->findings.count, 1);
    assert_int_equal(profile->findings.items[0]->line.value, 88);
    assert_float_equal(profile->findings.items[0]->share, 0.3, 0.03);
}

static void has_long_steps(int rank, int step, Phase *phases) {
    (void)rank, (void)step;
    phases[0] = (Phase){.stack = AUGMENT, .seconds = 1, .signs = SIGN_COLLECTING};
    phases[1] = (Phase){.stack = FORWARD, .seconds = 3};
}

TEST(shares_are_of_whole_steps) {
    AUTO_MODEL Profile *profile =
        imagined_profile(&(Imagined){.script = has_long_steps, .ranks = 1, .seconds = 9});
    assert_float_equal(profile->step_s.value, 4, 0.03);
    assert_float_equal(profile->ranks.items[0]->shares.gc, 0.25, 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_recording_stays_small_and_keeps_what_matters),
        cmocka_unit_test(shares_are_of_whole_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
