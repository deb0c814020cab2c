/* Shared by the leader's files alone. */
#pragma once

#include "core/job/keeping.h"
#include "core/job/pace.h"
#include "core/job/quorum.h"
#include "core/job/record.h"
#include "core/job/roster.h"
#include "core/job/straggler.h"
#include "core/job/tempo.h"
#include "core/job/vigil.h"

#define MAX_QUESTIONS 64

typedef struct Leader Leader;

typedef enum {
    PHASE_GATHERING, /* no attempt runs */
    PHASE_RUNNING,
    PHASE_STOPPING, /* waits for every node's tree to be empty */
    PHASE_ENDED,
} Phase;

/* Why a snapshot is being taken. One further down replaces one that is under way. */
typedef enum {
    LOOK_NONE,
    LOOK_STRAGGLER,
    LOOK_SLOWDOWN,
    LOOK_MEMORY,
    LOOK_NONFINITE,
    LOOK_PROOF,
    LOOK_REMNANT,
    LOOK_STALL,
    LOOK_QUESTION,
    LOOK_WATCHDOG,
    LOOK_HANG,
    LOOK_DEADLINE,
    LOOK_FALL,
    LOOK_CRASH,
    LOOK_NODE_LOST,
} Look;

/* It collects the nodes' parts, waits for the verdict on them, and holds that until it can be acted on. A
 * verdict that comes with another id is of an inquiry that was replaced or abandoned. */
typedef struct {
    Look look;
    int id;
    int owed;
    Nanos started;
    Nanos give_up_at;
    Hearing *hearing;  /* while it collects */
    bool is_complete;  /* no answer was owed when that ended */
    bool overdue;      /* a node's answer still showed an overdue section */
    Incident *verdict; /* once it has come */
} Inquiry;

typedef struct {
    int peer;
    int id;
} OpenQuestion;

/* It collects the nodes' recordings, and waits for the profile that is made of them. */
typedef struct {
    int id;
    bool is_open;
    bool is_asked_for; /* and otherwise it is for the notices */
    OpenQuestion question;
    int owed;
    Nanos give_up_at;
    Analysis *analysis; /* while it collects */
    char *problem;      /* the first that a node had */
} Survey;

/* What is known of the health of an attempt that makes progress. */
typedef struct {
    Tempo tempo;
    Stragglers stragglers;
    Profile *usual;                    /* of the attempt's early steps, or NULL */
    Nanos usual_until;                 /* when that ended */
    Profile *suspect;                  /* one with findings that a second must bear out, or NULL */
    Nanos next_profile;                /* for a slowdown that has not been explained */
    StragglerList counted;             /* found by their counters, and waiting for a profile */
    Snapshot *due[LOOK_NONFINITE + 1]; /* by look: the symptoms that have yet to be reported, or NULL */
    double memory_left_s;              /* as last reported, or 0 */
    bool was_nonfinite;
} Notices;

/* The user's commands that stand between two attempts. */
typedef struct {
    int restarts;    /* for which --before-restart has run */
    bool is_running; /* that one */
    bool is_ordered; /* the nodes' checks, since the last attempt ended */
    int owed;
} Checks;

/* How far the job has come by its own numbers, where it keeps no state with heeler. */
typedef struct {
    MaybeStepNumber reached; /* by all ranks, in the last attempt that made a step */
    Nanos step_time;
    bool is_numbered; /* this attempt */
} Mileage;

/* A lost node's processes may still be running until then. */
typedef struct {
    int64_t instance;
    Nanos until;
} Fence;

/* Its times include those for which the node was suspended, except those of calls and rumours. */
typedef struct {
    bool has_seat; /* false where nobody can take over */
    int64_t reign;
    Seat seat;
    Seat rumour;
    Nanos rumour_until; /* a leader is taken to be there */
    Nanos next_call;
    Nanos next_seek;

    Quorum quorum;
    Nanos now;
    Nanos round_began;
    Nanos until;        /* for which no other leader starts, less the time that ranks need to stop */
    Nanos others_until; /* ranks that another leader has licensed may run until then */
    Nanos learnt_at;    /* another's charter */
    Nanos last_gone_at; /* when `electors` last changed */
    int electors;
    int heir_peers[MAX_HEIRS];
    int heirs_know_of; /* that many voters that have gone */
    bool asks_for_pledges;
    bool has_posted_seat;
    bool has_kept_nodes_waiting;
    int64_t lapse_told_in; /* a round of echoes */
} Mandate;

