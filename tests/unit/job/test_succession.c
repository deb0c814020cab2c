/* Elastic jobs whose leaders are lost, cut off and paused. SEED=N replays one and prints it. SCHEDULES=N runs
 * more, from seed FIRST=N. */
#include "../unit.h"

#include <signal.h>
#include <stdio.h>

#include "core/job/quorum.h"
#include "world.h"

#define LONGEST_JOB (30 * MINUTE)
#define LONGEST_FAULT (8 * SIM_NODE_TIMEOUT)

enum {
    SCHEDULES = 1000
};

typedef void Fault(World *world, Agent *victim);

static int plan_job(World *world, uint64_t seed, int fewest) {
    world_begin(world, seed);
    int count = fewest + (int)world_random(world, 8 - fewest);
    world->config.min_nodes = 1;
    world->config.max_nodes = count;
    world->config.max_restarts = 20;
    world->config.join_timeout = 90 * SECOND;
    world->work = 40 * SECOND;
    world->longest_verdict = world_random(world, 2) ? MILLISECOND : 3 * SECOND;
    return count;
}

static void start_job(World *world, uint64_t seed, int fewest) {
    for (int i = 0, count = plan_job(world, seed, fewest); i < count; i++)
        world_start_agent(world, -1, i == 0);
}

static Agent *any_agent(World *world) {
    return &world->agents[world_random(world, world->agent_count)];
}

static Nanos some_time_later(World *world) {
    Nanos until =
        world->now + world_random(world, world_random(world, 2) ? LONGEST_FAULT : 2 * SIM_NODE_TIMEOUT);
    world->calm_from = MAX(world->calm_from, until);
    return until;
}

static void cut_route(World *world, Agent *from, const Agent *to, Nanos until) {
    Lane *route = &from->routes[to - world->agents];
    route->cut_until = MAX(route->cut_until, until);
}

/* `side` has a bit for each agent. */
static void split_off(World *world, uint64_t side) {
    int64_t ways = 1 + world_random(world, 5); /* out, in, or mostly both */
    Nanos until = some_time_later(world);
    for (int i = 0; i < world->agent_count; i++) {
        for (int j = 0; j < world->agent_count; j++) {
            if (!(side >> i & 1) || side >> j & 1)
                continue;
            if (ways != 1)
                cut_route(world, &world->agents[i], &world->agents[j], until);
            if (ways != 2)
                cut_route(world, &world->agents[j], &world->agents[i], until);
        }
    }
}

static void split(World *world, Agent *victim) {
    split_off(world, (uint64_t)world_random(world, 1 << MAX_AGENTS) | 1U << (victim - world->agents));
}

static void split_old_from_new(World *world, Agent *leader) {
    uint64_t side = 0;
    for (int i = 0; i < world->agent_count; i++)
        side |= (uint64_t)(&world->agents[i] == leader || !world->agents[i].last_attempt) << i;
    split_off(world, side);
}

static void isolate(World *world, Agent *victim) {
    Nanos until = some_time_later(world);
    victim->cut_until = MAX(victim->cut_until, until);
}

static void cut_some_routes(World *world, Agent *victim) {
    for (int64_t count = 1 + world_random(world, 4); count > 0; count--) {
        Agent *other = any_agent(world);
        bool is_outward = world_random(world, 2);
        cut_route(world, is_outward ? victim : other, is_outward ? other : victim, some_time_later(world));
    }
}

/* Messages keep coming, each later than the last, so that the link is never silent for long. */
static void slow_down(World *world, Agent *victim) {
    bool is_outward = world_random(world, 2);
    Lane slow = {.slow_until = some_time_later(world), .spacing = world_random(world, SIM_NODE_TIMEOUT / 2)};
    for (int i = 0; i < world->agent_count; i++) {
        Lane *route = is_outward ? &victim->routes[i] : &world->agents[i].routes[victim - world->agents];
        slow.cut_until = route->cut_until;
        if (world_random(world, 4))
            *route = slow;
    }
    world->calm_from += 8 * LONGEST_FAULT; /* for the backlog */
}

static void pause_agent(World *world, Agent *victim) {
    world_freeze(world, victim, some_time_later(world) - world->now);
}

