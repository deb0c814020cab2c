/* What the members and their leader say to each other. A change that an older node could not read needs a new
 * PROTOCOL_VERSION. */
#pragma once

#include "base/exit_code.h"
#include "model/attempt.h"
#include "model/keep.h"
#include "model/model.h"
#include "model/report.h"
#include "model/status.h"
#include "model/succession.h"

#define PULSE_GAP_MAX (500 * MILLISECOND)

INTEGER(PulseGap, Nanos, 0, PULSE_GAP_MAX);
INTEGER(TimeLimit, Nanos, 0, DURATION_MAX);
INTEGER(SignalNumber, int, 1, 64);
INTEGER(FailingCode, int, 1, UINT8_MAX);
INTEGER(LaunchCode, int, EXIT_SUPERVISOR, EXIT_NOT_FOUND);
INTEGER(AttemptOrNone, int, -1, INT32_MAX / 2);
INTEGER(NodeRankOrNone, int, -1, MAX_NODES - 1);

/* How long a node's ranks may outlive its last word with the leader: its timeout and its time to stop. */
INTEGER(Reach, Nanos, 0, 3 * DURATION_MAX);
MAYBE(MaybeReach, Reach);

/* A leader that has come back knows of the job's past only from those who rejoin. */
#define NODE_HISTORY_FIELDS(VALUE, LINK, _)                                                   \
    VALUE(_, SmallCount, attempt, REQUIRED) /* the last that it ran in, or stood by for */    \
    VALUE(_, NodeCount, node_count, REQUIRED)                                                 \
    VALUE(_, NodeRankOrNone, node_rank, REQUIRED)                                             \
    VALUE(_, SmallCount, blames, REQUIRED)                                                    \
    VALUE(_, Flag, on_trial, REQUIRED)                                                        \
    VALUE(_, Flag, orphaned, REQUIRED) /* the leader was lost before it had ordered a stop */ \
    VALUE(_, Reach, reach, REQUIRED)                                                          \
    VALUE(_, TimeLimit, leaders_grace, REQUIRED)                                              \
    LINK(_, Report, report, REQUIRED)
RECORD(NodeHistory, NODE_HISTORY_FIELDS);

#define HELLO_MESSAGE_FIELDS(VALUE, LINK, _)                                          \
    VALUE(_, Name, run_id, REQUIRED)                                                  \
    VALUE(_, Name, host, REQUIRED)                                                    \
    VALUE(_, Integer, instance, REQUIRED) /* tells this agent from every other */     \
    VALUE(_, Flag, again, OPTIONAL)                                                   \
    VALUE(_, WorkerCount, workers, REQUIRED)                                          \
    VALUE(_, NodeRankOrNone, node_rank, REQUIRED)                                     \
    VALUE(_, NodeCount, min_nodes, REQUIRED)                                          \
    VALUE(_, NodeCount, max_nodes, REQUIRED)                                          \
    VALUE(_, TimeLimit, grace, REQUIRED)                                              \
    VALUE(_, PulseGap, pulse_gap, REQUIRED)                                           \
    VALUE(_, Byte, signal, OPTIONAL)     /* from one that comes only to take leave */ \
    VALUE(_, Flag, has_waited, OPTIONAL) /* for seconds, to find a leader */          \
    VALUE(_, Flag, has_check, OPTIONAL)                                               \
    VALUE(_, Flag, has_stashes, OPTIONAL) /* as in its last KeepStatus */             \
    VALUE(_, NameList, faults, OPTIONAL)                                              \
    LINK(_, NodeHistory, history, OPTIONAL)                                           \
    VALUE(_, Nanos, asked, OPTIONAL) /* for a licence */                              \
    VALUE(_, TcpPort, calls_from, OPTIONAL)                                           \
    VALUE(_, Reach, last_stop, OPTIONAL) /* see job_time_for_last_stop() */           \
    VALUE(_, Seat, seat, OPTIONAL)                                                    \
    LINK(_, Ballot, ballot, OPTIONAL)                                                 \
    VALUE(_, MaybeReach, reach, OPTIONAL) /* from one that found a job under way, and has no history */
RECORD(HelloMessage, HELLO_MESSAGE_FIELDS);

#define HOLD_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, run_id, REQUIRED)        \
    VALUE(_, Integer, instance, REQUIRED)   \
    VALUE(_, Nanos, asked, REQUIRED)        \
    VALUE(_, Count, echo, OPTIONAL)         \
    LINK(_, Ballot, ballot, OPTIONAL)       \
    VALUE(_, MaybeReach, stop_time, OPTIONAL) /* while it has processes */
