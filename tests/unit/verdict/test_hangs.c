#include "../unit.h"

#include "build.h"
#include "cli/why_motion.h"
#include "model/merge.h"

#define SLEEPS "'waits_for': {'kind': 'sleep'}"
#define LOCKED "'waits_for': {'kind': 'lock'}"
#define READS "'waits_for': {'kind': 'file', 'target': '/mnt/shard'}"
#define SPINS "'cpu': 1.0, 'state': 'R'"
#define ALL_REDUCE "train.py:20 main" IN_C10D("all_reduce")
#define BARRIER "train.py:30 main" IN_C10D("barrier")
#define QUEUE_GET " > " STDLIB "queue.py:1 get > " STDLIB "threading.py:1 wait"
#define WORKER                                                                     \
    "train.py:9 main > " STDLIB "multiprocessing/process.py:1 _bootstrap > " TORCH \
    "utils/data/_utils/worker.py:1 _worker_loop"

/* Ranks 0 and 2 wait for rank 1. */
static json_t *job_waiting_for_rank_1(void) {
    json_t *job = job_new("hang", 3, "gloo");
    enter(job, "0,2", "0", 7, "all_reduce", "");
    put_at(job, "0,2", ALL_REDUCE, LOCKED);
    return job;
}

TEST(waits_are_followed_through_subgroups_past_an_innocent_laggard) {
    json_auto_t *job = job_new("hang", 4, "gloo");
    add_group(job, "1", "2-3");
    add_group(job, "2", "0,2");
    add_group(job, "3", "1,3");
    enter(job, "2", "1", 31, "all_reduce", "");
    enter(job, "0", "2", 36, "all_reduce", "");
    enter(job, "1", "3", 36, "all_reduce", "");
    put_at(job, "0-2", ALL_REDUCE, LOCKED);
    put_at(job, "3", "train.py:9 main > data.py:88 read", READS);
    assert_verdict(job, "3 data.py:88 likely");
    assert_says(job, "blocked on the file /mnt/shard");
    assert_says(job, "rank 2 entered all_reduce #31 in the group of ranks 2-3; rank 3 has not");
    assert_int_equal(exit_code_of(job), 124);
}

TEST(nccl_victims_spin_anywhere_and_the_culprit_is_idle) {
    json_auto_t *job = job_new("hang", 4, "nccl");
    enter(job, "0-3", "0", 6, "all_reduce", "'finished': true");
    enter(job, "0-2", "0", 7, "all_reduce", "");
    enter(job, "0-1", "0", 8, "all_gather", "");
    put_at(job, "0", "train.py:40 log|loss.item()", SPINS);
    put_at(job, "1", "train.py:41 clip|x = x.to(device)", SPINS);
    put_at(job, "2-3", "train.py:9 main", SPINS);
    assert_verdict(job, "3 train.py:9 likely");
}

TEST(an_nccl_collective_that_all_entered_stands_behind_an_earlier_one) {
    json_auto_t *job = job_new("hang", 3, "nccl");
    add_group(job, "1", "0-1");
    add_group(job, "2", "1-2");
    enter(job, "1", "2", 4, "all_gather", "");
    enter(job, "0-1", "1", 9, "all_reduce", "");
    put_at(job, "0-1", "train.py:40 log|loss.item()", SPINS);
    put_at(job, "2", "data.py:5 load", READS);
    assert_verdict(job, "2 data.py:5 likely");
}

TEST(nccl_groups_entered_in_opposite_orders_are_a_cycle) {
    json_auto_t *job = job_new("hang", 2, "nccl");
    add_group(job, "1", "0-1");
    enter(job, "0", "0", 4, "all_reduce", "");
    enter(job, "0-1", "1", 4, "all_reduce", "");
    enter(job, "1", "0", 4, "all_reduce", "");
    put_at(job, "0-1", "train.py:40 log|loss.item()", SPINS);
    assert_verdict(job, "0-1 train.py:40 likely");
}

