/* This node's share in the job's decisions: its member, the leader if that is here, the links to the other
 * nodes and the store. It is told what happens, and calls back with what is to be done.
 *
 * Events are taken one at a time. One that a callback causes waits until the other actions of that step are
 * done, and after `exit` all are dropped. */
#pragma once

#include "core/job/config.h"
#include "model/attempt.h"
#include "model/message.h"
#include "model/report.h"
#include "model/status.h"
#include "node/agent/job_clock.h"
#include "node/cluster/cluster.h"

/* Arguments last for the call. A StartOrder and a Report are from MODEL_NEW, so they can be kept. */
typedef struct {
    void (*start)(void *context, const StartOrder *order, const char *master_address);
    void (*capture)(void *context, const CaptureOrder *order, size_t room); /* in bytes, for the snapshot */
    void (*record)(void *context, const RecordOrder *order, size_t room);
    void (*check)(void *context);
    void (*prepare)(void *context, const Incident *incident);
    void (*leave)(void *context, bool at_once);
    void (*end)(void *context, int signal, bool for_hang);
    void (*kill_now)(void *context);
    void (*ask_to_stop)(void *context, int signal); /* 0 sends none */
    void (*linger)(void *context);
    void (*warn)(void *context, int signal);
    void (*renew_limits)(void *context);
    void (*heed_saves)(void *context, SaveNeed need);
    void (*unleash)(void *context);
    void (*keep)(void *context, const KeepDirective *directive, const char *leader_host,
                 const char *own_host);
    void (*show)(void *context, const Incident *incident);
    void (*notify)(void *context, const Incident *incident);
    void (*write_report)(void *context, const Report *report);
    void (*answer)(void *context, int question, const Answer *answer);
    void (*exit)(void *context, int code);
} MachinesCallbacks;

typedef struct Machines Machines;

/* The arguments outlive the result. Nothing is called back from inside this. */
Machines *machines_open(Loop *loop, JobClock *clock, const JobConfig *job, const ClusterConfig *cluster,
                        const MachinesCallbacks *callbacks, void *context);

/* Closes the links and the store, after `exit`. The other functions may still be called. */
void machines_close(Machines *machines);

/* The records here must be from MODEL_NEW, and are not changed afterwards. The caller keeps its reference. */

/* At each tick. `sample` is NULL between attempts. */
void machines_tell_sample(Machines *machines, const Sample *sample);

/* After the sample at each tick, and at machines_next_due(). */
void machines_tell_time(Machines *machines);

/* On the monotonic clock; NEVER if the regular ticks will do. */
Nanos machines_next_due(const Machines *machines);

void machines_tell_start_failed(Machines *machines, int exit_code, const char *reason);
void machines_tell_rank_ended(Machines *machines, bool badly, int signal, int launchers_code);
void machines_tell_rank_fell(Machines *machines, bool is_sure);
void machines_tell_captured(Machines *machines, int id, const Snapshot *snapshot, const Sample *sample);
void machines_tell_recorded(Machines *machines, int id, const Recording *recording, const char *problem);
void machines_tell_checked(Machines *machines, const char *problem);
void machines_tell_prepared(Machines *machines, const char *problem);
void machines_tell_stopped(Machines *machines, const Stopped *stopped);
void machines_tell_fired(Machines *machines, const Fired *fired);
void machines_tell_kept(Machines *machines, const KeepStatus *status);

/* An injected fault takes this node out of the job. */
void machines_tell_lost(Machines *machines);

/* heeler was told to stop. */
void machines_tell_signal(Machines *machines, int signal, bool at_once);

/* SIGUSR1 or SIGUSR2, where that is not a handled signal. */
void machines_tell_warning(Machines *machines, int signal);

/* A user's. Its id comes back with the answer. */
void machines_ask(Machines *machines, QuestionMessage question);

/* For when a rank has failed before any step: moves the job to the fallback store, if its torch needs that.
 */
void machines_check_store(Machines *machines);

/* NULL unless this node hosts the job's store. */
SeenStore *machines_describe_store(const Machines *machines);

/* Up to the last tick. NULL unless this node leads. */
TimeSpent *machines_describe_time(const Machines *machines);