RECORD(HoldMessage, HOLD_MESSAGE_FIELDS);

#define LEAVING_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, SignalNumber, signal, REQUIRED)
RECORD(LeavingMessage, LEAVING_MESSAGE_FIELDS);

#define REQUEST_WORDS(WORD)          \
    WORD(REQUEST_WHY, "why")         \
    WORD(REQUEST_RANKS, "ranks")     \
    WORD(REQUEST_PROFILE, "profile") \
    WORD(REQUEST_RESTART, "restart") \
    WORD(REQUEST_STOP, "stop")       \
    WORD(REQUEST_NOTHING, "nothing") /* the user who asked with this id has gone */
ENUM(UserRequest, REQUEST_WORDS);

#define QUESTION_MESSAGE_FIELDS(VALUE, LINK, _)                    \
    VALUE(_, Natural, id, REQUIRED)                                \
    VALUE(_, UserRequest, request, ALWAYS)                         \
    VALUE(_, RecordingTime, duration, OPTIONAL) /* of a profile */ \
    VALUE(_, Flag, insists, OPTIONAL)           /* on a restart or a stop, even if work is lost */
RECORD(QuestionMessage, QUESTION_MESSAGE_FIELDS);

#define ATTEMPT_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, AttemptOrNone, attempt, REQUIRED)
RECORD(AttemptMessage, ATTEMPT_MESSAGE_FIELDS);

#define PULSE_MESSAGE_FIELDS(VALUE, LINK, _)                                               \
    VALUE(_, AttemptOrNone, attempt, REQUIRED)                                             \
    VALUE(_, Nanos, sent, REQUIRED)                                                        \
    VALUE(_, Nanos, asked, OPTIONAL)                                                       \
    VALUE(_, Count, echo, OPTIONAL)                                                        \
    VALUE(_, SaveNeed, saving, OPTIONAL) /* also during a stop, when there is no sample */ \
    LINK(_, Sample, sample, OPTIONAL)
RECORD(PulseMessage, PULSE_MESSAGE_FIELDS);

#define FAILED_MESSAGE_FIELDS(VALUE, LINK, _)  \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, Flag, of_warning, OPTIONAL)       \
    VALUE(_, Byte, exit_code, OPTIONAL) /* of a launcher, whose code is the job's */
RECORD(FailedMessage, FAILED_MESSAGE_FIELDS);

#define FELL_MESSAGE_FIELDS(VALUE, LINK, _)    \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, Flag, is_sure, REQUIRED) /* and otherwise its exit status is not known */
RECORD(FellMessage, FELL_MESSAGE_FIELDS);

#define UNABLE_MESSAGE_FIELDS(VALUE, LINK, _)  \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, LaunchCode, exit_code, REQUIRED)  \
    VALUE(_, Text, reason, REQUIRED)
RECORD(UnableMessage, UNABLE_MESSAGE_FIELDS);

#define CAPTURED_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, AttemptOrNone, attempt, REQUIRED)  \
    VALUE(_, Natural, id, REQUIRED)             \
    LINK(_, Snapshot, snapshot, REQUIRED)       \
    LINK(_, Sample, sample, OPTIONAL)
RECORD(CapturedMessage, CAPTURED_MESSAGE_FIELDS);

#define RECORDED_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)             \
    LINK(_, Recording, recording, OPTIONAL)     \
    VALUE(_, Text, problem, OPTIONAL) /* where there is none */
RECORD(RecordedMessage, RECORDED_MESSAGE_FIELDS);

/* How one of the user's commands ended. */
#define CHECKED_MESSAGE_FIELDS(VALUE, LINK, _)                   \
    VALUE(_, Text, problem, OPTIONAL) /* such as "exited with 3" \
                                       */
RECORD(CheckedMessage, CHECKED_MESSAGE_FIELDS);

#define LEAVE_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, Flag, at_once, ALWAYS)
RECORD(LeaveMessage, LEAVE_MESSAGE_FIELDS);

#define STOPPED_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    LINK(_, Stopped, tree, REQUIRED)
RECORD(StoppedMessage, STOPPED_MESSAGE_FIELDS);

#define WARNED_MESSAGE_FIELDS(VALUE, LINK, _)  \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, SignalNumber, signal, REQUIRED)
RECORD(WarnedMessage, WARNED_MESSAGE_FIELDS);