TEST(nccl_sends_that_stand_in_the_queue_lead_down_the_pipeline) {
    json_auto_t *job = job_new("hang", 3, "nccl");
    set_fields(job, "0", "'transfers': [{'operation': 'recv', 'peer': 1, 'queued': true}]");
    set_fields(job, "1", "'transfers': [{'operation': 'recv', 'peer': 2, 'queued': true}]");
    put_at(job, "0-1", "train.py:40 stage", SPINS);
    put_at(job, "2", "train.py:45 score", SPINS);
    assert_verdict(job, "2 train.py:45 likely");
}

TEST(a_wait_for_a_command_is_not_explained_by_other_helpers) {
    json_auto_t *job = job_waiting_for_rank_1();
    put_at(job, "1", "train.py:9 main > " STDLIB "subprocess.py:1 wait",
           "'waits_for': {'kind': 'child', 'pid': 5}");
    add_child(job, "1", "train.py:50 monitor", SLEEPS);
    add_thread(job, "1", "train.py:60 upload", READS);
    add_failure(job, "1", "train.py:70 log", "'kind': 'thread_exception', 'error': 'OSError: x'");
    assert_verdict(job, "1 train.py:9 likely");
}

TEST(a_mismatch_blames_the_minority_and_shows_both_sides) {
    json_auto_t *job = job_waiting_for_rank_1();
    enter(job, "1", "0", 7, "barrier", "");
    put_at(job, "1", BARRIER, LOCKED);
    set_fields(job, "1", "'steps': 29");
    assert_verdict(job, "1 train.py:30 likely proven");
    assert_says(job, "rank 1 entered barrier #7 at train.py:30, after 29 steps");
    assert_says(job, "ranks 0,2 entered all_reduce #7 at train.py:20, after 30 steps");
    add_failure(job, "1", "model.py:7 forward",
                "'kind': 'logged', 'error': 'MemoryError', 'steps': 9, 'steps_since': 20");
    assert_verdict(job, "1 train.py:30 likely proven");
    assert_says(job, "it caught an exception at model.py:7 after 9 steps, and went on: MemoryError");
}

