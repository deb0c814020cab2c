/* The simulation's links, and the calls that make them. */
#include "base/alloc.h"
#include "model/codec.h"
#include "world.h"

static Nanos healed_at(const World *world, const Agent *from, const Agent *to) {
    return MAX(MAX(from->cut_until, to->cut_until), from->routes[to - world->agents].cut_until);
}

static void transmit(World *world, int number, int end, JobEvent event) {
    Wire *wire = &world->wires[number];
    Agent *to = end == AT_LEADER ? wire->leader : wire->member;
    const Agent *from = end == AT_LEADER ? wire->member : wire->leader;
    Nanos healed = healed_at(world, from, to);
    if (healed == NEVER || wire->is_severed) {
        JobEvent_release(&event);
        return;
    }
    /* After a break, each connection waits for its own next retransmission. */
    Nanos leaves = healed > world->now ? healed + world_random(world, SECOND) : world->now;
    Nanos arrival = leaves + world_random(world, world->longest_delay);
    const Lane *route = &from->routes[to - world->agents];
    wire->arrival[end] =
        MAX(wire->arrival[end] + (world->now < route->slow_until ? route->spacing : 0), arrival);
    HappeningKind kind = end == AT_LEADER ? HAPPENS_TO_LEADER : HAPPENS_TO_MEMBER;
    world_schedule(world, to, wire->arrival[end] - world->now,
                   (Happening){.kind = kind, .wire = number, .event = event});
}

static void send_close(World *world, int number, int end, Departure departure) {
    transmit(
        world, number, end,
        (JobEvent){EVENT_LINK_CLOSED, .link_closed = {number, text_new("its connection closed"), departure}});
}

void network_close(World *world, int number, int end, Departure departure) {
    if (number == 0 || !world->wires[number].open[end])
        return;
    world->wires[number].open[end] = false;
    send_close(world, number, !end, departure);
}

void network_close_members(World *world, const Agent *leader, Departure departure) {
    for (size_t i = 1; i < world->wire_count; i++)
        if (world->wires[i].leader == leader)
            network_close(world, (int)i, AT_LEADER, departure);
}

void world_reset_wire(World *world, int number) {
    send_close(world, number, AT_LEADER, DEPARTURE_UNKNOWN);
    send_close(world, number, AT_MEMBER, DEPARTURE_UNKNOWN);
}

/* A firewall can only reset a link, but a proxy closes it in good order. */
void network_sever(World *world, int number, int end) {
    Wire *wire = &world->wires[number];
    send_close(world, number, end, wire->member->is_behind_proxy ? DEPARTURE_DIED : DEPARTURE_UNKNOWN);
    wire->is_severed = true;
}

static Message *through_codec(const World *world, const Message *message) {
    AUTO_BUFFER Buffer bytes = {0};
    model_encode(&bytes, message, LAYOUT_WIRE);
    Message *decoded = MODEL_DECODE(Message, bytes.data, bytes.length, NULL);
    require(world, value_equal(&Message_link, &decoded, &message), "a message arrives as it was sent");
    return decoded;
}

void network_send(World *world, Agent *from, int number, int end, Message *message) {
    JobEvent event = {EVENT_MESSAGE, .received.peer = number};
    if (number != PEER_LOCAL && world->wires[number].open[!end]) {
        world->wires[number].is_led |= end == AT_MEMBER && message->type != MESSAGE_REDIRECT;
        event.received.message = world->encodes ? through_codec(world, message) : model_ref(message);
        transmit(world, number, end, event);
    } else if (number == PEER_LOCAL && from->leader) {
        event.received.message = model_ref(message);
        HappeningKind kind = end == AT_LEADER ? HAPPENS_TO_LEADER : HAPPENS_TO_MEMBER;
        world_schedule(
            world, from, 0,
            (Happening){.kind = kind, .event = event, .reign = end == AT_LEADER ? from->reigns : 0});
    }
}

/* Each agent's port is its number, from 1. */
static Agent *agent_at(World *world, int port) {
    return port ? &world->agents[port - 1] : world->endpoint;
}

static bool can_meet(const World *world, const Agent *caller, const Agent *called) {
    return called && MAX(healed_at(world, caller, called), healed_at(world, called, caller)) <= world->now;
}

static bool answers(const World *world, const Agent *caller, const Agent *called) {
    return can_meet(world, caller, called) && called->alive && called->frozen_until <= world->now;
}

static int add_wire(World *world, Agent *caller, Agent *called) {
    world->wire_count = MAX(world->wire_count, 1U);
    world->wires = xgrow(world->wires, &world->wire_capacity, world->wire_count + 1, sizeof(Wire));
    world->wires[world->wire_count] =
        (Wire){.member = caller, .leader = called, .reign = called->reigns, .open = {true, true}};
    return (int)world->wire_count++;
}

static void send_on(World *world, int number) {
    Agent *doorman = world->wires[number].leader;
    bool is_led =
        doorman->wire && world->wires[doorman->wire].open[AT_MEMBER] && world->wires[doorman->wire].is_led;
    Seat seat = {.port = !doorman->leader        ? doorman->calls
                         : doorman->has_endpoint ? 0
                                                 : (int)(doorman - world->agents) + 1};
    AUTO_MODEL Message *referral =
        message_new(member_refer(doorman->member, is_led || doorman->leader ? &seat : NULL));
    network_send(world, doorman, number, AT_MEMBER, referral);
    network_close(world, number, AT_LEADER, DEPARTURE_GAVE_UP);
}

void network_tell_of_no_answer(World *world, Agent *agent, bool nobody_listens) {
    LinkProblemEvent problem = {.text = text_new("no answer"), .nobody_listens = nobody_listens};
    world_tell_member(world, agent, (JobEvent){EVENT_LINK_PROBLEM, .link_problem = problem});
}

void network_dial(World *world, Agent *agent) {
    Agent *called = agent_at(world, agent->calls);
    if (!answers(world, agent, called)) {
        bool is_refused = can_meet(world, agent, called) ? !called->alive : world->firewall_refuses;
        network_tell_of_no_answer(world, agent, is_refused);
        return;
    }
    agent->wire = add_wire(world, agent, called);
    agent->dialing = false;
    if (!called->leader)
        send_on(world, agent->wire);
    LinkUpEvent link = {.own_seat.port = (int)(agent - world->agents) + 1,
                        .calls_from = agent->is_behind_proxy};
    world_tell_member(world, agent, (JobEvent){EVENT_LINK_UP, .link_up = link});
}

static void send_envoy(World *world, Agent *caller, Agent *called, Message *message) {
    if (!answers(world, caller, called))
        return;
    int number = add_wire(world, caller, called);
    world->wires[number].is_envoys = true;
    if (called->leader && message->type == MESSAGE_CLAIM)
        network_send(world, caller, number, AT_LEADER, message);
    else
        send_on(world, number);
}

void network_call(World *world, Agent *caller, const CallAction *call) {
    FOR_EACH (seat, call->seats)
        send_envoy(world, caller, agent_at(world, seat.port), call->claim);
    for (int i = 0; call->claim->type == MESSAGE_SEEK && i < world->agent_count; i++)
        if (world->agents[i].is_listed)
            send_envoy(world, caller, &world->agents[i], call->claim);
}