static void sever(World *world, Agent *victim) {
    int end = (int)world_random(world, 2);
    bool cuts_too = world_random(world, 2);
    Nanos until = some_time_later(world);
    for (int i = 0; i < world->agent_count; i++) {
        Agent *agent = &world->agents[i];
        Agent *leader = agent->wire ? world->wires[agent->wire].leader : NULL;
        if (!leader || (agent != victim && (leader != victim || !world_random(world, 4))))
            continue;
        network_sever(world, agent->wire, end);
        if (cuts_too)
            cut_route(world, agent, leader, until);
    }
}

static void kill_agent(World *world, Agent *victim) {
    world_end_agent(world, victim, world_random(world, 4) ? DEPARTURE_DIED : DEPARTURE_UNKNOWN);
}

static void kill_agent_cleanly(World *world, Agent *victim) {
    world_end_agent(world, victim, DEPARTURE_DIED);
}

static void pull_plug(World *world, Agent *victim) {
    victim->cut_until = NEVER;
    world_end_agent(world, victim, DEPARTURE_UNKNOWN);
}

static void reclaim(World *world, Agent *victim) {
    victim->signal = SIGTERM;
    world_tell_member(world, victim, (JobEvent){EVENT_SIGNAL, .signal.number = SIGTERM});
}

static void crash_rank(World *world, Agent *victim) {
    world_end_rank(world, victim, 0);
}

static void add_nodes(World *world, Agent *victim) {
    for (int64_t count = 1 + world_random(world, 3); count > 0 && world->agent_count < MAX_AGENTS - 1;
         count--) {
        Agent *agent = world_start_agent(world, -1, false);
        agent->is_behind_proxy = !world_random(world, 4);
        if (victim != world->endpoint)
            world_tell_member(world, agent,
                              (JobEvent){EVENT_RUMOUR, .rumour.port = (int)(victim - world->agents) + 1});
    }
}

/* Some nodes then never learn of that attempt. */
static void split_at_next_start(World *world, Agent *victim) {
    world->ambush = world_random(world, 2) ? split : split_old_from_new;
    (world_random(world, 2) ? add_nodes : crash_rank)(world, victim);
    if (world_random(world, 2))
        cut_route(world, world->leader, victim, some_time_later(world));
}

/* Its exit is as prompt as a second signal makes it. */
static void reclaim_at_once(World *world, Agent *victim) {
    victim->signal = SIGTERM;
    world_tell_member(world, victim, (JobEvent){EVENT_SIGNAL, .signal = {SIGTERM, true}});
    world_tell_member(world, victim, (JobEvent){.type = EVENT_TICK});
}

static void reclaim_several(World *world, Agent *victim) {
    reclaim(world, victim);
    for (int64_t count = 1 + world_random(world, 2); count > 0; count--) {
        world_run(world, world->now + world_random(world, 3 * SECOND));
        Agent *other = any_agent(world);
        if (other->alive && other->frozen_until <= world->now)
            reclaim(world, other);
    }
}

static void lose_at_next_pledge(World *world, Agent *victim) {
    world->ambush_at_pledge = world_random(world, 2) ? reclaim_at_once : kill_agent;
    add_nodes(world, victim);
}

static void die_half_way_through(World *world, Agent *leader) {
    (void)leader;
    world->starts_before_death = 1 + (int)world_random(world, 4);
}

/* Its last words reach some nodes, and the others see only its end. */
static void kill_at_next_start(World *world, Agent *victim) {
    world->ambush = die_half_way_through;
    add_nodes(world, victim);
}

static bool has_newest_charter(const World *world, const Agent *agent) {
    AUTO(Message_release) Message own = member_refer(agent->member, NULL);
    for (int i = 0; own.redirect.charter && i < world->agent_count; i++) {
        const Agent *other = &world->agents[i];
        if (other->serial > own.redirect.charter->serial)
            return false;
    }
    return own.redirect.charter;
}