TEST(sizes_must_agree_only_where_the_operation_needs_it) {
    const char *const cases[][3] = {
        {"all_reduce", "'sizes': [[9]]", "1 train.py:20 likely proven"},
        {"all_reduce", "'sizes': [[2, 4]]", "0-2 train.py:20 unsure"},
        {"all_to_all", "'sizes': [[9]]", "0-2 train.py:20 unsure"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *job = job_new("hang", 3, "gloo");
        enter(job, "0-2", "0", 6, cases[i][0], "'finished': true");
        enter(job, "0,2", "0", 7, cases[i][0], "");
        enter(job, "1", "0", 7, cases[i][0], cases[i][1]);
        put_at(job, "0-2", ALL_REDUCE, LOCKED);
        assert_verdict(job, cases[i][2]);
    }
}

TEST(a_size_is_judged_by_history_before_heads) {
    const char *const cases[][2] = {{"all_reduce", "1-2 train.py:20 unsure proven"},
                                    {"barrier", "0 train.py:20 unsure proven"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *job = job_new("hang", 3, "gloo");
        enter(job, "0-2", "0", 6, cases[i][0], "'finished': true");
        enter(job, "0", "0", 7, "all_reduce", "");
        enter(job, "1-2", "0", 7, "all_reduce", "'sizes': [[9]]");
        put_at(job, "0-2", ALL_REDUCE, LOCKED);
        assert_verdict(job, cases[i][1]);
    }
}

TEST(two_ranks_that_disagree_are_both_named_without_confidence) {
    json_auto_t *job = job_new("hang", 2, "gloo");
    enter(job, "0", "0", 7, "all_reduce", "");
    enter(job, "1", "0", 7, "barrier", "");
    put_at(job, "0", ALL_REDUCE, LOCKED);
    put_at(job, "1", BARRIER, LOCKED);
    assert_verdict(job, "0-1 train.py:20 unsure proven");
    put_at(job, "1", BARRIER,
           "'exception': {'error': 'KeyError: 3', 'frames': [{'file': 'data.py', 'line': 4}]}");
    assert_verdict(job, "1 data.py:4 likely proven");
}

TEST(a_majority_that_breaks_the_habit_may_be_the_side_that_is_wrong) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    enter(job, "0-2", "0", 6, "all_reduce", "'finished': true");
    enter(job, "0", "0", 7, "all_reduce", "");
    enter(job, "1-2", "0", 7, "barrier", "");
    put_at(job, "0", ALL_REDUCE, LOCKED);
    put_at(job, "1-2", BARRIER, LOCKED);
    assert_verdict(job, "0 train.py:20 unsure proven");
}

#define LOGGED "'kind': 'logged', 'error': 'OSError: x', "

TEST(an_exception_explains_nothing_in_a_rank_that_does_as_the_calm_ones_do) {
    json_auto_t *job = job_waiting_for_rank_1();
    enter(job, "1", "0", 7, "barrier", "");
    put_at(job, "1", BARRIER, LOCKED);
    add_failure(job, "0", "train.py:14 log", LOGGED "'steps_since': 0");
    assert_verdict(job, "1 train.py:30 likely proven");
    add_group(job, "1", "0-2");
    set_fields(job, "1", "'collectives': []");
    enter(job, "1", "1", 2, "barrier", "");
    assert_verdict(job, "1 train.py:30 likely proven");
}

TEST(an_exception_explains_nothing_in_a_rank_that_has_survived_it_or_goes_on_as_usual) {
    for (int has_history = 0; has_history < 2; has_history++) {
        json_auto_t *job = job_new("hang", 2, "gloo");
        if (has_history)
            enter(job, "0-1", "0", 6, "all_reduce", "'finished': true");
        else
            add_failure(job, "0", "train.py:14 log", LOGGED "'steps_since': 1");
        enter(job, "0", "0", 7, "all_reduce", "");
        enter(job, "1", "0", 7, "barrier", "");
        put_at(job, "0", ALL_REDUCE, LOCKED);
        put_at(job, "1", BARRIER, LOCKED);
        add_failure(job, "0", "train.py:14 log", LOGGED "'steps_since': 0");
        assert_says(job, has_history ? "rank 1 entered barrier instead"
                                     : "ranks 0-1 entered different collectives");
        add_failure(job, "1", "data.py:4 load", LOGGED "'steps_since': 0");
        if (!has_history)
            assert_verdict(job, "1 data.py:4 likely proven");
    }
}

TEST(what_a_rank_logged_did_not_cut_it_short_if_it_got_as_far_as_a_calm_one) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    enter(job, "2", "0", 7, "barrier", "");
    put_at(job, "2", BARRIER, LOCKED);
    add_failure(job, "0", "train.py:70 upload", LOGGED "'steps_since': 0");
    end(job, "0-1", "'code': 0");
    assert_verdict(job, "2 train.py:30 likely proven");
}

TEST(a_rank_that_left_is_not_surely_the_one_that_a_store_waits_for) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    put_at(job, "0", "data.py:88 read", READS);
    put_at(job, "1", "train.py:9 main|store.wait(keys)", "");
    add_failure(job, "2", "train.py:5 run", "'kind': 'exit', 'error': 'exit code 0'");
    end(job, "2", "'code': 0");
    assert_verdict(job, "0 data.py:88 unsure");
}

TEST(a_bare_wait_with_nothing_under_way_may_be_for_no_rank) {
    json_auto_t *job = job_new("hang", 2, "gloo");
    put_at(job, "0", "data.py:88 read", READS);
    put_at(job, "1", "train.py:9 main|future.wait()", LOCKED);
    assert_verdict(job, "0 data.py:88 unsure");
}