/* What follows once the attempt has stopped. */
typedef struct {
    Sequel sequel;
    bool has_incident; /* the record's last one, which is shown then; a further attempt counts as a restart */
    bool owes_word;    /* to a node that lost its link after its ranks had succeeded */
    Nanos word_until;  /* 0 until the leader begins to wait for that node's call */
} Ending;

/* What the nodes have lately said of their saves. */
typedef struct {
    int node_rank; /* of the last to speak */
    Nanos heard_at;
    Nanos several_until;
    SaveNeed need; /* the highest that has not been passed on */
    Nanos next;
} SaveNotice;

/* The failure of a rank that another launcher started. */
typedef struct {
    Incident *verdict; /* NULL until it has come */
    Nanos at;
    bool is_sure;
    int exit_code; /* of the launcher, once that has failed too */
} Fall;

struct Leader {
    const JobConfig *config;
    RestartPolicy *restart_policy;
    Nanos now;
    JobActions *actions; /* for the length of a step */

    Phase phase;
    Roster roster;
    Record record;
    bool has_newcomers; /* who have not been sent the record */
    int attempt;        /* the last one started; -1 before any */
    int launched;       /* the same, as the nodes know it: another launcher's restarts do not reach them */
    Lineup lineup;
    int64_t world_size; /* the lineup's, unless another launcher starts the ranks */
    StoreEvent store;

    Nanos gathering_since;
    Nanos next_waiting_note;
    Nanos enough_since; /* NEVER while there are too few nodes to start, or none to add */
    Nanos not_before;   /* the back-off */
    Nanos due;
    int former_node_count; /* under a leader that was lost, as those who rejoin tell it */
    int accounted;         /* of those, how many are back */
    Nanos former_leaders_grace;
    Nanos longest_reach; /* of any node so far; each member is told, for the next leader */
    Fence *fences;
    size_t fence_count;
    size_t fence_capacity;
    Mandate mandate;

    bool needs_proof; /* of the home folder's secret, from every node */
    bool has_used_unproven;
    bool has_refused_unproven;

    Nanos attempt_began;
    bool has_ever_stepped;
    bool lost_a_tried_node; /* in this attempt */
    int failed_trials;
    Nanos no_growth_before;

    /* Counts of the attempt's nodes that are still connected. */
    int present;
    int unfinished;
    int unstopped;
    int leaving;
    int limited;
    int stop_signal; /* that the first leaving node got */
    int warning;     /* the signal that announced the time limit, or 0 */

    Pace pace;
    Vigil vigil;
    Nanos next_hold_note;
    SaveNotice save_notice;
    Notices notices;
    Survey survey;
    Checks checks;
    Mileage mileage;
    Inquiry inquiry;
    OpenQuestion questions[MAX_QUESTIONS];
    size_t question_count;
    LostNodeList lost_nodes;
    Incident *watchdog_verdict; /* from before the last watchdog acted, in any attempt; or NULL */
    Fall fall;
    Ending ending;
    Keeping keeping;
    uint64_t last_failure_place;
    MaybeCount last_failure_step; /* by the job's own numbers */
    int failures_without_headway; /* in a row */
    int repeats;                  /* of those, in a row at one place */
};

/* Each file calls only those above it. */

/* leader_speak.c */
void leader_send_to_attempt(Leader *leader, Message message);
void leader_send_to_all(Leader *leader, Message message);
void leader_send_stop(Leader *leader, StopWay way, bool with_report);
void leader_refuse(Leader *leader, int peer, RefuseMessage refusal);
void leader_answer(Leader *leader, const OpenQuestion *questions, size_t count, Answer *answer);
void leader_decline(Leader *leader, OpenQuestion question, const char *reason);
void leader_note(Leader *leader, const char *format, ...) PRINTF_LIKE(2, 3);
void leader_notify(Leader *leader, const Incident *incident);

/* Sends the report so far. `show` puts its last incident on each console. */
void leader_publish(Leader *leader, JobOutcome outcome, int exit_code, bool show);
void leader_report_only(Leader *leader, Incident *incident); /* one that is no failure of the job */

