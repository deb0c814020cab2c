/* All that lives for one attempt on this node, around the state machine of phase.h. The parts keep their
 * addresses, and are made afresh when the attempt's processes have gone. */
#pragma once

#include "node/agent/attempt/announced.h"
#include "node/agent/attempt/capture.h"
#include "node/agent/attempt/injector.h"
#include "node/agent/attempt/leaks.h"
#include "node/agent/attempt/progress.h"
#include "node/agent/attempt/remnants.h"
#include "node/agent/attempt/sampling.h"
#include "node/agent/attempt/stopping.h"
#include "node/agent/attempt/tripwires.h"
#include "node/agent/attempt/warning.h"
#include "node/agent/launcher/launcher.h"

typedef struct {
    void (*start_failed)(void *context, int exit_code, const char *reason);
    void (*failed_before_steps)(void *context); /* just before `rank_ended` */
    void (*rank_ended)(void *context, const Rank *worker, bool badly);
    void (*rank_fell)(void *context, bool is_sure); /* an announced one; answer with ranks_unleash() */
    void (*ranks_changed)(void *context);
    /* The next attempt may begin from inside this. */
    void (*stopped)(void *context, const Stopped *stopped, bool left_survivors);
    SamplingCallback *recorded;
    CaptureCallbacks capture;
    InjectorCallbacks injector;
} AttemptCallbacks;

/* What lives for the whole job, and an attempt uses. */
typedef struct {
    Loop *loop;
    const JobConfig *job;
    const Caller *caller;
    JobClock *clock;
    const Signals *signals;
    Output *output;
    Secrets *secrets;
    Keep *keep;
    Helpers *helpers;
    Children *children;
    Launcher *launcher;
    PulsePage *outer_page; /* where this job runs inside a rank of another */
    const AttemptCallbacks *callbacks;
    void *context;
} AttemptHost;

/* The kernel's count of kills for memory. */
typedef struct {
    int64_t older; /* at the last two readings */
    int64_t newer;
    Nanos read_at;
} OomCounts;

typedef struct {
    AttemptHost host;
    Phase phase;
    char *master_address;
    OomCounts oom;
    int interrupted_by;        /* the signal that the terminal sent to a watched command, or 0 */
    SectionTallyList sections; /* of ranks that have left the table */
    Ranks ranks;
    Announced announced;
    Tripwires tripwires;
    Progress progress;
    Leaks leaks;
    Remnants remnants;
    Saves saves;
    Injector injector;
    Capture capture;
    Sampling sampling;
    Warning warning;
    Stopping stopping;
} Attempt;

/* Leaves it empty. */
void attempt_init(Attempt *attempt, AttemptHost host);

void attempt_begin(Attempt *attempt, const StartOrder *order, const char *master_address);

/* Goes on with a start that is waiting, if there is one and it can. */
void attempt_try_launch(Attempt *attempt);

/* Call for each child of the job's that has ended, and attempt_advance() after the last of them. */
void attempt_note_reaped(Attempt *attempt, pid_t pid, int status);
void attempt_advance(Attempt *attempt);

/* NULL while it is empty. */
Sample *attempt_sample(Attempt *attempt);