TEST(a_wait_beside_a_lock_or_in_a_comment_is_not_for_other_ranks) {
    const char *const lines[] = {"train.py:9 main|event.wait(); lock.acquire()",
                                 "train.py:9 main|results.get()  # not work.wait()"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        json_auto_t *job = job_new("hang", 3, "gloo");
        put_at(job, "0", "train.py:5 main" IN_C10D("recv"), "");
        set_fields(job, "0",
                   "'transfers': [{'operation': 'recv', 'peer': 1, 'group': '0', 'blocking': true}]");
        put_at(job, "1", lines[i], LOCKED);
        put_at(job, "2", "data.py:88 read", READS);
        assert_verdict(job, "1 train.py:9 likely");
    }
}

TEST(a_trail_that_leaves_the_job_ends_at_the_last_rank_on_it) {
    json_auto_t *job = job_waiting_for_rank_1();
    set_fields(job, "1", "'groups': [{'name': '0', 'members': '0-2'}, {'name': 'weights', 'side': true}]");
    enter(job, "1", "weights", 1, "broadcast", "");
    put_at(job, "1", "train.py:50 publish" IN_C10D("broadcast"), LOCKED);
    assert_verdict(job, "1 train.py:50 likely");
    assert_says(job, "in group 'weights', which may be waiting for a process outside the job");
}

TEST(a_rank_that_skips_new_group_is_astray) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    add_group(job, "1", "0-1");
    set_fields(job, "0-1", "'joining': {'name': '2', 'members': '0-2', 'elapsed_s': 50}");
    set_fields(job, "2", "'joining': {'name': '1', 'members': '0-2', 'elapsed_s': 50}");
    put_at(job, "0-2", "train.py:25 main" IN_C10D("new_group"), "");
    assert_verdict(job, "2 train.py:25 likely proven");
    assert_says(job, "group '1' is ranks 0-2 to rank 2, but ranks 0-1 to rank 0");
    set_fields(job, "2", "'joining': {'name': '1', 'members': '0-2', 'elapsed_s': 0.1}");
    assert_verdict(job, "2 train.py:25 likely");
}

TEST(a_stopped_rank_is_the_culprit_and_never_proof) {
    json_auto_t *job = job_waiting_for_rank_1();
    enter(job, "1", "0", 7, "all_reduce", "");
    put_at(job, "1", ALL_REDUCE, "");
    amend(main_process(job, 1), "'state': 'T'");
    assert_verdict(job, "1 train.py:20 certain");
    assert_says(job, "kill -CONT 1001");
}

TEST(the_busy_loader_worker_has_the_line_and_not_the_idle_one) {
    json_auto_t *job = job_waiting_for_rank_1();
    put_at(job, "1", "train.py:9 main > " TORCH "utils/data/dataloader.py:1 _try_get_data", "");
    add_child(job, "0-2", WORKER " > " STDLIB "multiprocessing/queues.py:1 get", "");
    assert_verdict(job, "1 train.py:9 likely");
    add_child(job, "1", WORKER " > data.py:17 __getitem__ > " STDLIB "random.py:1 randrange", SPINS);
    assert_verdict(job, "1 data.py:17 likely");
    assert_says(job, "its DataLoader worker (pid 90002)");
}

TEST(a_thread_that_the_victims_have_too_is_not_the_cause) {
    json_auto_t *job = job_waiting_for_rank_1();
    put_at(job, "1", "train.py:9 main" QUEUE_GET, LOCKED);
    add_thread(job, "0-2", "train.py:50 heartbeat", SLEEPS);
    assert_verdict(job, "1 train.py:9 likely");
    add_failure(job, "1", "data.py:3 prefetch",
                "'kind': 'thread_exception', 'error': 'OSError: x', 'steps_since': 2");
    assert_verdict(job, "1 data.py:3 likely");
    add_thread(job, "1", "data.py:7 prefetch", READS);
    assert_verdict(job, "1 data.py:7 likely");
}

TEST(an_exception_that_all_ranks_train_under_is_not_the_cause) {
    json_auto_t *job = job_waiting_for_rank_1();
    const char *handling =
        "'exception': {'error': 'ImportError: apex', 'frames': [{'file': 'train.py', 'line': 2}]}";
    put_at(job, "0,2", "train.py:21 main" IN_BACKWARD, handling);
    put_at(job, "1", "data.py:88 read", handling);
    assert_verdict(job, "1 data.py:88 likely");
}