/* It knows nothing of the job, and only one node at another endpoint is there to tell it. */
static void return_beside_one_witness(World *world, Agent *witness) {
    if (world->endpoint->alive || world->agent_count == MAX_AGENTS || !witness->is_listed ||
        witness->cut_until > world->now || witness->flaw || !has_newest_charter(world, witness))
        return;
    Agent *blank = world_start_agent(world, -1, true);
    world->ambush = world->ambush_at_pledge = NULL;
    world->starts_before_death = 0;
    Nanos until = some_time_later(world);
    for (int i = 0; i < world->agent_count; i++)
        if (&world->agents[i] != witness && &world->agents[i] != blank)
            cut_route(world, &world->agents[i], blank, until);
    if (world_random(world, 2))
        add_nodes(world, blank);
    world_run(world, world->now + SECOND);
}

/* It knows nothing of the job, and hears of it from the leader. */
static void return_to_endpoint(World *world, Agent *victim) {
    (void)victim;
    world->ambush = world->ambush_at_pledge = NULL;
    world->starts_before_death = 0;
    world_run(world, MAX(world->now, world->calm_from) + 2 * (SIM_NODE_TIMEOUT + SIM_GRACE));
    if (world->endpoint->alive || world->agent_count == MAX_AGENTS)
        return;
    world_start_agent(world, -1, true);
    world_run(world, world->now + 2 * SIM_NODE_TIMEOUT);
}

static const struct {
    const char *name;
    Fault *strike;
} FAULTS[] = {
    {"split", split},
    {"split", split},
    {"split", split},
    {"isolation", isolate},
    {"cut routes", cut_some_routes},
    {"slow links", slow_down},
    {"pause", pause_agent},
    {"pause", pause_agent},
    {"one end reset", sever},
    {"kill", kill_agent},
    {"power cut", pull_plug},
    {"reclaim", reclaim},
    {"crash", crash_rank},
    {"new nodes", add_nodes},
    {"new nodes", add_nodes},
    {"return", return_to_endpoint},
    {"return beside one witness", return_beside_one_witness},
    {"return beside one witness", return_beside_one_witness},
    {"several reclaimed", reclaim_several},
    {"loss at the next pledge", lose_at_next_pledge},
    {"kill at the next start", kill_at_next_start},
    {"split at the next start", split_at_next_start},
    {"split at the next start", split_at_next_start},
};

/* Half of the faults come within a few messages of the last change of attempt or of leader. */
static void await_moment(World *world) {
    Nanos latest = world->now + world_random(world, world_random(world, 2) ? 20 * SECOND : 2 * SECOND);
    if (world_random(world, 2)) {
        world_run(world, latest);
        return;
    }
    world->turning_points = 0;
    while (!world->turning_points && world->now < latest + 10 * SECOND)
        world_run(world, world->now + MAX(world->longest_delay / 2, 20 * MILLISECOND));
    world_run(world, world->now + world_random(world, 3 * world->longest_delay));
}

static void strike_at_random(World *world) {
    await_moment(world);
    Agent *victim = any_agent(world);
    for (int tries = (int)world_random(world, 2) * 16; tries > 0 && !(victim->leader && victim->alive);
         tries--)
        victim = any_agent(world);
    size_t fault = (size_t)world_random(world, COUNT_OF(FAULTS));
    if (!victim->alive || victim->frozen_until > world->now)
        return;
    if (world->verbose)
        printf("%7.3f %s at %td\n", nanos_to_seconds(world->now), FAULTS[fault].name, victim - world->agents);
    FAULTS[fault].strike(world, victim);
}

static void finish_job(World *world) {
    world->work = 4 * SECOND;
    world_run(world, world->now + LONGEST_JOB);
    for (int i = 0; i < world->agent_count; i++)
        require(world, !world->agents[i].alive, "every node ends");
}

static int count_takeovers(const World *world) {
    int count = 0;
    for (int i = 1; i < world->attempt_count; i++)
        count += world->attempts[i].leader != world->attempts[i - 1].leader;
    return count;
}

