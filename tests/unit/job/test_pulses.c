/* How often the nodes of a large job pulse. */
#include "../unit.h"

#include "core/job/leader.h"
#include "core/job/member.h"

#define GRACE (5 * SECOND)

typedef struct {
    JobConfig config;
    Leader *leader;
    Member *member;
    Nanos now;
    Nanos reach; /* as the leader gave it */
    int pulses;
} Pair;

static void pass_on(Pair *pair, bool to_leader, JobEvent event) {
    AUTO(JobActions_release) JobActions actions = {0};
    if (to_leader)
        leader_step(pair->leader, (Moment){.now = pair->now}, &event, &actions);
    else
        member_step(pair->member, (Moment){.now = pair->now}, &event, &actions);
    JobEvent_release(&event);
    FOR_EACH (action, actions) {
        assert_int_not_equal(action.type, ACTION_DROP);
        if (action.type != ACTION_SEND)
            continue;
        Message *message = action.send.message;
        pair->pulses += message->type == MESSAGE_PULSE;
        if (message->type == MESSAGE_WELCOME)
            pair->reach = message->welcome.reach;
        pass_on(pair, !to_leader, (JobEvent){EVENT_MESSAGE, .received = {1, false, model_ref(message)}});
    }
}

static void pair_up(Pair *pair, int nodes, Nanos hang_timeout) {
    *pair = (Pair){.config = {.run_id = "job",
                              .host = "host",
                              .workers = 1,
                              .min_nodes = nodes,
                              .max_nodes = nodes,
                              .node_rank = 1,
                              .node_timeout = 30 * SECOND,
                              .hang_timeout = hang_timeout,
                              .grace = GRACE}};
    pair->leader = leader_new(&pair->config, 0);
    pair->member = member_new(&pair->config, 1, 0);
    pass_on(pair, false, (JobEvent){.type = EVENT_LINK_UP});
}

static void pair_release(Pair *pair) {
    leader_free(pair->leader);
    member_free(pair->member);
}

static int pulses_in(Pair *pair, Nanos time, Sample like) {
    pair->pulses = 0;
    for (Nanos end = pair->now + time; pair->now < end;) {
        pair->now += job_pulse_gap(&pair->config);
        Sample *sample = MODEL_NEW(Sample);
        value_assign(&Sample_type, sample, &like);
        sample->progress = pair->now;
        pass_on(pair, false, (JobEvent){EVENT_TICK, .tick = sample});
    }
    return pair->pulses;
}

TEST(the_rate_falls_with_the_size_and_the_fence_allows_for_that) {
    static const struct {
        int nodes;
        Nanos hang_timeout;
        int pulses;
    } CASES[] = {{2, 0, 120},         {128, 0, 120}, {256, 0, 60}, {16384, 0, 24}, {16384, 10 * SECOND, 60},
                 {16384, SECOND, 600}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(pair_release) Pair pair;
        pair_up(&pair, CASES[i].nodes, CASES[i].hang_timeout);
        assert_int_equal(pulses_in(&pair, MINUTE, (Sample){0}), CASES[i].pulses);
        assert_true(pair.reach >= pair.config.node_timeout + MINUTE / pair.pulses + GRACE);
    }
}

TEST(what_the_leader_would_act_on_is_told_at_once_and_so_is_its_end) {
    static const Sample PRESSING[] = {{.watchdog = true},        {.limited = true},
                                      {.overdue = true},         {.held = true},
                                      {.remnant = REMNANT_IDLE}, {.saving = SAVES_MAY_NEED_PEERS}};
    AUTO(pair_release) Pair pair;
    pair_up(&pair, 16384, 0);
    for (size_t i = 0; i < COUNT_OF(PRESSING); i++) {
        assert_int_equal(pulses_in(&pair, SECOND, PRESSING[i]), 2);
        assert_int_equal(pulses_in(&pair, PULSE_GAP_MAX, (Sample){0}), 1);
        assert_int_equal(pulses_in(&pair, SECOND, (Sample){0}), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_falls_with_the_size_and_the_fence_allows_for_that),
        cmocka_unit_test(what_the_leader_would_act_on_is_told_at_once_and_so_is_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