TEST(stacks_alone_find_the_rank_that_is_not_waiting) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    set_fields(job, "0-2", "'collectives_current': false, 'owner': null, 'groups': []");
    put_at(job, "0", "train.py:21 main" IN_BACKWARD, LOCKED);
    put_at(job, "1", "data.py:88 read", READS);
    put_at(job, "2", ALL_REDUCE, LOCKED);
    assert_verdict(job, "1 data.py:88 likely");
    put_at(job, "0-1", BARRIER, LOCKED);
    assert_verdict(job, "2 train.py:20 unsure");
}

TEST(ranks_that_all_wait_for_the_same_thing_are_all_to_blame) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    put_at(job, "0-2", "train.py:12 build > " TORCH "utils/file_baton.py:1 wait", SLEEPS);
    assert_verdict(job, "0-2 train.py:12 likely");
    put_at(job, "1", "train.py:5 download", READS);
    assert_verdict(job, "1 train.py:5 unsure");
}

TEST(ranks_that_left_are_blamed_only_where_the_rest_may_be_waiting_for_them) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    put_at(job, "0-2", "train.py:12 poll", SLEEPS);
    add_failure(job, "1-2", "train.py:5 run", "'kind': 'exit', 'error': 'exit code 0'");
    end(job, "2", "'code': 0");
    assert_verdict(job, "2 train.py:5 unsure");
    end(job, "1", "'code': 0");
    assert_verdict(job, "0 train.py:12 likely");
}

TEST(a_rank_whose_node_did_not_answer_is_blamed_without_confidence) {
    json_auto_t *job = job_waiting_for_rank_1();
    json_array_remove(json_object_get(job, "ranks"), 1);
    assert_verdict(job, "1 unsure");
}

TEST(a_question_to_a_job_that_moves_accuses_no_one) {
    json_auto_t *job = job_waiting_for_rank_1();
    put_at(job, "1", "data.py:88 read", READS);
    json_object_update_new(job, parse("{'trigger': 'why', 'quiet_s': 0.2}"));
    assert_verdict(job, "nobody certain");
    assert_says(job, "heeler: the job is making progress");
    json_object_update_new(job, parse("{'quiet_s': 30, 'step_s': 40}"));
    assert_verdict(job, "nobody certain");
    json_object_update_new(job, parse("{'step_s': 1}"));
    assert_verdict(job, "1 data.py:88 likely");
}

TEST(a_late_section_blames_the_rank_that_it_waits_for) {
    const char *overdue = "'sections': [{'name': 'sync', 'elapsed_s': 12, 'limit_s': 10, 'overdue': true}]";
    json_auto_t *job = job_waiting_for_rank_1();
    amend(job, "'trigger': 'deadline'");
    put_at(job, "1", "data.py:88 read", READS);
    set_fields(job, "0", overdue);
    assert_verdict(job, "1 data.py:88 likely");
    assert_says(job, "rank 0 has been in section 'sync' for 12 s; its limit is 10 s");
    assert_int_equal(exit_code_of(job), 124);
}

TEST(lost_nodes_and_stragglers_name_their_ranks) {
    json_auto_t *lost =
        parse("{'trigger': 'node_lost', 'world_size': 4, 'ranks': [], 'lost_nodes':"
              " [{'node': 1, 'host': 'n1', 'first_rank': 2, 'workers': 2, 'reason': 'silent'}]}");
    assert_verdict(lost, "2-3 certain");
    assert_says(lost, "n1 was lost, with ranks 2-3");
    assert_int_equal(exit_code_of(lost), 125);
    json_auto_t *slow = job_new("straggler", 3, "gloo");
    put_at(slow, "0-2", "train.py:9 main", "");
    json_object_set_new(slow, "stragglers", parse("[{'rank': 2, 'outside': 0.9, 'typical': 0.4}]"));
    assert_says(slow, "rank 2 spends 90% of its time outside collectives, and its peers 40%");
}

