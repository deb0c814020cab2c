#include "world.h"

#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "core/job/hearing.h"
#include "core/job/trace.h"

#define TICK (250 * MILLISECOND)
#define GUARDIANS_LAG (250 * MILLISECOND)
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))

int64_t world_random(World *world, int64_t below) {
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return below > 0 ? (int64_t)((world->random >> 16) % (uint64_t)below) : 0;
}

uint64_t number_from(const char *variable, uint64_t fallback) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : fallback;
}

void world_begin(World *world, uint64_t seed) {
    *world = (World){.seed = seed, .random = seed * 0x9E3779B97F4A7C15U, .verbose = getenv("SEED") != NULL};
    world->longest_delay = world_random(world, 2) ? MILLISECOND : 300 * MILLISECOND;
    world->encodes = seed % 16 == 0 && seed < 4096;
    world->work = 4 * SECOND;
    world->config = (JobConfig){
        .run_id = "simulated",
        .host = "host",
        .workers = 1,
        .join_timeout = 20 * SECOND,
        .last_call = SECOND,
        .save_timeout = SIM_SAVE,
        .stop_signal = SIGTERM,
        .handled_signals = SIGNAL_BIT(SIGTERM),
        .warning_signals = SIGNAL_BIT(SIGUSR1),
    };
}

static void enqueue(World *world, Happening happening) {
    world->queue = xgrow(world->queue, &world->queue_capacity, world->queue_count + 1, sizeof happening);
    size_t at = world->queue_count++;
    for (; at > 0; at--) {
        const Happening *next = &world->queue[at - 1];
        if (next->at > happening.at || (next->at == happening.at && next->order > happening.order))
            break;
        world->queue[at] = *next;
    }
    world->queue[at] = happening;
}

void world_schedule(World *world, Agent *agent, Nanos delay, Happening happening) {
    happening.agent = agent;
    happening.at = world->now + delay;
    happening.order = world->next_order++;
    enqueue(world, happening);
}

void world_call_later(World *world, Agent *agent, Nanos delay, AgentFunction *call) {
    world_schedule(world, agent, delay,
                   (Happening){.kind = HAPPENS_CALL, .attempt = agent->attempt, .call = call});
}

/* Each host's clock starts somewhere else, and stands still while its agent is frozen. */
static Moment moment_of(const World *world, const Agent *agent) {
    return (Moment){.now = world->now - agent->time_frozen + (1 + (agent - world->agents) * 7 % 5) * HOUR,
                    .left_out = agent->time_frozen};
}

void world_freeze(World *world, Agent *agent, Nanos length) {
    agent->disturbed = true;
    agent->frozen_until = world->now + length;
    agent->time_frozen += length;
}

bool world_runs_ranks(const World *world, const Agent *agent) {
    return agent->attempt && !agent->ranks_succeeded &&
           (agent->woke_ranks || world->now - GUARDIANS_LAG < agent->deadline);
}

static void empty_tree(Agent *agent) {
    if (agent->attempt && !agent->ranks_ended)
        agent->attempt->broken = true;
    agent->attempt = NULL;
}

/* Half of the time the ranks take all the time that they are given. */
static void stop_ranks(World *world, Agent *agent, Nanos limit) {
    require(world, agent->attempt, "only a tree that exists is stopped");
    Nanos delay = world_random(world, 2) ? limit : world_random(world, limit / 8);
    delay = MAX(delay, agent->saves_until - world->now);
    world_schedule(world, agent, delay, (Happening){.kind = HAPPENS_TREE_EMPTY, .attempt = agent->attempt});
}

static void stop_ranks_gently(World *world, Agent *agent, Nanos limit) {
    agent->woke_ranks |= world->now >= agent->deadline;
    if (world->has_saves && agent->saves_until <= world->now && world_random(world, 2))
        agent->saves_until = world->now + world_random(world, SIM_SAVE);
    stop_ranks(world, agent, limit);
}

static void kill_ranks(World *world, Agent *agent) {
    world->saves_cut_short += agent->saves_until > world->now;
    agent->saves_until = 0;
    agent->woke_ranks = false;
    stop_ranks(world, agent, 0);
}

void world_end_agent(World *world, Agent *agent, Departure departure) {
    agent->alive = false;
    agent->saves_until = 0;
    if (agent->attempt) /* its guardian ends the tree */
        stop_ranks(world, agent, MIN(agent->config.grace, MAX(agent->deadline - world->now, 0)));
    network_close(world, agent->wire, AT_MEMBER, departure);
    network_close_members(world, agent, departure);
}

