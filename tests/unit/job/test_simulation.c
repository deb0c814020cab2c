/* Thousands of jobs with random faults. SEED=N replays one and prints it; SCHEDULES=N runs more. */
#include "../unit.h"

#include <signal.h>
#include <stdio.h>

#include "base/exit_code.h"
#include "world.h"

#define LONGEST_JOB (10 * MINUTE)

enum {
    SCHEDULES = 2000
};

typedef void Injection(World *world, Agent *victim);

static bool is_awake(const World *world, const Agent *agent) {
    return agent->alive && agent->frozen_until <= world->now;
}

static void replace(World *world, const Agent *lost, Nanos soonest) {
    if (world_random(world, 4) == 0)
        return;
    world_run(world, world->now + soonest + world_random(world, 3 * SECOND));
    if (!lost->has_endpoint || !world->endpoint->alive)
        world_start_agent(world, lost->config.node_rank, lost->has_endpoint);
}

static void crash_rank(World *world, Agent *victim) {
    world_end_rank(world, victim, 0);
}

/* A leader that comes back knows only what it is told, so it must not be back before anyone could tell it. */
static Nanos leader_absence(const World *world, const Agent *lost) {
    bool all_reachable = true;
    for (int i = 0; i < world->agent_count; i++)
        all_reachable &= world->agents[i].cut_until <= world->now - SECOND || !world->agents[i].cut_until;
    bool meets_a_survivor = all_reachable && world->config.min_nodes == world->config.max_nodes;
    return !lost->has_endpoint || meets_a_survivor ? 0 : SIM_NODE_TIMEOUT + SIM_GRACE + SECOND;
}

static void kill_agent(World *world, Agent *victim) {
    victim->disturbed = true;
    world_end_agent(world, victim, DEPARTURE_DIED);
    replace(world, victim, leader_absence(world, victim));
}

static void pull_plug(World *world, Agent *victim) {
    victim->cut_until = NEVER;
    kill_agent(world, victim);
}

static void cut_off(World *world, Agent *victim) {
    victim->disturbed = true;
    Nanos until = world_random(world, 4) ? world->now + world_random(world, 3 * SIM_NODE_TIMEOUT) : NEVER;
    victim->cut_until = MAX(victim->cut_until, until);
}

static void reset_link(World *world, Agent *victim) {
    victim->disturbed = true;
    if (victim->wire)
        world_reset_wire(world, victim->wire);
}

static void freeze(World *world, Agent *victim) {
    world_freeze(world, victim, world_random(world, 4 * SIM_NODE_TIMEOUT));
}

static void send_term(World *world, Agent *agent) {
    agent->disturbed = true;
    agent->signal = SIGTERM;
    world_tell_member(world, agent, (JobEvent){EVENT_SIGNAL, .signal.number = SIGTERM});
}

static void drain(World *world, Agent *victim) {
    send_term(world, victim);
    while (victim->leader && victim->alive && world->now < LONGEST_JOB)
        world_run(world, world->now + SECOND);
    replace(world, victim, leader_absence(world, victim));
}

static void cancel_job(World *world, Agent *victim) {
    (void)victim;
    for (int i = world->agent_count; i-- > 0; world_run(world, world->now + world_random(world, SECOND / 10)))
        if (is_awake(world, &world->agents[i]))
            send_term(world, &world->agents[i]);
}

static void warn_of_time_limit(World *world, Agent *victim) {
    if (world_random(world, 2))
        world_end_rank(world, victim, SIGUSR1);
    for (int i = 0; i < world->agent_count; i++)
        if (is_awake(world, &world->agents[i]))
            world_tell_member(world, &world->agents[i], (JobEvent){EVENT_WARNING, .warning = SIGUSR1});
}

/* A spare, a node to grow with, or a duplicate. */
static void add_node(World *world, Agent *victim) {
    if (victim->config.node_rank >= 0)
        victim->disturbed = true;
    world_start_agent(world, victim->config.node_rank, false)->disturbed = victim->config.node_rank >= 0;
}

static void add_flawed_node(World *world, Agent *victim) {
    if (victim->config.node_rank >= 0)
        return;
    Agent *agent = world_start_agent(world, -1, false);
    agent->flaw = (Flaw)(1 + world_random(world, FLAW_COUNT - 1));
    agent->disturbed = true;
}