TEST(two_attempts_never_run_at_once) {
    uint64_t first = number_from("SEED", number_from("FIRST", 1));
    uint64_t count = getenv("SEED") ? 1 : number_from("SCHEDULES", SCHEDULES);
    uint64_t taken_over = 0, again = 0, succeeded = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        AUTO(world_release) World world;
        int nodes = plan_job(&world, seed, 2);
        world.config.max_nodes += (int)world_random(&world, 2) * 4;
        world.config.has_other_endpoints = world_random(&world, 2);
        world.config.max_restarts = world_random(&world, 4) ? 20 : (int)world_random(&world, 3);
        for (int i = 0; i < nodes; i++)
            world_start_agent(&world, -1, i == 0)->is_behind_proxy = !world_random(&world, 6);
        world.has_saves = world_random(&world, 2);
        world.firewall_refuses = world_random(&world, 2);
        for (int64_t faults = 2 + world_random(&world, 9); faults > 0; faults--)
            strike_at_random(&world);
        finish_job(&world);
        taken_over += count_takeovers(&world) > 0;
        again += count_takeovers(&world) > 1;
        succeeded += world.leader->exit_code == 0;
    }
    print_message("%llu schedules: %llu with a new leader, %llu with several, %llu succeeded\n",
                  (unsigned long long)count, (unsigned long long)taken_over, (unsigned long long)again,
                  (unsigned long long)succeeded);
    assert_true(count < SCHEDULES || (taken_over > count / 4 && again > count / 20 && succeeded > count / 2));
}

static Attempt *await_training(World *world, int number) {
    for (Nanos limit = world->now + 2 * MINUTE; world->now < limit;
         world_run(world, world->now + SECOND / 4)) {
        Attempt *last = &world->attempts[MAX(world->attempt_count - 1, 0)];
        if (world->attempt_count > number && last->nodes_running == last->node_count && !last->broken) {
            world_run(world, world->now + 3 * SECOND);
            return last;
        }
    }
    require(world, false, "the job goes on");
    return NULL;
}

static void start_three_of_eight(World *world, uint64_t seed, int restarts) {
    plan_job(world, seed, 2);
    world->config.max_nodes = 8;
    world->config.max_restarts = restarts;
    world->longest_delay = MILLISECOND;
    for (int i = 0; i < 3; i++)
        world_start_agent(world, -1, i == 0);
    await_training(world, 0);
}

static void cut_off_third_node(World *world, Agent *leader) {
    for (int i = 0; i < world->agent_count; i++)
        if (i > 2 || &world->agents[i] == leader)
            cut_route(world, &world->agents[i], &world->agents[2], NEVER);
}

/* The second node stands, and the third comes to it, having pledged itself and missed the start. */
static void strand_a_pledge(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 20);
    cut_route(world, &world->agents[0], &world->agents[1], NEVER);
    world_run(world, world->now + SIM_NODE_TIMEOUT);
    for (int i = 0; i < 4; i++)
        world_start_agent(world, -1, false);
    world->ambush = cut_off_third_node;
}

/* With no restart left, the job goes on only because it was about to grow. */
static void pause_leader_as_it_grows(World *world) {
    const Agent *member = &world->agents[world->leader == &world->agents[2] ? 1 : 2];
    for (Nanos limit = world->now + 20 * SECOND; member->attempt && world->now < limit;)
        world_run(world, world->now + SECOND / 20);
    world_freeze(world, world->leader, MINUTE);
}

static void pause_first_leader(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 0);
    world_start_agent(world, -1, false);
    pause_leader_as_it_grows(world);
}

static void pause_heir_as_the_endpoint_rejoins(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 1);
    Nanos until = world->endpoint->cut_until = world->now + 25 * SECOND;
    world_run(world, until);
    pause_leader_as_it_grows(world);
}

static void part_old_from_new(World *world, int first_new) {
    for (int i = 1; i < first_new; i++) {
        for (int j = first_new; j < world->agent_count; j++) {
            cut_route(world, &world->agents[i], &world->agents[j], NEVER);
            cut_route(world, &world->agents[j], &world->agents[i], NEVER);
        }
    }
}

/* The new nodes get their orders first, and the old ones have only pledged themselves. */
static void kill_leader_between_orders(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 20);
    for (int i = 0; i < 4; i++)
        world_start_agent(world, -1, false);
    part_old_from_new(world, 3);
    world->starts_before_death = 4;
}