static void begin_leading(World *world, Agent *agent) {
    agent->wire = PEER_LOCAL;
    if (!agent->leader) {
        int64_t instance = agent - world->agents + 1;
        world->turning_points++;
        agent->reigns++;
        agent->leader = leader_new(&agent->config, moment_of(world, agent).now);
        if (agent->config.node_rank < 0)
            leader_take_seat(agent->leader, instance, instance << 32 | agent->reigns, agent->has_endpoint,
                             member_restart_policy(agent->member));
    }
    world_schedule(world, agent, 0, (Happening){.kind = HAPPENS_TO_MEMBER, .event.type = EVENT_LEADS});
}

static void resign(World *world, Agent *agent, const Seat *successor) {
    leader_free(agent->leader);
    agent->leader = NULL;
    agent->has_resigned = true;
    network_close_members(world, agent, DEPARTURE_GAVE_UP);
    world_schedule(
        world, agent, 0,
        (Happening){.kind = HAPPENS_TO_MEMBER, .event = {EVENT_RESIGNED, .resigned = seat_copy(successor)}});
}

static void start_ranks(World *world, Agent *agent, const StartOrder *start) {
    agent->attempt = check_start(world, agent, start);
    agent->attempt->nodes_running++;
    agent->ranks_ended = agent->ranks_succeeded = agent->woke_ranks = false;
    if (agent->leader)
        world->leader = agent;
    if (world->keeps)
        keep_start_ranks(world, agent, start);
    if (agent->flaw)
        world_schedule(world, agent, world_random(world, SECOND),
                       (Happening){.kind = HAPPENS_FLAW, .attempt = agent->attempt});
    world_schedule(world, agent, world->work + world_random(world, SECOND),
                   (Happening){.kind = HAPPENS_WORK_DONE, .attempt = agent->attempt});
}

static void capture(World *world, Agent *agent, int id) {
    JobEvent answer = {EVENT_CAPTURED, .captured = {.id = id, .snapshot = MODEL_NEW(Snapshot)}};
    world_schedule(world, agent, world_random(world, TICK),
                   (Happening){.kind = HAPPENS_TO_MEMBER, .event = answer});
}

static void act_for_member(World *world, Agent *agent, const JobAction *action) {
    switch (action->type) {
    case ACTION_SEND:
        network_send(world, agent, agent->wire, AT_LEADER, action->send.message);
        break;
    case ACTION_DROP:
    case ACTION_DIAL:
        network_close(world, agent->wire, AT_MEMBER, DEPARTURE_GAVE_UP);
        agent->dialing = action->type == ACTION_DIAL && !action->dial.stands;
        if (agent->dialing) {
            require(world, !agent->leader, "a node that leads calls no other leader");
            agent->calls = action->dial.seat.port;
        } else if (action->type == ACTION_DIAL && !agent->has_resigned) {
            begin_leading(world, agent);
        }
        break;
    case ACTION_CALL:
        network_call(world, agent, &action->call);
        break;
    case ACTION_START:
        start_ranks(world, agent, action->start);
        break;
    case ACTION_CAPTURE:
        capture(world, agent, action->capture.id);
        break;
    case ACTION_KILL:
        stop_ranks_gently(world, agent, agent->config.grace);
        break;
    case ACTION_KILL_NOW:
        kill_ranks(world, agent);
        break;
    case ACTION_ASK_TO_STOP:
    case ACTION_LINGER:
        stop_ranks_gently(world, agent, agent->config.shutdown_timeout);
        break;
    case ACTION_KEEP:
        keep_obey(world, agent, action->keep);
        break;
    case ACTION_WRITE_REPORT:
        MODEL_REPLACE(agent->report, model_ref(action->write_report));
        break;
    case ACTION_EXIT:
        require(world, !agent->attempt, "no process is left behind");
        agent->exit_code = action->exit;
        world_end_agent(world, agent, DEPARTURE_FAREWELL);
        break;
    default:
        break;
    }
}

static void trace(const World *world, const Agent *agent, const char *machine, const JobEvent *event,
                  const JobActions *actions) {
    if (!world->verbose)
        return;
    AUTO_FREE char *prefix =
        xformat("%7.3f %s %td", nanos_to_seconds(world->now), machine, agent - world->agents);
    AUTO_BUFFER Buffer lines = {0};
    trace_step(&lines, prefix, event, actions);
    printf("%s", buffer_text(&lines));
}

void world_tell_member(World *world, Agent *agent, JobEvent event) {
    AUTO(JobActions_release) JobActions actions = {0};
    agent->has_resigned &= event.type != EVENT_RESIGNED;
    Moment at = moment_of(world, agent);
    member_step(agent->member, at, &event, &actions);
    Nanos deadline = member_deadline(agent->member);
    agent->deadline = deadline == NEVER ? NEVER : deadline - at.now - at.left_out + world->now;
    trace(world, agent, "member", &event, &actions);
    JobEvent_release(&event);
    FOR_EACH (action, actions)
        act_for_member(world, agent, &action);
    check_alone(world, agent);
}

