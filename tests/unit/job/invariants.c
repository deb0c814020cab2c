/* What must hold in every simulated job. */
#include "../unit.h"

#include <signal.h>
#include <stdio.h>

#include "base/exit_code.h"
#include "world.h"

void require(const World *world, bool condition, const char *what) {
    if (condition)
        return;
    (void)fflush(stdout);
    fail_msg("at %.3f s, it is not so that %s. To see why, run this test with SEED=%llu",
             nanos_to_seconds(world->now), what, (unsigned long long)world->seed);
}

static const Agent *leader_of(const World *world, const Agent *agent) {
    return agent->wire ? world->wires[agent->wire].leader : agent;
}

static Attempt *find_attempt(World *world, const Agent *agent, const StartOrder *start) {
    const Agent *leader = leader_of(world, agent);
    int reign = agent->wire ? world->wires[agent->wire].reign : agent->reigns;
    int number = start->attempt;
    for (int i = 0; i < world->attempt_count; i++)
        if (world->attempts[i].leader == leader && world->attempts[i].reign == reign &&
            world->attempts[i].number == number)
            return &world->attempts[i];
    require(world, world->attempt_count < MAX_ATTEMPTS, "the number of attempts is bounded");
    world->attempts[world->attempt_count] = (Attempt){
        .leader = leader,
        .reign = reign,
        .number = number,
        .restarts = start->restarts,
        .node_count = start->node_count,
    };
    return &world->attempts[world->attempt_count++];
}

void check_alone(const World *world, const Agent *agent) {
    for (int i = 0; world_runs_ranks(world, agent) && i < world->agent_count; i++) {
        const Agent *other = &world->agents[i];
        if (!world_runs_ranks(world, other) || other->attempt == agent->attempt)
            continue;
        /* A leader whose nodes are all new cannot know of ranks that an old one is still ending. */
        const Attempt *newer = MAX(other->attempt, agent->attempt);
        require(world, world->may_begin_afresh && newer->number == 0, "two attempts never run at once");
    }
}

static void check_continuity(const World *world, const Agent *agent, const Attempt *attempt, int node_rank) {
    const Attempt *last = agent->last_attempt;
    if (!last)
        return;
    bool same_leader = last->leader == attempt->leader && last->reign == attempt->reign;
    bool is_next = attempt->number == last->number + 1;
    if (same_leader)
        require(world,
                attempt->restarts >= last->restarts &&
                    attempt->restarts - last->restarts <= attempt->number - last->number,
                "the restart count rises by one at most for each attempt");
    else if (agent->config.node_rank >= 0)
        require(world, attempt->restarts >= last->restarts && attempt->number > last->number,
                "a leader that comes back goes on counting");
    if (is_next && attempt->node_count == last->node_count && same_leader && agent->wire == agent->last_wire)
        require(world, node_rank == agent->last_node_rank, "survivors keep their node ranks");
}

Attempt *check_start(World *world, Agent *agent, const StartOrder *start) {
    const JobConfig *config = &agent->config;
    Attempt *attempt = find_attempt(world, agent, start);
    int node_rank = start->node_rank;
    require(world, !agent->attempt, "a node runs one attempt at a time");
    require(world, start->restarts == attempt->restarts, "there is one restart count");
    require(world, attempt->restarts <= config->max_restarts, "restarts stay within the limit");
    require(world, attempt->node_count >= config->min_nodes && attempt->node_count <= config->max_nodes,
            "the job's size is within --nnodes");
    require(world,
            node_rank >= 0 && node_rank < attempt->node_count && !(attempt->ranks_taken >> node_rank & 1),
            "each node has a rank of its own");
    require(world, config->node_rank < 0 || config->node_rank == node_rank, "a fixed rank is kept");

    check_continuity(world, agent, attempt, node_rank);
    attempt->ranks_taken |= 1U << MAX(node_rank, 0);
    agent->last_attempt = attempt;
    agent->last_node_rank = node_rank;
    agent->last_wire = agent->wire;
    return attempt;
}

static bool ends_job(const JobActions *step) {
    FOR_EACH (action, *step)
        if (action.type == ACTION_SEND && action.send.message->type == MESSAGE_REPORT &&
            action.send.message->report.news->report->exit_code.known)
            return true;
    return false;
}

/* A job that ends cannot wait to find out whether the holder of a rank has only fallen silent. */
void check_refusal(const World *world, Agent *agent, const Agent *leader, const JobActions *step) {
    agent->was_refused = true;
    bool came_late = agent->config.node_rank < 0 && agent->last_attempt && agent->last_attempt->number > 0;
    if (leader->signal || agent->flaw || came_late)
        return;
    bool has_twin = false;
    for (int i = 0; i < world->agent_count; i++) {
        const Agent *other = &world->agents[i];
        has_twin |= other != agent && other->config.node_rank == agent->config.node_rank &&
                    (other->alive || other->exit_code >= 0 || (other->cut_until == NEVER && ends_job(step)));
    }
    require(world, has_twin && agent->config.node_rank >= 0, "only a duplicate is refused");
}

static void check_report(const World *world, const Agent *agent) {
    require(world, KNOWN_OR(agent->report->exit_code, -1) == agent->exit_code,
            "the report has the exit code");
    require(world, agent->exit_code != EXIT_SIGNAL_BASE + SIGTERM || agent->signal == SIGTERM,
            "a node reports no signal that it never got");
    int64_t restarted = 0;
    FOR_EACH (incident, agent->report->incidents)
        restarted += incident->action == WAS_RESTARTED;
    require(world, restarted == agent->report->restarts, "the report has an incident for each restart");
}

static bool stayed_in_job(const World *world, const Agent *agent) {
    const Agent *leader = world->leader;
    return !leader->disturbed && !agent->disturbed && agent->last_attempt &&
           agent->last_attempt->leader == leader && !agent->was_refused;
}

void check_ending(const World *world) {
    for (int i = 0; i < world->agent_count; i++) {
        const Agent *agent = &world->agents[i];
        require(world, !agent->alive, "every node ends");
        if (agent->exit_code >= 0)
            check_report(world, agent);
        if (!stayed_in_job(world, agent))
            continue;
        require(world, agent->exit_code == world->leader->exit_code, "all nodes exit with the same code");
        require(world, value_equal(&Report_link, &agent->report, &world->leader->report),
                "all nodes write the same report");
    }
}
