/* Leaders of one job that find each other, so that all but one resign. Resigning decides nothing about
 * safety: it only brings the nodes, and with them the votes, to one place. But a leader that knows nothing of
 * the job learns here that it needs votes at all. */
#include "core/job/leader_state.h"

#define CALL_GAP (400 * MILLISECOND)
#define SEEK_GAP (1 * SECOND)
/* Within this, a leader that has taken over calls the endpoint more than once, and the others answer. */
#define TIME_TO_BE_CALLED (2 * SECOND)

static Message describe_claim(const Leader *leader) {
    const JobConfig *config = leader->config;
    const Mandate *mandate = &leader->mandate;
    LeadClaim claim = {.run_id = text_new(config->run_id),
                       .min_nodes = config->min_nodes,
                       .max_nodes = config->max_nodes,
                       .claimant = {.instance = mandate->quorum.instance, .seat = seat_copy(&mandate->seat)},
                       .charter = model_ref(mandate->quorum.charter),
                       .has_mandate = mandate->quorum.charter && mandate_is_held(leader)};
    return (Message){MESSAGE_CLAIM, .claim = claim};
}

static bool is_in_office(const LeadClaim *claim) {
    return claim->has_mandate && OR_EMPTY(claim->charter)->leader.instance == claim->claimant.instance;
}

static int place_of(const LeadClaim *claim) {
    const Heir *claimant = &claim->claimant;
    return claim->charter
               ? charter_place(claim->charter, claimant->instance, seat_is_endpoint(&claimant->seat))
               : PLACE_NONE;
}

static bool outranks(const LeadClaim *a, const LeadClaim *b) {
    if (is_in_office(a) != is_in_office(b))
        return is_in_office(a);
    if (OR_EMPTY(a->charter)->serial != OR_EMPTY(b->charter)->serial)
        return OR_EMPTY(a->charter)->serial > OR_EMPTY(b->charter)->serial;
    if (a->has_mandate != b->has_mandate)
        return a->has_mandate;
    return place_of(a) != place_of(b) ? place_of(a) < place_of(b)
                                      : a->claimant.instance < b->claimant.instance;
}

static void resign(Leader *leader, const Seat *successor) {
    leader->phase = PHASE_ENDED;
    actions_add(leader->actions, (JobAction){ACTION_RESIGN, .resign = seat_copy(successor)});
}

void rivals_hear_claim(Leader *leader, int peer, bool is_unproven, const LeadClaim *claim) {
    bool is_rival = leader->mandate.has_seat && !is_unproven &&
                    job_is_named(leader->config, claim->run_id, claim->min_nodes, claim->max_nodes) &&
                    claim->claimant.instance != leader->mandate.quorum.instance &&
                    (claim->charter || !mandate_takes_leave(leader));
    if (is_rival)
        mandate_learn_charter(leader, claim->charter);
    if (is_rival && peer != PEER_ENVOY)
        actions_send(leader->actions, peer, describe_claim(leader));
    if (peer != PEER_ENVOY)
        actions_drop(leader->actions, peer);
    AUTO(Message_release) Message own = describe_claim(leader);
    if (is_rival && outranks(claim, &own.claim))
        resign(leader, &claim->claimant.seat);
}

static void add_seat(SeatList *seats, const Seat *seat, const Seat *own) {
    FOR_EACH (other, *seats)
        if (value_equal(&Seat_type, &other, seat))
            return;
    if (!value_equal(&Seat_type, seat, own))
        LIST_ADD(*seats, seat_copy(seat));
}

static void ask_other_endpoints(Leader *leader) {
    if (!leader->config->has_other_endpoints || leader->now < leader->mandate.next_seek)
        return;
    leader->mandate.next_seek = leader->now + SEEK_GAP;
    actions_add(leader->actions,
                (JobAction){ACTION_CALL, .call.claim = message_new((Message){.type = MESSAGE_SEEK})});
}

void rivals_call(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    const Charter *charter = mandate->quorum.charter;
    if (!mandate->has_seat || leader->now < mandate->next_call || mandate_takes_leave(leader))
        return;
    mandate->next_call = leader->now + CALL_GAP;
    /* A node that comes back to the endpoint knows nothing of the job, and would begin a second. */
    SeatList seats = {0};
    add_seat(&seats, &(Seat){0}, &mandate->seat);
    if (!mandate->quorum.is_author || !mandate_is_held(leader)) {
        ask_other_endpoints(leader);
        if (!seat_is_endpoint(&mandate->rumour))
            add_seat(&seats, &mandate->rumour, &mandate->seat);
        if (charter)
            add_seat(&seats, &charter->leader.seat, &mandate->seat);
        for (size_t i = 0; charter && i < MIN(charter->heirs.count, (size_t)MAX_HEIRS); i++)
            if (charter->heirs.items[i].instance != mandate->quorum.instance)
                add_seat(&seats, &charter->heirs.items[i].seat, &mandate->seat);
    }
    if (seats.count > 0)
        actions_add(leader->actions,
                    (JobAction){ACTION_CALL, .call = {seats, message_new(describe_claim(leader))}});
}

void rivals_hear_rumour(Leader *leader, const Seat *seat) {
    value_assign(&Seat_type, &leader->mandate.rumour, seat);
    leader->mandate.rumour_until = leader->now + TIME_TO_BE_CALLED;
}

/* The seat may be this very leader's, under another name. It is the charter that holds a start back. */
void rivals_hear_referral(Leader *leader, const Referral *referral) {
    if (!job_is_named(leader->config, referral->run_id, referral->min_nodes, referral->max_nodes))
        return;
    if (referral->leader && !seat_is_endpoint(referral->leader))
        value_assign(&Seat_type, &leader->mandate.rumour, referral->leader);
    leader->longest_reach = MAX(leader->longest_reach, MIN(referral->reach, 3 * DURATION_MAX));
    mandate_learn_charter(leader, referral->charter);
}

/* One that has come to the endpoint knows too little to go by its votes alone. */
bool rivals_have_job(const Leader *leader) {
    const Mandate *mandate = &leader->mandate;
    return mandate->quorum.is_at_endpoint && !mandate->quorum.is_author &&
           leader->now < mandate->rumour_until;
}

Nanos rivals_awaited_until(const Leader *leader) {
    const Mandate *mandate = &leader->mandate;
    const Quorum *quorum = &mandate->quorum;
    if (!mandate->has_seat || !quorum->is_at_endpoint || quorum->is_author)
        return 0;
    /* Any job begins with a whole set of new nodes. But those that have waited may be replacements that could
     * not find it. A job with no restarts has no heirs, so it cannot have moved. */
    const JobConfig *config = leader->config;
    bool may_be_replacements =
        mandate->has_kept_nodes_waiting || (config->has_other_endpoints && !config->has_no_other_nodes);
    bool is_new = !quorum->charter && leader->roster.available >= config->max_nodes &&
                  (!may_be_replacements || config->max_restarts == 0);
    return is_new ? 0 : leader->gathering_since + TIME_TO_BE_CALLED;
}