static void act_for_leader(World *world, Agent *agent, const JobAction *action, const JobActions *step) {
    if (!agent->alive) /* it was killed in the middle of its step */
        return;
    if (action->type == ACTION_SEND) {
        MessageType type = action->send.message->type;
        world->turning_points += type == MESSAGE_START || type == MESSAGE_PLEDGE;
        if (type == MESSAGE_START && world->ambush) {
            world->ambush(world, agent);
            world->ambush = NULL;
        }
        FOR_EACH (peer, action->send.peers) {
            if (type == MESSAGE_REFUSE)
                check_refusal(world, world->wires[peer].member, agent, step);
            network_send(world, agent, peer, AT_MEMBER, action->send.message);
        }
        if (type == MESSAGE_START && action->send.message->start.enrolment.charter)
            agent->serial = action->send.message->start.enrolment.charter->serial;
        if (type == MESSAGE_START && world->starts_before_death == 1)
            world_end_agent(world, agent, DEPARTURE_DIED);
        world->starts_before_death -= type == MESSAGE_START && world->starts_before_death > 0;
        if (type == MESSAGE_PLEDGE && world->ambush_at_pledge) {
            world_schedule(world, agent, 0,
                           (Happening){.kind = HAPPENS_CALL, .call = world->ambush_at_pledge});
            world->ambush_at_pledge = NULL;
        }
    } else if (action->type == ACTION_DROP) {
        network_close(world, action->drop, AT_LEADER, DEPARTURE_GAVE_UP);
    } else if (action->type == ACTION_CALL) {
        network_call(world, agent, &action->call);
    } else if (action->type == ACTION_RESIGN) {
        resign(world, agent, &action->resign);
    } else if (action->type == ACTION_DECIDE) {
        JobEvent verdict = {EVENT_VERDICT, .verdict = {action->decide->id, hearing_decide(action->decide)}};
        world_schedule(world, agent, world_random(world, world->longest_verdict),
                       (Happening){.kind = HAPPENS_TO_LEADER, .reign = agent->reigns, .event = verdict});
    }
}

static void tell_leader(World *world, Agent *agent, JobEvent event) {
    if (!agent->leader) {
        JobEvent_release(&event);
        return;
    }
    AUTO(JobActions_release) JobActions actions = {0};
    Nanos now = moment_of(world, agent).now;
    leader_step(agent->leader, moment_of(world, agent), &event, &actions);
    trace(world, agent, "leader", &event, &actions);
    JobEvent_release(&event);
    FOR_EACH (action, actions)
        act_for_leader(world, agent, &action, &actions);
    Nanos due = agent->leader ? leader_next_due(agent->leader) : NEVER;
    if (due != NEVER && due != agent->leader_due)
        world_schedule(world, agent, MAX(due - now, 0), (Happening){.kind = HAPPENS_LEADER_DUE});
    agent->leader_due = due;
}

Agent *world_start_agent(World *world, int node_rank, bool leads) {
    require(world, world->agent_count < MAX_AGENTS, "the simulation has room for every agent");
    Agent *agent = &world->agents[world->agent_count++];
    *agent = (Agent){.config = world->config, .alive = true, .dialing = !leads, .exit_code = -1};
    agent->config.node_rank = node_rank;
    agent->config.grace = world_random(world, 3) ? SECOND : SECOND + world_random(world, SIM_GRACE - SECOND);
    agent->config.node_timeout = SIM_NODE_TIMEOUT / (1 + world_random(world, 2));
    agent->config.shutdown_timeout = world_random(world, 2 * SIM_GRACE);
    agent->is_listed = agent->config.has_other_endpoints && world_random(world, 3);
    agent->config.no_restart_on[EXIT_SUPERVISOR] = !leads && world_random(world, 2);
    agent->member = member_new(&agent->config, world->agent_count, moment_of(world, agent).now);
    if (leads) {
        if (!world->leader || !world->leader->alive)
            world->leader = agent;
        world->endpoint = agent;
        agent->has_endpoint = true;
        begin_leading(world, agent);
    }
    world_schedule(world, agent, world_random(world, TICK), (Happening){.kind = HAPPENS_TICK});
    return agent;
}

static void tick(World *world, Agent *agent) {
    if (agent->leader)
        tell_leader(world, agent, (JobEvent){.type = EVENT_TICK});
    if (agent->dialing)
        network_dial(world, agent);
    else if (!agent->leader) /* as the agent does, which cannot tell whether the member is content */
        network_tell_of_no_answer(world, agent, false);
    world_tell_member(world, agent, (JobEvent){.type = EVENT_TICK});
    world_schedule(world, agent, TICK, (Happening){.kind = HAPPENS_TICK});
}