#define FIRED_MESSAGE_FIELDS(VALUE, LINK, _)   \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    LINK(_, Fired, fault, REQUIRED)
RECORD(FiredMessage, FIRED_MESSAGE_FIELDS);

#define RESTART_POLICY_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, max_restarts, REQUIRED) \
    VALUE(_, Numbers, final_codes, REQUIRED) /* of --no-restart-on, ascending */
RECORD(RestartPolicy, RESTART_POLICY_FIELDS);

#define LIMIT_SETTING_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, option, REQUIRED)         \
    VALUE(_, Name, value, REQUIRED)
RECORD(LimitSetting, LIMIT_SETTING_FIELDS);
VALUE_LIST(LimitSettingList, LimitSetting);

#define WELCOME_MESSAGE_FIELDS(VALUE, LINK, _)                            \
    VALUE(_, Reach, reach, REQUIRED)                                      \
    LINK(_, RestartPolicy, restarts, REQUIRED)                            \
    VALUE(_, TimeLimit, node_timeout, REQUIRED)                           \
    VALUE(_, PulseGap, pulse_gap, REQUIRED)                               \
    VALUE(_, TimeLimit, grace, REQUIRED)                                  \
    VALUE(_, LimitSettingList, limits, REQUIRED)                          \
    VALUE(_, TimeLimit, calm_gap, OPTIONAL)                               \
    VALUE(_, Integer, instance, OPTIONAL)                                 \
    VALUE(_, Flag, is_direct, OPTIONAL) /* no proxy is between the two */ \
    VALUE(_, Enrolment, enrolment, OPTIONAL)                              \
    VALUE(_, Licence, licence, OPTIONAL)                                  \
    VALUE(_, Flag, under_way, REQUIRED)
RECORD(WelcomeMessage, WELCOME_MESSAGE_FIELDS);

#define REFUSE_MESSAGE_FIELDS(VALUE, LINK, _)  \
    VALUE(_, Text, reason, REQUIRED)           \
    VALUE(_, FailingCode, exit_code, REQUIRED) \
    VALUE(_, Flag, is_other_job, OPTIONAL)
RECORD(RefuseMessage, REFUSE_MESSAGE_FIELDS);

#define ACK_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Reach, reach, REQUIRED)       \
    VALUE(_, Nanos, sent, REQUIRED)        \
    VALUE(_, Licence, licence, OPTIONAL)   \
    LINK(_, MemoryGauge, memory, OPTIONAL) /* of the leader's node */
RECORD(AckMessage, ACK_MESSAGE_FIELDS);

#define START_MESSAGE_FIELDS(VALUE, LINK, _)                                \
    VALUE(_, Reach, reach, REQUIRED)                                        \
    LINK(_, StartOrder, order, REQUIRED)                                    \
    VALUE(_, Enrolment, enrolment, OPTIONAL) /* where the charter is new */ \
    VALUE(_, Licence, licence, OPTIONAL)
RECORD(StartMessage, START_MESSAGE_FIELDS);

#define SPARE_MESSAGE_FIELDS(VALUE, LINK, _)   \
    VALUE(_, Reach, reach, REQUIRED)           \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, NodeCount, node_count, REQUIRED)  \
    VALUE(_, SmallCount, blames, REQUIRED)     \
    VALUE(_, Flag, on_trial, REQUIRED)         \
    VALUE(_, Enrolment, enrolment, OPTIONAL)   \
    VALUE(_, Flag, last_chance, REQUIRED) /* the loss of the leader would end the job */
RECORD(SpareMessage, SPARE_MESSAGE_FIELDS);

#define STOP_WAY_WORDS(WORD)                                                          \
    WORD(WAY_KILL, "kill")         /* the stop signal, and SIGKILL after the grace */ \
    WORD(WAY_ASK, "ask")           /* the stop signal, and the shutdown timeout */    \
    WORD(WAY_WAIT, "wait")         /* the shutdown timeout alone */                   \
    WORD(WAY_LINGER, "linger")     /* the ranks have succeeded */                     \
    WORD(WAY_TOGETHER, "together") /* every node has had a signal */
ENUM(StopWay, STOP_WAY_WORDS);

/* What follows an attempt. */
#define SEQUEL_FIELDS(VALUE, LINK, _)                                          \
    VALUE(_, JobOutcome, outcome, OPTIONAL) /* JOB_NONE for another attempt */ \
    VALUE(_, Byte, exit_code, REQUIRED)
