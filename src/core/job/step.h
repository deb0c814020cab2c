/* The job's decisions are made by two machines: a member on each node, and one leader. Each takes an event
 * with its time and returns actions. Neither makes a system call, so whole clusters run in a unit test. They
 * talk in the messages of model/message.h.
 *
 * Events and actions own what they hold. They are described as records so that they can be freed and
 * printed, and are never encoded. */
#pragma once

#include "model/message.h"

/* The leader's name for the member on its own node. Other members have numbers from 1 up. */
enum {
    PEER_LOCAL = 0,
    PEER_ENVOY = -2 /* whoever answers ACTION_CALL */
};

typedef struct {
    Nanos now;      /* leaves out the time for which this node was suspended */
    double wall;    /* seconds since the epoch, for the report alone */
    Nanos left_out; /* of `now`; licences run on the sum */
} Moment;

#define NOTHING_FIELDS(VALUE, LINK, _)
RECORD(Nothing, NOTHING_FIELDS);

/* A counted pointer as a case of a union. */
#define SHARED(Name, Record)        \
    typedef typeof(Record) *(Name); \
    DESCRIBE(Name, .kind = TYPE_LINK, .item = &Record##_type)

SHARED(SharedFired, Fired);
SHARED(SharedIncident, Incident);
SHARED(SharedKeepDirective, KeepDirective);
SHARED(SharedKeepStatus, KeepStatus);
SHARED(SharedReport, Report);
SHARED(SharedSample, Sample);
SHARED(SharedStartOrder, StartOrder);
SHARED(SharedStopped, Stopped);

#define MESSAGE_EVENT_FIELDS(VALUE, LINK, _)                                  \
    VALUE(_, Int, peer, REQUIRED)                                             \
    VALUE(_, Flag, is_unproven, REQUIRED) /* the peer has proved no secret */ \
    LINK(_, Message, message, REQUIRED)                                       \
    VALUE(_, TcpPort, origin_port, OPTIONAL) /* of a hello */
RECORD(MessageEvent, MESSAGE_EVENT_FIELDS);

#define LINK_CLOSED_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Int, peer, REQUIRED)                \
    VALUE(_, Text, reason, REQUIRED)             \
    VALUE(_, Departure, departure, OPTIONAL)
RECORD(LinkClosedEvent, LINK_CLOSED_EVENT_FIELDS);

#define LINK_UP_EVENT_FIELDS(VALUE, LINK, _)                             \
    VALUE(_, Seat, own_seat, OPTIONAL) /* with no port if it has none */ \
    VALUE(_, TcpPort, calls_from, OPTIONAL)
RECORD(LinkUpEvent, LINK_UP_EVENT_FIELDS);

#define STORE_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, port, REQUIRED)      \
    VALUE(_, Flag, is_hosted, REQUIRED) /* by heeler */
RECORD(StoreEvent, STORE_EVENT_FIELDS);

#define VERDICT_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)          \
    LINK(_, Incident, incident, REQUIRED)
RECORD(VerdictEvent, VERDICT_EVENT_FIELDS);

#define PROFILE_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)          \
    LINK(_, Profile, profile, REQUIRED)
RECORD(ProfileEvent, PROFILE_EVENT_FIELDS);

#define LINK_PROBLEM_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Text, text, REQUIRED)                \
    VALUE(_, Flag, is_final, REQUIRED)            \
    VALUE(_, Flag, nobody_listens, REQUIRED) /* as its host has just said */
RECORD(LinkProblemEvent, LINK_PROBLEM_EVENT_FIELDS);

#define RANK_ENDED_EVENT_FIELDS(VALUE, LINK, _)                        \
    VALUE(_, Flag, badly, REQUIRED)                                    \
    VALUE(_, Natural, signal, REQUIRED)      /* that ended it, or 0 */ \
    VALUE(_, Byte, launchers_code, REQUIRED) /* 0 unless it turned out to be a launcher */
RECORD(RankEndedEvent, RANK_ENDED_EVENT_FIELDS);

#define START_FAILED_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, LaunchCode, exit_code, REQUIRED)     \
    VALUE(_, Text, reason, REQUIRED)
RECORD(StartFailedEvent, START_FAILED_EVENT_FIELDS);

#define CAPTURED_EVENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)           \
    LINK(_, Snapshot, snapshot, REQUIRED)     \
    LINK(_, Sample, sample, OPTIONAL)
RECORD(CapturedEvent, CAPTURED_EVENT_FIELDS);

#define SIGNAL_EVENT_FIELDS(VALUE, LINK, _)  \
    VALUE(_, SignalNumber, number, REQUIRED) \
    VALUE(_, Flag, at_once, REQUIRED)
RECORD(SignalEvent, SIGNAL_EVENT_FIELDS);

#define JOB_EVENT_CASES(CASE, _)                                                                         \
    CASE(_, EVENT_TICK, SharedSample, tick) /* a member's has a sample, if its ranks run */              \
    CASE(_, EVENT_MESSAGE, MessageEvent, received)                                                       \
    CASE(_, EVENT_LINK_CLOSED, LinkClosedEvent, link_closed)                                             \
    CASE(_, EVENT_RUMOUR, Seat, rumour) /* the home folder says that a leader is there */                \
    /* For the leader alone. */                                                                          \
    CASE(_, EVENT_STORE, StoreEvent, store)           /* where the workers meet */                       \
    CASE(_, EVENT_VERDICT, VerdictEvent, verdict)     /* answers ACTION_DECIDE */                        \
    CASE(_, EVENT_PROFILE, ProfileEvent, profile)     /* answers ACTION_ANALYSE */                       \
    CASE(_, EVENT_PREPARED, CheckedMessage, prepared) /* answers ACTION_PREPARE */                       \
    /* For the member alone. */                                                                          \
    CASE(_, EVENT_RESIGNED, Seat, resigned)      /* the leader in this process has, for the one there */ \
    CASE(_, EVENT_LINK_UP, LinkUpEvent, link_up) /* the leader can be reached */                         \
    CASE(_, EVENT_LEADS, Nothing, leads)         /* the leader is in this process */                     \
    CASE(_, EVENT_LINK_PROBLEM, LinkProblemEvent, link_problem)                                          \
    CASE(_, EVENT_RANK_ENDED, RankEndedEvent, rank_ended)                                                \
    CASE(_, EVENT_RANK_FELL, Flag, rank_fell) /* another launcher's; whether it surely failed */         \
    CASE(_, EVENT_START_FAILED, StartFailedEvent, start_failed)                                          \
    CASE(_, EVENT_CAPTURED, CapturedEvent, captured)   /* answers ACTION_CAPTURE */                      \
    CASE(_, EVENT_RECORDED, RecordedMessage, recorded) /* answers ACTION_RECORD */                       \
    CASE(_, EVENT_CHECKED, CheckedMessage, checked)    /* answers ACTION_CHECK */                        \
    CASE(_, EVENT_STOPPED, SharedStopped, stopped)     /* the tree is empty */                           \
    CASE(_, EVENT_SIGNAL, SignalEvent, signal)         /* heeler was told to stop */                     \
    CASE(_, EVENT_WARNING, SignalNumber, warning)      /* SIGUSR1 or SIGUSR2, where it is not handled */ \
    CASE(_, EVENT_QUESTION, QuestionMessage, question) /* a user's */                                    \
    CASE(_, EVENT_FAULT_FIRED, SharedFired, fault_fired)                                                 \
    CASE(_, EVENT_KEPT, SharedKeepStatus, kept)                                                          \
    CASE(_, EVENT_LOST, Nothing, lost) /* an injected fault takes this node out of the job */
UNION(JobEvent, JOB_EVENT_CASES);

#define SEND_ACTION_FIELDS(VALUE, LINK, _)                                           \
    VALUE(_, Numbers, peers, REQUIRED) /* ascending; a member has only the leader */ \
    LINK(_, Message, message, REQUIRED)
RECORD(SendAction, SEND_ACTION_FIELDS);

/* All that a verdict is reached from: see hearing_decide(). */
#define HEARING_FIELDS(VALUE, LINK, _)                                                    \
    VALUE(_, Natural, id, REQUIRED)                                                       \
    VALUE(_, Natural, attempt, REQUIRED)                                                  \
    VALUE(_, Seconds, time, REQUIRED)                                                     \
    LINK(_, Snapshot, job, REQUIRED) /* the fields that the leader knows, and no ranks */ \
    VALUE(_, SnapshotList, parts, REQUIRED)
RECORD(Hearing, HEARING_FIELDS);
SHARED(SharedHearing, Hearing);

#define ANALYSIS_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)     \
    VALUE(_, RecordingList, parts, REQUIRED)
RECORD(Analysis, ANALYSIS_FIELDS);
SHARED(SharedAnalysis, Analysis);

#define CALL_ACTION_FIELDS(VALUE, LINK, _) \
    VALUE(_, SeatList, seats, REQUIRED)    \
    LINK(_, Message, claim, REQUIRED)
RECORD(CallAction, CALL_ACTION_FIELDS);

#define DIAL_ACTION_FIELDS(VALUE, LINK, _)                                                 \
    VALUE(_, Seat, seat, REQUIRED)                                                         \
    VALUE(_, Flag, stands, REQUIRED)   /* the seat is its own, so a leader is made here */ \
    VALUE(_, Flag, may_lead, REQUIRED) /* instead, if the port comes free */
RECORD(DialAction, DIAL_ACTION_FIELDS);

#define KILL_ACTION_FIELDS(VALUE, LINK, _)   \
    VALUE(_, SignalNumber, signal, REQUIRED) \
    VALUE(_, Flag, after_hang, REQUIRED)
RECORD(KillAction, KILL_ACTION_FIELDS);

#define JOB_ACTION_CASES(CASE, _)                                                                           \
    CASE(_, ACTION_SEND, SendAction, send)                                                                  \
    CASE(_, ACTION_DROP, Int, drop) /* the link to this peer; from a member, to the leader */               \
    CASE(_, ACTION_SAY, Text, say)                                                                          \
    CASE(_, ACTION_NOTIFY, SharedIncident, notify) /* run --on-incident */                                  \
    /* From the leader alone. */                                                                            \
    CASE(_, ACTION_RESET_STORE, Nothing, reset_store)                                                       \
    CASE(_, ACTION_DECIDE, SharedHearing, decide)                                                           \
    CASE(_, ACTION_ANALYSE, SharedAnalysis, analyse)                                                        \
    CASE(_, ACTION_PREPARE, SharedIncident, prepare) /* run --before-restart */                             \
    CASE(_, ACTION_CALL, CallAction, call)           /* other leaders; it lapses unless it is repeated */   \
    CASE(_, ACTION_POST_SEAT, Seat, post_seat)       /* its own, for nodes that know only the endpoint */   \
    CASE(_, ACTION_RESIGN, Seat, resign)             /* close its links, free it, and tell the member */    \
    /* From the member alone. */                                                                            \
    CASE(_, ACTION_DIAL, DialAction, dial)                                                                  \
    CASE(_, ACTION_START, SharedStartOrder, start)                                                          \
    CASE(_, ACTION_CAPTURE, CaptureOrder, capture)                                                          \
    CASE(_, ACTION_RECORD, RecordOrder, record)                                                             \
    CASE(_, ACTION_CHECK, Nothing, check)  /* run --node-check */                                           \
    CASE(_, ACTION_LEAVE, Flag, leave)     /* as on SIGTERM; whether at once */                             \
    CASE(_, ACTION_KILL, KillAction, kill) /* let saves end, signal the tree, SIGKILL after the grace */    \
    CASE(_, ACTION_KILL_NOW, Nothing, kill_now)       /* also in the middle of another way of stopping */   \
    CASE(_, ACTION_ASK_TO_STOP, Natural, ask_to_stop) /* with this signal or 0, and the shutdown timeout */ \
    CASE(_, ACTION_SIGNAL_RANKS, SignalNumber, signal_ranks) /* and let them run on */                      \
    CASE(_, ACTION_LINGER, Nothing, linger)             /* while what the ranks left behind is at work */   \
    CASE(_, ACTION_RENEW_LIMITS, Nothing, renew_limits) /* of the ranks' sections and watchdogs */          \
    CASE(_, ACTION_HEED_SAVES, SaveNeed, heed_saves)    /* of another node */                               \
    CASE(_, ACTION_UNLEASH, Nothing, unleash)           /* those that wait for a look at the job */         \
    CASE(_, ACTION_KEEP, SharedKeepDirective, keep)                                                         \
    CASE(_, ACTION_SHOW, SharedIncident, show)                                                              \
    CASE(_, ACTION_WRITE_REPORT, SharedReport, write_report)                                                \
    CASE(_, ACTION_ANSWER, AnswerMessage, answer)                                                           \
    CASE(_, ACTION_EXIT, Byte, exit)
UNION(JobAction, JOB_ACTION_CASES);
VALUE_LIST(JobActions, JobAction);

/* As the id of an answer: it is for all who still wait. */
#define EVERY_QUESTION 0

/* These take over what the action or the message owns. */
void actions_add(JobActions *actions, JobAction action);
void actions_send(JobActions *actions, int peer, Message message);
void actions_drop(JobActions *actions, int peer);
void actions_say(JobActions *actions, const char *format, ...) PRINTF_LIKE(2, 3);

Answer *answer_of_error(const char *text);
Answer *answer_of_deed(const char *text);