/* With `signal` 0 it exits with an error. */
void world_end_rank(World *world, Agent *agent, int signal) {
    if (!agent->attempt || agent->ranks_ended)
        return;
    agent->ranks_ended = agent->attempt->broken = true;
    world_tell_member(world, agent,
                      (JobEvent){EVENT_RANK_ENDED, .rank_ended = {.badly = true, .signal = signal}});
}

static void show_flaw(World *world, Agent *agent) {
    if (agent->flaw == FLAW_CRASHES) {
        world_end_rank(world, agent, 0);
    } else if (agent->flaw == FLAW_DIES) {
        agent->attempt->broken = true;
        world_end_agent(world, agent, DEPARTURE_DIED);
    } else {
        agent->attempt->broken = true;
        world_tell_member(world, agent,
                          (JobEvent){EVENT_START_FAILED, .start_failed = {EXIT_NOT_FOUND, text_new("no")}});
    }
}

/* Ranks that have lost a peer either fail or wait for ever. */
static void finish_work(World *world, Agent *agent) {
    Attempt *attempt = agent->attempt;
    if (attempt->broken || attempt->nodes_running < attempt->node_count) {
        if (world_random(world, 2))
            world_end_rank(world, agent, 0);
    } else {
        agent->ranks_ended = agent->ranks_succeeded = true;
        attempt->nodes_succeeded++;
        world_tell_member(world, agent, (JobEvent){.type = EVENT_RANK_ENDED});
    }
}

static void deliver(World *world, Happening *happening) {
    if (happening->reign && happening->reign != happening->agent->reigns)
        return;
    int end = happening->kind == HAPPENS_TO_LEADER ? AT_LEADER : AT_MEMBER;
    if (happening->wire) {
        bool *open = &world->wires[happening->wire].open[end];
        if (!*open)
            return;
        *open = happening->event.type != EVENT_LINK_CLOSED;
    }
    if (end == AT_MEMBER && happening->wire && world->wires[happening->wire].is_envoys) {
        if (happening->event.type != EVENT_MESSAGE)
            return;
        happening->event.received.peer = PEER_ENVOY;
        end = AT_LEADER;
        if (happening->event.received.message->type == MESSAGE_REDIRECT) {
            JobEvent copy = happening->event;
            (void)model_ref(copy.received.message);
            world_tell_member(world, happening->agent, copy);
        }
    }
    JobEvent event = happening->event;
    happening->event = (JobEvent){0};
    (end == AT_LEADER ? tell_leader : world_tell_member)(world, happening->agent, event);
}

static void happen(World *world, Happening *happening) {
    Agent *agent = happening->agent;
    if (happening->attempt && happening->attempt != agent->attempt)
        return;
    if (!agent->alive) {
        if (happening->kind == HAPPENS_TREE_EMPTY)
            empty_tree(agent);
    } else if (happening->kind == HAPPENS_TICK) {
        tick(world, agent);
    } else if (happening->kind == HAPPENS_LEADER_DUE) {
        tell_leader(world, agent, (JobEvent){.type = EVENT_TICK});
    } else if (happening->kind == HAPPENS_WORK_DONE) {
        finish_work(world, agent);
    } else if (happening->kind == HAPPENS_CALL) {
        happening->call(world, agent);
    } else if (happening->kind == HAPPENS_FLAW) {
        show_flaw(world, agent);
    } else if (happening->kind == HAPPENS_TREE_EMPTY) {
        if (agent->saves_until > world->now)
            return;
        Stopped *stopped = MODEL_NEW(Stopped);
        stopped->ranks = 1;
        empty_tree(agent);
        world_tell_member(world, agent, (JobEvent){EVENT_STOPPED, .stopped = stopped});
    } else {
        deliver(world, happening);
    }
}

void world_run(World *world, Nanos until) {
    while (world->queue_count > 0 && world->queue[world->queue_count - 1].at <= until) {
        Happening happening = world->queue[--world->queue_count];
        world->now = happening.at;
        if (happening.agent->frozen_until > world->now) {
            happening.at = happening.agent->frozen_until;
            enqueue(world, happening);
            continue;
        }
        happen(world, &happening);
        JobEvent_release(&happening.event);
    }
    world->now = until;
}

void world_release(World *world) {
    for (int i = 0; i < world->agent_count; i++) {
        member_free(world->agents[i].member);
        leader_free(world->agents[i].leader);
        model_unref(world->agents[i].report);
        shelf_release(&world->agents[i].keep.shelf);
    }
    for (size_t i = 0; i < world->queue_count; i++)
        JobEvent_release(&world->queue[i].event);
    free(world->queue);
    free(world->wires);
}