static void exit_after_this_step(World *world, Agent *leader) {
    world_schedule(world, leader, 0, (Happening){.kind = HAPPENS_CALL, .call = reclaim_at_once});
}

static void reclaim_third_node(World *world, Agent *leader) {
    (void)leader;
    reclaim(world, &world->agents[2]);
    world->ambush = exit_after_this_step;
}

/* The second node stands. The third is leaving, so it pledges itself, gets no order, and sees the leader
 * exit. */
static void leave_with_an_old_charter(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 20);
    cut_route(world, &world->agents[0], &world->agents[1], NEVER);
    cut_route(world, &world->agents[1], &world->agents[0], NEVER);
    world_run(world, world->now + SIM_NODE_TIMEOUT);
    for (int i = 0; i < 4; i++)
        world_start_agent(world, -1, false);
    part_old_from_new(world, 3);
    world->ambush_at_pledge = reclaim_third_node;
}

static void move_job_from_endpoint(World *world, uint64_t seed, bool has_other_endpoints) {
    plan_job(world, seed, 2);
    world->config.max_nodes = 3;
    world->config.has_other_endpoints = has_other_endpoints;
    for (int i = 0; i < 3; i++)
        world_start_agent(world, -1, i == 0)->is_listed = true;
    await_training(world, 0);
    pull_plug(world, world->leader);
    await_training(world, 1);
}

static void fill_endpoint_out_of_the_heirs_reach(World *world, uint64_t seed) {
    move_job_from_endpoint(world, seed, true);
    Agent *heir = world->leader;
    for (int i = 0; i < 3; i++)
        cut_route(world, heir, world_start_agent(world, -1, i == 0), NEVER);
}

static void fill_endpoint_with_nodes_that_waited(World *world, uint64_t seed) {
    move_job_from_endpoint(world, seed, false);
    for (int i = 0; i < 2; i++)
        world_start_agent(world, -1, false);
    world_run(world, world->now + 4 * SECOND + world_random(world, SECOND));
    world_start_agent(world, -1, true);
}

/* It ends the job for itself alone, and its save goes on. */
static void reclaim_leader_that_is_cut_off(World *world, uint64_t seed) {
    start_three_of_eight(world, seed, 20);
    world->leader->cut_until = NEVER;
    world->leader->saves_until = world->now + MINUTE;
    reclaim(world, world->leader);
}

TEST(two_attempts_never_run_at_once_in_orders_that_chance_seldom_finds) {
    void (*const orders[])(World *, uint64_t) = {strand_a_pledge,
                                                 pause_first_leader,
                                                 pause_heir_as_the_endpoint_rejoins,
                                                 kill_leader_between_orders,
                                                 leave_with_an_old_charter,
                                                 fill_endpoint_out_of_the_heirs_reach,
                                                 fill_endpoint_with_nodes_that_waited,
                                                 reclaim_leader_that_is_cut_off};
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 4); seed++) {
        AUTO(world_release) World world;
        orders[seed % COUNT_OF(orders)](&world, seed);
        world_run(&world, world.now + MINUTE);
        finish_job(&world);
    }
}

TEST(a_job_outlives_one_leader_after_another) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed, 3);
        world.keeps = true;
        world.longest_delay = MILLISECOND;
        const Attempt *attempt = await_training(&world, 0);
        for (int losses = 1; attempt->node_count > 1; losses++) {
            int size = attempt->node_count;
            Fault *const faults[] = {reclaim, kill_agent, pull_plug};
            faults[size > 2 ? world_random(&world, COUNT_OF(faults)) : 0](&world, world.leader);
            attempt = await_training(&world, losses);
            require(&world, attempt->node_count == size - 1, "every survivor takes part");
            require(&world, attempt->number == losses && attempt->restarts == losses, "the counts go on");
            require(&world, attempt->restored.step > 0 && world.steps_lost == 0, "so does the kept state");
        }
        finish_job(&world);
        require(&world,
                world.leader->exit_code == 0 &&
                    (int)world.leader->report->incidents.count == world.agent_count - 1,
                "the last one succeeds, and tells of each loss");
    }
}