RECORD(Sequel, SEQUEL_FIELDS);

/* A report, less that many items at the start of its lists, which the receiver has. */
#define REPORT_NEWS_FIELDS(VALUE, LINK, _)       \
    LINK(_, Report, report, REQUIRED)            \
    VALUE(_, Count, earlier_incidents, OPTIONAL) \
    VALUE(_, Count, earlier_attempts, OPTIONAL)
RECORD(ReportNews, REPORT_NEWS_FIELDS);

#define STOP_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, StopWay, way, REQUIRED)        \
    VALUE(_, Sequel, sequel, REQUIRED)      \
    LINK(_, ReportNews, news, OPTIONAL) /* where an incident ends the attempt */
RECORD(StopMessage, STOP_MESSAGE_FIELDS);

#define REPORT_MESSAGE_FIELDS(VALUE, LINK, _) \
    LINK(_, ReportNews, news, REQUIRED)       \
    VALUE(_, Flag, show, OPTIONAL) /* its last incident */
RECORD(ReportMessage, REPORT_MESSAGE_FIELDS);

#define NOTE_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, Text, text, REQUIRED)
RECORD(NoteMessage, NOTE_MESSAGE_FIELDS);

#define ANSWER_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, id, REQUIRED)           \
    LINK(_, Answer, answer, REQUIRED)
RECORD(AnswerMessage, ANSWER_MESSAGE_FIELDS);

#define HOLDING_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Licence, licence, OPTIONAL)       \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    VALUE(_, Flag, running, REQUIRED)          \
    VALUE(_, Sequel, sequel, REQUIRED)
RECORD(HoldingMessage, HOLDING_MESSAGE_FIELDS);

#define SAVING_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, SaveNeed, need, REQUIRED)        \
    VALUE(_, NodeRankOrNone, node, REQUIRED) /* none where there are several */
RECORD(SavingMessage, SAVING_MESSAGE_FIELDS);

#define KEPT_MESSAGE_FIELDS(VALUE, LINK, _)    \
    VALUE(_, AttemptOrNone, attempt, REQUIRED) \
    LINK(_, KeepStatus, status, REQUIRED)
RECORD(KeptMessage, KEPT_MESSAGE_FIELDS);

#define KEEP_MESSAGE_FIELDS(VALUE, LINK, _) LINK(_, KeepDirective, directive, REQUIRED)
RECORD(KeepMessage, KEEP_MESSAGE_FIELDS);

#define PULL_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Integer, ticket, REQUIRED)     \
    VALUE(_, Edition, edition, REQUIRED)    \
    VALUE(_, RankList, pieces, REQUIRED)
RECORD(PullMessage, PULL_MESSAGE_FIELDS);

#define PIECE_MESSAGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, PieceSeal, seal, REQUIRED)      \
    VALUE(_, Text, problem, OPTIONAL)        \
    VALUE(_, Flag, is_damaged, OPTIONAL) /* so that asking again is of no use */
RECORD(PieceMessage, PIECE_MESSAGE_FIELDS);

#define PLEDGE_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, SmallCount, serial, REQUIRED) /* of the charter */
RECORD(PledgeMessage, PLEDGE_MESSAGE_FIELDS);

#define PARTING_MESSAGE_FIELDS(VALUE, LINK, _) VALUE(_, Flag, exits, OPTIONAL)
RECORD(PartingMessage, PARTING_MESSAGE_FIELDS);