static const struct {
    const char *name;
    Injection *strike;
} FAULTS[] = {
    {"crash", crash_rank},
    {"crash", crash_rank},
    {"kill", kill_agent},
    {"power cut", pull_plug},
    {"partition", cut_off},
    {"partition", cut_off},
    {"reset", reset_link},
    {"freeze", freeze},
    {"drain", drain},
    {"cancel", cancel_job},
    {"warning", warn_of_time_limit},
    {"new node", add_node},
    {"flawed node", add_flawed_node},
};

static void start_job(World *world, uint64_t seed) {
    world_begin(world, seed);
    bool fixed = world_random(world, 3) == 0;
    int most = 2 + (int)world_random(world, 3);
    int least = fixed ? most : 1 + (int)world_random(world, most);
    world->longest_verdict = world_random(world, 2) ? MILLISECOND : 3 * SECOND;
    world->keeps = seed % 3 == 0;
    world->may_begin_afresh = true;
    world->config.min_nodes = least;
    world->config.max_nodes = most;
    world->config.keep_every = (int)(seed / 3 % 3);
    world->config.max_restarts = (int)world_random(world, 4);
    world->config.restart_backoff = world_random(world, 2) * SECOND;
    world->has_saves = world_random(world, 2);
    int count = fixed ? most : least + (int)world_random(world, most - least + 2);
    int first = (int)world_random(world, count);
    for (int i = 0; i < count; i++) {
        int rank = (first + i) % count;
        world_start_agent(world, fixed ? rank : -1, rank == 0);
        world_run(world, world->now + world_random(world, SECOND / 4));
    }
}

static void strike_at_random(World *world) {
    world_run(world, world->now + world_random(world, world_random(world, 2) ? 5 * SECOND : SECOND));
    Agent *victim = &world->agents[world_random(world, world->agent_count)];
    size_t fault = (size_t)world_random(world, COUNT_OF(FAULTS));
    if (!is_awake(world, victim))
        return;
    if (world->verbose)
        printf("%7.3f %s at %td\n", nanos_to_seconds(world->now), FAULTS[fault].name, victim - world->agents);
    FAULTS[fault].strike(world, victim);
}

static void finish_job(World *world) {
    world_run(world, LONGEST_JOB);
    check_ending(world);
}

TEST(the_invariants_hold_whatever_goes_wrong) {
    uint64_t first = number_from("SEED", 1);
    uint64_t count = getenv("SEED") ? 1 : number_from("SCHEDULES", SCHEDULES);
    int endings[256] = {0};
    int recovered = 0;
    int leaders_rejoined = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        const Agent *first_leader = world.leader;
        for (int64_t faults = 1 + world_random(&world, 5); faults > 0; faults--)
            strike_at_random(&world);
        finish_job(&world);
        endings[(uint8_t)world.leader->exit_code]++;
        bool restarted = OR_EMPTY(world.leader->report)->restarts > 0;
        recovered += restarted && world.leader->exit_code == 0;
        leaders_rejoined += restarted && world.leader->exit_code == 0 && world.leader != first_leader;
    }
    if (count < SCHEDULES)
        return;
    /* The schedules must go on reaching every kind of ending, or they prove little. */
    assert_true(recovered > SCHEDULES / 10 && leaders_rejoined > SCHEDULES / 200);
    assert_true(endings[1] && endings[EXIT_SUPERVISOR] && endings[EXIT_SIGNAL_BASE + SIGTERM] &&
                endings[EXIT_SIGNAL_BASE + SIGUSR1]);
}

TEST(delay_alone_never_harms_a_job) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        finish_job(&world);
        for (int i = 0; i < world.agent_count; i++) {
            require(&world, world.agents[i].exit_code == 0 && world.agents[i].report->incidents.count == 0,
                    "a healthy job succeeds");
        }
    }
}

static Agent *await_agent_with_ranks(World *world, int index) {
    Agent *agent = &world->agents[index];
    while (!agent->attempt && agent->alive)
        world_run(world, world->now + SECOND / 10);
    return agent;
}

static int index_of_leader(const World *world) {
    return (int)(world->leader - world->agents);
}