TEST(the_majority_goes_on_and_the_old_leader_joins_it) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed, 5);
        world.longest_delay = MILLISECOND;
        int size = await_training(&world, 0)->node_count;
        Agent *leader = world.leader;
        Nanos until = world.now + 35 * SECOND;
        Agent *other = &world.agents[1 + world_random(&world, size - 1)];
        bool comes_back_new = world_random(&world, 2);
        leader->cut_until = comes_back_new ? NEVER : until;
        other->cut_until = until;
        require(&world, await_training(&world, 1)->node_count == size - 2, "the rest go on");
        if (comes_back_new)
            world_end_agent(&world, leader, DEPARTURE_UNKNOWN);
        world_run(&world, until);
        if (comes_back_new)
            world_start_agent(&world, -1, true);
        for (int number = 2; await_training(&world, number)->node_count < size;)
            number = world.attempt_count;
        require(&world, count_takeovers(&world) == 1 && world.attempts[world.attempt_count - 1].restarts == 1,
                "both rejoin at no cost");
    }
}

TEST(a_leader_goes_on_alone_once_the_others_are_known_to_have_gone) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed, 2);
        int size = await_training(&world, 0)->node_count;
        pull_plug(&world, &world.agents[1]);
        for (int i = 2; i < size; i++)
            world_end_agent(&world, &world.agents[i], DEPARTURE_DIED);
        require(&world, await_training(&world, 1)->node_count == 1, "the job shrinks");
    }
}

TEST(without_a_majority_the_nodes_wait_for_the_leader_to_return) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed, 2);
        int size = await_training(&world, 0)->node_count;
        for (int i = 0; i < (size + 1) / 2; i++)
            pull_plug(&world, &world.agents[i]);
        world_run(&world, world.now + MINUTE);
        require(&world, world.attempt_count == 1, "nothing starts");
        world_start_agent(&world, -1, true);
        const Attempt *next = await_training(&world, 1);
        require(&world, next->node_count == size / 2 + 1 && next->restarts == 1, "they join it");
    }
}

TEST(a_job_goes_on_with_a_node_that_finds_it_by_another_endpoint) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 20); seed++) {
        AUTO(world_release) World world;
        int size = plan_job(&world, seed, 3);
        world.config.has_other_endpoints = true;
        for (int i = 0; i < size; i++)
            world_start_agent(&world, -1, i == 0)->is_listed = i == size - 1;
        await_training(&world, 0);
        pull_plug(&world, world.leader);
        await_training(&world, 1);
        world_start_agent(&world, -1, false);
        require(&world, await_training(&world, 2)->node_count == size, "it joins");
    }
}

TEST(a_whole_set_of_nodes_waits_only_for_a_job_that_could_have_moved) {
    for (uint64_t seed = 1; seed <= 12; seed++) {
        AUTO(world_release) World world;
        plan_job(&world, seed, 3);
        world.config.max_nodes = 3;
        world.config.has_other_endpoints = true;
        world.config.has_no_other_nodes = seed % 3 == 1;
        world.config.max_restarts = seed % 3 == 2 ? 0 : 20;
        for (int i = 0; i < 3; i++)
            world_start_agent(&world, -1, i == 0);
        world_run(&world, world.now + 19 * SECOND / 10);
        require(&world, (world.attempt_count == 0) == (seed % 3 == 0), "it waits only then");
    }
}

static Agent *await_candidate(World *world) {
    for (Nanos limit = world->now + MINUTE; world->now < limit; world_run(world, world->now + SECOND / 20))
        for (int i = 1; i < world->agent_count; i++)
            if (world->agents[i].wire && world->agents[i].wire != world->agents[i].last_wire &&
                !world->agents[i].attempt && world->wires[world->agents[i].wire].is_led &&
                world->wires[world->agents[i].wire].leader != world->endpoint)
                return world->wires[world->agents[i].wire].leader;
    require(world, false, "an heir stands");
    return NULL;
}

static void lose_heir_as_it_stands(World *world) {
    kill_agent_cleanly(world, world->leader);
    Agent *heir = await_candidate(world);
    world_run(world, world->now + SECOND / 2);
    (world_random(world, 2) ? reclaim : kill_agent_cleanly)(world, heir);
}