/* leader_mandate.c */
void mandate_check(Leader *leader);
void mandate_note_gone(Leader *leader);
void mandate_tell_heirs(Leader *leader);
bool mandate_takes_leave(const Leader *leader);
void mandate_let_own_node_go(Leader *leader);
void mandate_post_seat(Leader *leader);
bool mandate_is_held(const Leader *leader);
Licence mandate_license(const Leader *leader, Nanos asked, Nanos longest);
void mandate_send_ack(Leader *leader, const Node *node, Nanos sent); /* 0 where it answers no pulse */
Enrolment mandate_enrol(const Leader *leader, const Node *node);
void mandate_learn_charter(Leader *leader, Charter *charter);
bool mandate_is_outdated_by(const Leader *leader, const Ballot *ballot);
int mandate_take_ballot(Leader *leader, int64_t instance, bool is_unproven,
                        const Ballot *ballot); /* returns the voter, or 0 */
void mandate_admit(Leader *leader, Node *node, const HelloMessage *hello);
void mandate_follow_welcome(Leader *leader, const Node *node);
void mandate_hear_echo(Leader *leader, int voter, int64_t round);
void mandate_hear_pledge(Leader *leader, const Node *node, int serial);
void mandate_lose_node(Leader *leader, const Node *node, bool is_for_good);

/* What an attempt needs, in this order. */
bool mandate_has_quorum(const Leader *leader);
Nanos mandate_wait(const Leader *leader);   /* for another leader's ranks, under a charter; may be negative */
bool mandate_secure(Leader *leader);        /* ask again until it is so */
bool mandate_begin_attempt(Leader *leader); /* returns whether it has a new charter */

/* leader_rivals.c */
void rivals_hear_claim(Leader *leader, int peer, bool is_unproven, const LeadClaim *claim);
void rivals_call(Leader *leader);
void rivals_hear_rumour(Leader *leader, const Seat *seat); /* a leader's own word */
void rivals_hear_referral(Leader *leader, const Referral *referral);
bool rivals_have_job(const Leader *leader);
Nanos rivals_awaited_until(const Leader *leader);

/* leader_keep_census.c */
void keep_forget_suppliers(Leader *leader);

/* leader_fence.c */
void fence_raise(Leader *leader, int64_t instance, Nanos time);
void fence_lift(Leader *leader, int64_t instance);
void fence_hear_hold(Leader *leader, int peer, bool is_unproven, const HoldMessage *hold);
Nanos fence_end(const Leader *leader);

/* leader_faults.c */
void faults_take_from_nodes(Leader *leader);
bool faults_begin_job(Leader *leader); /* false if one can never strike, as it has said */
void faults_hear_fired(Leader *leader, const Fired *fired);
void faults_note_unfired(Leader *leader);

/* leader_watchdog.c */
void watchdog_keep_verdict(Leader *leader, Incident *incident);

/* The kept verdict if a watchdog has caused this crash, and otherwise `crash`. Borrowed. */
Incident *watchdog_choose_verdict(const Leader *leader, Incident *crash);

/* leader_inquiry.c */
void inquiry_begin(Leader *leader, Look look);
void inquiry_ask(Leader *leader, const Node *node, int question);
void inquiry_answer_all(Leader *leader, Answer *answer);
void inquiry_receive(Leader *leader, Node *node, const CapturedMessage *captured);
void inquiry_excuse(Leader *leader, Node *node);
void inquiry_check(Leader *leader);
void inquiry_take_verdict(Leader *leader, const VerdictEvent *verdict);
void inquiry_abandon(Leader *leader);
void inquiry_clear(Inquiry *inquiry);

/* leader_survey.c */
void survey_begin(Leader *leader, Nanos duration, int rate);
void survey_ask(Leader *leader, const Node *node, const QuestionMessage *question);
void survey_withdraw(Leader *leader, const Node *node, int question);
void survey_receive(Leader *leader, Node *node, const RecordedMessage *recorded);
void survey_excuse(Leader *leader, Node *node);
void survey_check(Leader *leader);
/* Call it once all ranks have succeeded. Samplers end with their ranks, so a user's profile is about to come.
 */
bool survey_delays_end(Leader *leader);
void survey_abandon(Leader *leader, const char *reason);
void survey_clear(Survey *survey);

/* Answers whoever asked for it. Returns whether it is for the notices. */
bool survey_take_profile(Leader *leader, const ProfileEvent *event);

/* leader_notices.c */
void notices_begin_attempt(Leader *leader);
void notices_hear_sample(Leader *leader, const Sample *sample);
void notices_take_profile(Leader *leader, Profile *profile);
void notices_check(Leader *leader);
void notices_look(Leader *leader);
void notices_mark_told(Notices *notices, Look look);
void notices_release(Notices *notices);