static bool may_be_slow_beside(const char *waiting_thread) {
    json_auto_t *job = job_new("why", 2, "gloo");
    put_at(job, "0", ALL_REDUCE, waiting_thread);
    put_at(job, "1", "train.py:9 main", SPINS);
    AUTO_MODEL Snapshot *part = DECODED(Snapshot, job);
    AUTO_MODEL Snapshot *snapshot = snapshot_merge(&(SnapshotList){.items = &part, .count = 1});
    AUTO(motion_release) Motion motion = motion_empty();
    motion_note(&motion, snapshot);
    return motion_may_be_slow(&motion, 1);
}

TEST(a_wait_that_spins_is_not_blocked_though_it_gets_no_processor) {
    assert_false(may_be_slow_beside(LOCKED));
    assert_true(may_be_slow_beside(SPINS));
    assert_true(may_be_slow_beside("'cpu': 0.0, 'state': 'R'"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_are_followed_through_subgroups_past_an_innocent_laggard),
        cmocka_unit_test(nccl_victims_spin_anywhere_and_the_culprit_is_idle),
        cmocka_unit_test(an_nccl_collective_that_all_entered_stands_behind_an_earlier_one),
        cmocka_unit_test(nccl_groups_entered_in_opposite_orders_are_a_cycle),
        cmocka_unit_test(nccl_sends_that_stand_in_the_queue_lead_down_the_pipeline),
        cmocka_unit_test(a_wait_for_a_command_is_not_explained_by_other_helpers),
        cmocka_unit_test(a_mismatch_blames_the_minority_and_shows_both_sides),
        cmocka_unit_test(sizes_must_agree_only_where_the_operation_needs_it),
        cmocka_unit_test(a_size_is_judged_by_history_before_heads),
        cmocka_unit_test(two_ranks_that_disagree_are_both_named_without_confidence),
        cmocka_unit_test(an_exception_explains_nothing_in_a_rank_that_does_as_the_calm_ones_do),
        cmocka_unit_test(an_exception_explains_nothing_in_a_rank_that_has_survived_it_or_goes_on_as_usual),
        cmocka_unit_test(what_a_rank_logged_did_not_cut_it_short_if_it_got_as_far_as_a_calm_one),
        cmocka_unit_test(a_rank_that_left_is_not_surely_the_one_that_a_store_waits_for),
        cmocka_unit_test(a_bare_wait_with_nothing_under_way_may_be_for_no_rank),
        cmocka_unit_test(a_wait_beside_a_lock_or_in_a_comment_is_not_for_other_ranks),
        cmocka_unit_test(a_trail_that_leaves_the_job_ends_at_the_last_rank_on_it),
        cmocka_unit_test(a_majority_that_breaks_the_habit_may_be_the_side_that_is_wrong),
        cmocka_unit_test(a_rank_that_skips_new_group_is_astray),
        cmocka_unit_test(a_stopped_rank_is_the_culprit_and_never_proof),
        cmocka_unit_test(the_busy_loader_worker_has_the_line_and_not_the_idle_one),
        cmocka_unit_test(a_thread_that_the_victims_have_too_is_not_the_cause),
        cmocka_unit_test(an_exception_that_all_ranks_train_under_is_not_the_cause),
        cmocka_unit_test(stacks_alone_find_the_rank_that_is_not_waiting),
        cmocka_unit_test(ranks_that_all_wait_for_the_same_thing_are_all_to_blame),
        cmocka_unit_test(ranks_that_left_are_blamed_only_where_the_rest_may_be_waiting_for_them),
        cmocka_unit_test(a_rank_whose_node_did_not_answer_is_blamed_without_confidence),
        cmocka_unit_test(a_question_to_a_job_that_moves_accuses_no_one),
        cmocka_unit_test(a_late_section_blames_the_rank_that_it_waits_for),
        cmocka_unit_test(lost_nodes_and_stragglers_name_their_ranks),
        cmocka_unit_test(a_wait_that_spins_is_not_blocked_though_it_gets_no_processor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