static void reclaim_leader_and_another(World *world) {
    Agent *pair[] = {world->leader, &world->agents[1 + world_random(world, 2)]};
    int64_t first = world_random(world, 2);
    reclaim(world, pair[first]);
    world_run(world, world->now + world_random(world, 4 * SECOND));
    reclaim(world, pair[!first]);
}

static void reclaim_leader_as_it_asks_for_pledges(World *world) {
    world->ambush_at_pledge = reclaim_at_once;
    reclaim(world, &world->agents[1 + world_random(world, 2)]);
}

TEST(the_last_of_three_goes_on_when_two_exit_together) {
    void (*const orders[])(World *) = {lose_heir_as_it_stands, reclaim_leader_and_another,
                                       reclaim_leader_as_it_asks_for_pledges};
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 5); seed++) {
        AUTO(world_release) World world;
        start_three_of_eight(&world, seed, 20);
        orders[seed % COUNT_OF(orders)](&world);
        finish_job(&world);
        require(&world,
                world.leader->exit_code == 0 && world.attempts[world.attempt_count - 1].node_count == 1,
                "it finishes the job");
    }
}

TEST(a_job_that_is_suspended_whole_goes_on) {
    for (uint64_t seed = number_from("SEED", 1); seed <= number_from("SEED", SCHEDULES / 10); seed++) {
        AUTO(world_release) World world;
        start_job(&world, seed, 2);
        await_training(&world, 0);
        for (int i = 0; i < world.agent_count; i++)
            world_freeze(&world, &world.agents[i], 20 * SECOND + world_random(&world, SECOND / 4));
        world_run(&world, world.now + 26 * SECOND);
        for (int i = 0; i < world.agent_count; i++)
            require(&world, world_runs_ranks(&world, &world.agents[i]), "its ranks are let go");
        finish_job(&world);
        require(&world, world.attempt_count == 1 && world.leader->exit_code == 0, "no harm is done");
    }
}

TEST(a_leader_may_give_way_only_to_an_heir_with_a_majority) {
    AUTO_MODEL Charter *charter = MODEL_NEW(Charter);
    charter->voters = 5;
    AUTO(quorum_release) Quorum quorum = {0};
    quorum_begin(&quorum, charter, true);
    Voter *heir = quorum_voter(&quorum, 5);
    heir->is_heir = true;
    for (int voter = 1; voter <= 4; voter++)
        quorum_count(&quorum, POLL_HERE, quorum_voter(&quorum, voter));
    assert_false(quorum_outlives_leader(&quorum));
    quorum_count(&quorum, POLL_HERE, heir);
    quorum_discount(&quorum, POLL_HERE, quorum_voter(&quorum, 2));
    assert_true(quorum_outlives_leader(&quorum));
    quorum_discount(&quorum, POLL_HERE, quorum_voter(&quorum, 3));
    assert_false(quorum_outlives_leader(&quorum));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_may_give_way_only_to_an_heir_with_a_majority),
        cmocka_unit_test(two_attempts_never_run_at_once),
        cmocka_unit_test(two_attempts_never_run_at_once_in_orders_that_chance_seldom_finds),
        cmocka_unit_test(a_job_outlives_one_leader_after_another),
        cmocka_unit_test(the_majority_goes_on_and_the_old_leader_joins_it),
        cmocka_unit_test(a_leader_goes_on_alone_once_the_others_are_known_to_have_gone),
        cmocka_unit_test(without_a_majority_the_nodes_wait_for_the_leader_to_return),
        cmocka_unit_test(a_job_goes_on_with_a_node_that_finds_it_by_another_endpoint),
        cmocka_unit_test(a_whole_set_of_nodes_waits_only_for_a_job_that_could_have_moved),
        cmocka_unit_test(the_last_of_three_goes_on_when_two_exit_together),
        cmocka_unit_test(a_job_that_is_suspended_whole_goes_on),
    };
    if (getenv("ONLY"))
        cmocka_set_test_filter(getenv("ONLY"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