/* leader_outlook.c */
char *outlook_describe(const Leader *leader, bool has_debugger);

/* leader_launcher.c */
void launcher_hear_roll(Leader *leader, Node *node, Roll *roll);
void launcher_hear_fall(Leader *leader, bool is_sure);
void launcher_keep_verdict(Leader *leader, Incident *incident);
void launcher_report_fall(Leader *leader); /* for when the job has succeeded in spite of it */
void launcher_check(Leader *leader);
bool launcher_has_ranks_at_work(const Leader *leader);
void launcher_forget(Leader *leader);

/* leader_loss.c */
void attempt_mark_finished(Leader *leader, Node *node);
void attempt_mark_stopped(Leader *leader, Node *node);
void leader_lose_silent_nodes(Leader *leader);
void leader_lose_link(Leader *leader, const LinkClosedEvent *closed);

/* Frees the node. Its processes may still be running for `fence`. */
void leader_lose_node(Leader *leader, Node *node, const char *reason, Nanos fence);

/* These free a node, which must not be in an attempt. */
void leader_turn_away(Leader *leader, Node *node, const char *reason, int exit_code);
void leader_turn_away_rival(Leader *leader, const Node *holder);

/* leader_keep_disk.c */
void keep_end_job(Leader *leader, JobOutcome outcome);

/* leader_phase.c */
void attempt_stop(Leader *leader, StopWay way, JobOutcome outcome, int exit_code);
void leader_begin_gathering(Leader *leader, Nanos delay);
void leader_end(Leader *leader, JobOutcome outcome, int exit_code, bool show);

/* leader_checks.c */
void checks_admit(Leader *leader, Node *node);
void checks_hear(Leader *leader, Node *node, const CheckedMessage *checked);
void checks_hear_prepared(Leader *leader, const char *problem);
void checks_note_lineup(Leader *leader);

/* Between attempts: runs what is due, and returns whether the next has to wait for it. */
bool checks_hold_back(Leader *leader);

/* leader_trust.c */
void trust_review(Leader *leader, Node *newcomer); /* which it may turn away */
Nanos trust_patience(const Leader *leader);        /* before an attempt starts with the nodes that are here */
void trust_note_lineup(Leader *leader);

/* leader_trial.c */
void trial_begin_attempt(Leader *leader, bool is_first);
void trial_hear_sample(Leader *leader, Node *node, const Sample *sample);
void trial_send_away(Leader *leader);

/* These return whether the job goes on without a node, and have then begun to stop the attempt. */
bool trial_dismiss_unable(Leader *leader, Node *node, int exit_code);
bool trial_dismiss_newcomers(Leader *leader, int exit_code);
bool trial_absorb_failure(Leader *leader, Incident *incident, int exit_code, bool is_fatal);

/* leader_keep_restart.c */
void keep_hear_restart(Leader *leader, const Node *node, const QuestionMessage *question);

/* leader_keep.c */
void keep_begin_attempt(Leader *leader);
void keep_note_stashes(Leader *leader, Node *node, bool has_stashes);
void keep_hear(Leader *leader, Node *node, const KeptMessage *message);
void keep_check(Leader *leader, bool is_tick);

/* Once no rank runs: has earlier saves put back, which a script may load as soon as it starts. Returns
 * whether the next attempt has to wait for that. */
bool keep_holds_back(Leader *leader);

/* The job's step at which the attempt failed, if it keeps state and had got as far as training. */
MaybeCount keep_failing_step(const Leader *leader, const Incident *incident);

/* leader_repeats.c */
void repeats_count(Leader *leader, Incident *incident);
void repeats_begin_attempt(Leader *leader); /* before the last one's standings are gone */
void repeats_hear_sample(Leader *leader, const Sample *sample);
bool repeats_end_job(Leader *leader, const Incident *incident); /* as it has then said */

/* leader_judge.c */
void judge_check(Leader *leader);

/* leader_hear.c */
void attempt_hear(Leader *leader, Node *node, const Message *message);

/* leader_attempt.c */
void attempt_start(Leader *leader);
void attempt_leave_out(Leader *leader, const Node *spare);
void attempt_check(Leader *leader, bool is_tick);

/* leader_gather.c */
void gather_check(Leader *leader);

/* leader_admit.c */
void admit_node(Leader *leader, const MessageEvent *received);
void admit_check_rival(Leader *leader, Node *holder);
