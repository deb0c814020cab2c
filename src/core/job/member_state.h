/* Shared by the member's files alone. */
#pragma once

#include "core/job/record.h"

typedef struct Member Member;

typedef enum {
    TREE_EMPTY,
    TREE_RUNNING,
    TREE_LEAVING, /* it has the shutdown timeout to end by itself */
    TREE_KILLED,  /* it has the grace at most */
} TreeState;

/* Its times include those for which the node was suspended. */
typedef struct {
    Charter *charter; /* NULL before any */
    int voter;
    MaybeInteger pledged_to;
    int gone;
    Departure departure; /* of the charter's leader */
    Numbers gone_heirs;
    int64_t backed; /* the reign that it last heard from */
    Nanos backed_at;
    Nanos others_at; /* when it last heard from any other */
    int64_t round;   /* to echo over this link */
} Vote;

typedef struct {
    Seat seat;   /* that it calls, or has reached */
    bool stands; /* that is its own */
    int turn;
    Nanos until;
    Seat rumour;
    Nanos next_seek;
    bool has_endpoint; /* its port is this node's */
} Search;

struct Member {
    const JobConfig *config;
    int64_t instance;
    Nanos now;
    JobActions *actions; /* for the length of a step */
    bool exited;
    Record record; /* as the leader last told it, for when this node must write a report alone */

    bool has_stashes; /* as its last KeepStatus said, which a leader may not have heard */

    bool linked;
    bool leads;
    bool welcomed;                 /* over this link */
    bool is_spare;                 /* the last attempt runs without this node */
    SpareMessage standby;          /* the leader's word of that */
    int links;                     /* so far */
    RestartPolicy *restart_policy; /* these three are the leader's */
    Nanos node_timeout;
    Nanos pulse_gap;
    Nanos next_pulse;
    Nanos calm_gap;   /* the leader's too */
    Nanos calm_until; /* no pulse is owed before then, unless there is something pressing to tell */
    Roll *told_roll;  /* with the last pulse, or NULL */
    Nanos lease_from; /* when we sent the last message that the leader is known to have heard */
    Nanos unlinked_since;
    Nanos next_waiting_note;
    bool held;           /* the console held workers up since the last pulse */
    int64_t memory_used; /* at the last pulse */
    Nanos longest_reach; /* these two are the most that any leader has told, for the next leader */
    Nanos leaders_grace;
    bool found_job_under_way;    /* so ranks may be running, even if this node never had a place */
    MemoryGauge *leaders_memory; /* as it last told it, or NULL */

    bool leader_was_silent;   /* when it was lost */
    bool holding;             /* a link is up that carries holds alone */
    bool leader_has_gone;     /* for certain */
    LostNode *undecided_loss; /* the lost leader, while this node waits to hear whether the job succeeded */

    Nanos real_now;       /* with the time for which this node was suspended */
    Nanos woke_at;        /* from the last such time */
    Nanos licensed_until; /* on that clock; no other attempt starts until the grace has passed since then */
    bool was_cut_short;   /* for that reason, in this attempt */
    JobActions withheld;  /* ways to stop that would wake ranks whose licence has lapsed */
    int64_t leaders_instance;
    bool is_direct;
    Vote vote;
    Search search;

    TreeState tree;
    bool is_unproven;       /* to the leader, which then sends only a guarded report */
    Snapshot *own_snapshot; /* in that case, this node's part of the latest; otherwise NULL */

    StartOrder *start; /* the leader's order for the last attempt here, or NULL */
    bool is_decided;   /* how that attempt ends; these two are all zeroes until then */
    StopWay way;
    Sequel sequel;
    bool unshown;  /* the record's last incident ended that attempt, and has yet to be shown */
    bool orphaned; /* the leader was lost before it had ordered a stop */
    int attempt;
    int running_ranks;
    bool failed;
    RankEndedEvent failure;
    Nanos report_failure_at;

    int signal; /* that told heeler to stop, or 0 */
    Nanos leave_at;
    Nanos takes_leave_until; /* of an heir; 0 until that begins */
    bool has_told_of_leave;
    int warning; /* the signal that announced the time limit in this attempt, or 0 */
    Nanos warned_at;
};

/* Each file calls only those above it. */

/* member_exit.c */
void member_act(Member *member, JobAction action);
void member_tell(Member *member, Message message);
void member_begin_waiting(Member *member);
void member_write_report(Member *member, JobOutcome outcome, int code);
void member_exit(Member *member, int code);

/* Completes and shows an incident whose end the leader will not tell, if there is one. */
void member_show_alone(Member *member, bool restart);

/* Ends with a report of its own. A signal that told it to stop outranks the arguments. */
void member_exit_alone(Member *member, JobOutcome outcome, int code);

/* member_licence.c */
void licence_advance(Member *member, Moment at);
void licence_take(Member *member, const Licence *licence);
Nanos licence_deadline(const Member *member);
bool licence_has_lapsed(const Member *member);
void vote_enrol(Member *member, const Enrolment *enrolment, bool is_order);
void vote_pledge(Member *member, const PledgeMessage *request);
void vote_note_departure(Member *member, Departure departure);
bool vote_delays_leaving(Member *member);    /* once it would exit on a signal */
Ballot *vote_describe(const Member *member); /* NULL before any charter */

/* member_search.c */
void search_begin(Member *member);
void search_turn_to(Member *member, const Seat *seat);
void search_linger(Member *member); /* since a leader answers at this seat */
void search_end_turn(Member *member);
void search_dial(Member *member);
void search_tick(Member *member);
void search_hear_rumour(Member *member, const Seat *seat);
bool search_has_choice(const Member *member);
void search_release(Search *search);

/* member_tree.c */
void tree_obey_start(Member *member, StartOrder *start);
void tree_obey_stop(Member *member, StopWay way, Sequel sequel);
void tree_obey_signal(Member *member, int signal, bool at_once);
void tree_heed_warning(Member *member, int signal);
void tree_kill(Member *member);
void tree_kill_now(Member *member);
void tree_note_rank_ended(Member *member, const RankEndedEvent *ended);
void tree_note_stopped(Member *member, Stopped *stopped);
void tree_report_failure(Member *member);
void tree_heed_licence(Member *member);

/* member_alone.c */
void alone_begin(Member *member, const char *reason, bool was_silent);
void alone_vanish(Member *member);

/* For when the leader has been lost, and the tree is empty. */
void alone_go_on(Member *member);

/* Whether it has lost the leader, and cannot rejoin or exit yet. The four that follow are for that time. */
bool alone_is_holding_back(const Member *member);
void alone_link_changed(Member *member, bool is_up);
void alone_hear(Member *member, const HoldingMessage *answer);
void alone_bear_problem(Member *member, bool nobody_listens, bool is_hopeless);
void alone_tick(Member *member);

/* member_link.c */
void uplink_say_hello(Member *member, const LinkUpEvent *link); /* NULL for a leader in this process */
void uplink_take_start(Member *member, const StartMessage *start);
void uplink_turn_to(Member *member, const Seat *seat, const char *reason);
void uplink_take_welcome(Member *member, const WelcomeMessage *welcome);
void uplink_take_ack(Member *member, const AckMessage *ack);
void uplink_stand_by(Member *member, const SpareMessage *order);
void uplink_meet_other_job(Member *member, const Referral *referral);
void uplink_take_refusal(Member *member, const RefuseMessage *refusal);
void uplink_tick(Member *member, const Sample *sample);
void uplink_bear_problem(Member *member, const LinkProblemEvent *problem);
