/* What real jobs cannot be made to show: exact times, and a wrong verdict. */
#include "../unit.h"

#include <string.h>

#include "drill/plan.h"
#include "drill/result.h"
#include "drill/table.h"

#define SPEC "hang:rank=1,step=+25"

/* It strikes at 100, is reported at 110 and stopped at 115. The next attempt starts at 120 and steps at 123.
 */
static json_t *report_blaming(int rank) {
    return json_pack("{ss s[{si si} {si si}] s[{ss s[{si si si s[i]}]} {ss s[{si si}]} {ss s[{si si}]}]"
                     " s[{si si ss} {si si ss} {si si ss ss s[{si}]}]}",
                     "outcome", "running", "attempts", "attempt", 0, "started", 50, "attempt", 1, "started",
                     120, "faults", "spec", SPEC ",attempt=0", "firings", "attempt", 0, "time", 100, "step",
                     25, "ranks", 1, "spec", DRILL_FIRST_STEP, "firings", "attempt", 1, "time", 123, "spec",
                     DRILL_SECOND_STEP, "firings", "attempt", 1, "time", 124, "incidents", "attempt", 0,
                     "time", 70, "action", "reported", "attempt", 0, "time", 110, "action", "reported",
                     "attempt", 0, "time", 115, "action", "restarted", "summary", "stuck \033[2J", "culprits",
                     "rank", rank);
}

static void assert_table(int blamed, const char *reads_text, const char *expected) {
    json_auto_t *report = report_blaming(blamed);
    json_auto_t *reads = json_loads(reads_text, 0, NULL);
    json_auto_t *results = json_pack("[o]", drill_result(&(DrillEvidence){report, reads, -1}, SPEC, 0));
    AUTO_BUFFER Buffer table = {0};
    drill_table(&table, results, false);
    assert_string_equal(strchr(table.data, '\n') + 1, expected);
}

TEST(times_count_from_the_fault_and_a_stall_is_noticing) {
    assert_table(1, "", SPEC "  25       10 s           yes, rank 1    23 s             cannot tell\n");
}

TEST(a_wrong_culprit_is_shown_with_the_verdict) {
    assert_table(0, "[]",
                 SPEC "  25       10 s           no, rank 0     23 s             began again\n\n" SPEC
                      ": the verdict was: stuck \\x1b[2J\n");
}

TEST(the_checkpoint_is_the_largest_earlier_file_read_on_the_way_to_a_step) {
    assert_table(1,
                 "[{\"path\": \"latest\", \"size\": 4, \"written\": 90, \"read\": 121},"
                 " {\"path\": \"right\", \"size\": 50, \"written\": 90, \"read\": 122},"
                 " {\"path\": \"its own\", \"size\": 99, \"written\": 121, \"read\": 122},"
                 " {\"path\": \"read before\", \"size\": 99, \"written\": 90, \"read\": 95},"
                 " {\"path\": \"read later\", \"size\": 99, \"written\": 90, \"read\": 130}]",
                 SPEC "  25       10 s           yes, rank 1    23 s             resumed from right\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_count_from_the_fault_and_a_stall_is_noticing),
        cmocka_unit_test(a_wrong_culprit_is_shown_with_the_verdict),
        cmocka_unit_test(the_checkpoint_is_the_largest_earlier_file_read_on_the_way_to_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