#define MESSAGE_CASES(CASE, _)                                                                               \
    /* From a member. */                                                                                     \
    CASE(_, MESSAGE_HELLO, HelloMessage, hello)          /* asks to join */                                  \
    CASE(_, MESSAGE_HOLD, HoldMessage, hold)             /* has lost its link, and is not ready to rejoin */ \
    CASE(_, MESSAGE_LEAVING, LeavingMessage, leaving)    /* was told to stop by a signal */                  \
    CASE(_, MESSAGE_QUESTION, QuestionMessage, question) /* passes on a user's */                            \
    CASE(_, MESSAGE_PULSE, PulseMessage, pulse)          /* is alive, with its ranks' progress */            \
    CASE(_, MESSAGE_FAILED, FailedMessage, failed)       /* a rank ended badly */                            \
    CASE(_, MESSAGE_FELL, FellMessage, fell)             /* so did one of another launcher's */              \
    CASE(_, MESSAGE_FINISHED, AttemptMessage, finished)  /* every rank ended with 0 */                       \
    CASE(_, MESSAGE_UNABLE, UnableMessage, unable)       /* the ranks could not be started */                \
    CASE(_, MESSAGE_CAPTURED, CapturedMessage, captured) /* its part of a snapshot */                        \
    CASE(_, MESSAGE_RECORDED, RecordedMessage, recorded) /* its part of a profile */                         \
    CASE(_, MESSAGE_CHECKED, CheckedMessage, checked)    /* its --node-check has ended */                    \
    CASE(_, MESSAGE_STOPPED, StoppedMessage, stopped)    /* the attempt's processes have gone */             \
    CASE(_, MESSAGE_WARNED, WarnedMessage, warned)       /* of the time limit */                             \
    CASE(_, MESSAGE_FIRED, FiredMessage, fired)          /* an injected fault has struck a rank */           \
    CASE(_, MESSAGE_KEPT, KeptMessage, kept)             /* how its kept state stands */                     \
    /* From the leader. */                                                                                   \
    CASE(_, MESSAGE_WELCOME, WelcomeMessage, welcome) /* answers hello */                                    \
    CASE(_, MESSAGE_REFUSE, RefuseMessage, refuse)    /* answers hello, or sends a node away */              \
    CASE(_, MESSAGE_ACK, AckMessage, ack)             /* answers pulse, and renews the member's lease */     \
    CASE(_, MESSAGE_HOLDING, HoldingMessage, holding) /* answers hold, with how the job stands */            \
    CASE(_, MESSAGE_ANSWER, AnswerMessage, answer)    /* to a question */                                    \
    CASE(_, MESSAGE_START, StartMessage, start)       /* the ranks */                                        \
    CASE(_, MESSAGE_SPARE, SpareMessage, spare)       /* the attempt runs without this node */               \
    CASE(_, MESSAGE_CAPTURE, CaptureOrder, capture)   /* a part of a snapshot */                             \
    CASE(_, MESSAGE_RECORD, RecordOrder, record)      /* a part of a profile */                              \
    CASE(_, MESSAGE_CHECK, AttemptMessage, check)     /* with the node's own --node-check */                 \
    CASE(_, MESSAGE_LEAVE, LeaveMessage, leave)       /* as on SIGTERM: a user has stopped the job */        \
    CASE(_, MESSAGE_STOP, StopMessage, stop)          /* with all that a member needs to go on alone */      \
    CASE(_, MESSAGE_REPORT, ReportMessage, report)    /* the end, unless its outcome is "running" */         \
    CASE(_, MESSAGE_NOTE, NoteMessage, note)          /* a line for the console */                           \
    CASE(_, MESSAGE_HELD, AttemptMessage, held)       /* output is holding workers up, on some node */       \
    CASE(_, MESSAGE_LOOKED, AttemptMessage, looked)   /* so watchdogs may act, and failed ranks end */       \
    CASE(_, MESSAGE_SAVING, SavingMessage, saving)    /* a save may need the others' ranks */                \
    CASE(_, MESSAGE_KEEP, KeepMessage, keep)          /* what to do about kept state */                      \
    /* About who leads. */                                                                                   \
    CASE(_, MESSAGE_PLEDGE, PledgeMessage, pledge) /* from the leader asks for one, and to it gives one */   \
    CASE(_, MESSAGE_CLAIM, LeadClaim, claim)       /* from one leader to another, and back */                \
    CASE(_, MESSAGE_SEEK, Seek, seek)              /* asks any node where the leader is */                   \
    CASE(_, MESSAGE_REDIRECT, Referral,                                                                      \
         redirect) /* answers that, and any call to a node that does not lead */                             \
    CASE(_, MESSAGE_PARTING, PartingMessage, parting) /* the last on a link that its sender closes */        \
    /* From one node to another, on a link of their own. */                                                  \
    CASE(_, MESSAGE_PULL, PullMessage, pull)    /* asks for pieces of kept state */                          \
    CASE(_, MESSAGE_PIECE, PieceMessage, piece) /* before the bytes of each, and with a checksum after them  \
                                                 */
UNION(Message, MESSAGE_CASES);

/* Moves it to the heap, with all that it owns. */
static inline Message *message_new(Message message) {
    Message *moved = MODEL_NEW(Message);
    *moved = message;
    return moved;
}