TEST(a_late_node_never_harms_a_job) {
    int turned_away = 0;
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 4); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        int healthy = world.agent_count;
        await_agent_with_ranks(&world, index_of_leader(&world));
        for (int64_t late = 1 + world_random(&world, 3); late > 0; late--) {
            add_flawed_node(&world, world.leader);
            world_run(&world, world.now + world_random(&world, 3 * SECOND));
        }
        finish_job(&world);
        for (int i = 0; i < healthy; i++)
            require(&world, world.agents[i].exit_code == 0, "the healthy nodes succeed");
        for (int i = healthy; i < world.agent_count; i++)
            turned_away += world.agents[i].was_refused;
    }
    assert_true(turned_away > SCHEDULES / 100 || getenv("SEED"));
}

TEST(a_pause_of_the_leader_at_the_end_fails_no_node) {
    int paused = 0;
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 4); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        const Attempt *attempt = await_agent_with_ranks(&world, index_of_leader(&world))->attempt;
        while (attempt->nodes_succeeded == 0 && !attempt->broken)
            world_run(&world, world.now + SECOND / 100);
        if (attempt->broken || attempt->node_count < world.agent_count)
            continue;
        paused++;
        freeze(&world, world.leader);
        finish_job(&world);
        for (int i = 0; i < world.agent_count; i++)
            require(&world, world.agents[i].exit_code == 0, "every node succeeds");
    }
    assert_true(paused > SCHEDULES / 10 || getenv("SEED"));
}

TEST(a_save_is_finished_when_the_leader_is_killed) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 4); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        world.has_saves = true;
        world.longest_delay = MILLISECOND;
        await_agent_with_ranks(&world, index_of_leader(&world));
        world_run(&world, world.now + SECOND);
        kill_agent(&world, world.leader);
        finish_job(&world);
        require(&world, world.saves_cut_short == 0, "no save is cut short");
    }
}

TEST(a_replacement_gets_the_place_for_which_a_dead_one_waits) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        if (world.leader->config.node_rank < 0 || world.config.max_restarts < 2)
            continue;
        world.longest_delay = MILLISECOND;
        Agent *victim = await_agent_with_ranks(&world, (index_of_leader(&world) + 1) % world.agent_count);
        for (int dead = 0; dead < 2; dead++) {
            victim->cut_until = NEVER;
            victim->disturbed = true;
            world_end_agent(&world, victim, DEPARTURE_DIED);
            victim = world_start_agent(&world, victim->config.node_rank, false);
            world_run(&world, world.now + SECOND / 2);
        }
        finish_job(&world);
        require(&world, !victim->was_refused, "the live replacement is not refused");
    }
}

TEST(a_crash_or_the_loss_of_one_node_loses_no_committed_step) {
    int resumptions = 0;
    for (uint64_t seed = number_from("SEED", 3); seed <= number_from("SEED", SCHEDULES / 2); seed += 3) {
        AUTO(world_release) World world;
        start_job(&world, seed);
        await_agent_with_ranks(&world, index_of_leader(&world));
        world_run(&world, world.now + SECOND + world_random(&world, 3 * SECOND));
        Injection *const losses[] = {crash_rank, kill_agent, pull_plug};
        Agent *victim = &world.agents[world_random(&world, world.agent_count)];
        /* A job of one node has no second place, and a new leader may start before the old nodes are back. */
        bool has_neighbour = victim->attempt && victim->attempt->node_count > 1 &&
                             (!victim->leader || world.config.min_nodes == world.config.max_nodes);
        losses[has_neighbour ? world_random(&world, COUNT_OF(losses)) : 0](&world, victim);
        finish_job(&world);
        require(&world, world.steps_lost == 0,
                "the job goes on from its last committed step, or a later one");
        resumptions += world.resumptions;
    }
    assert_true(resumptions > SCHEDULES / 40 || getenv("SEED"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_invariants_hold_whatever_goes_wrong),
        cmocka_unit_test(delay_alone_never_harms_a_job),
        cmocka_unit_test(a_late_node_never_harms_a_job),
        cmocka_unit_test(a_pause_of_the_leader_at_the_end_fails_no_node),
        cmocka_unit_test(a_save_is_finished_when_the_leader_is_killed),
        cmocka_unit_test(a_replacement_gets_the_place_for_which_a_dead_one_waits),
        cmocka_unit_test(a_crash_or_the_loss_of_one_node_loses_no_committed_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
