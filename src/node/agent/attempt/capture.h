/* Takes this node's part of a snapshot. The reading is done by `heeler _capture`, which may block or crash;
 * this adds what the agent knows itself, and always answers unless it is cancelled. */
#pragma once

#include "core/secret/secrets.h"
#include "node/agent/attempt/gpu_watch.h"
#include "node/agent/attempt/phase.h"
#include "node/agent/attempt/probe_run.h"

typedef struct {
    void (*probe_failed)(void *context, const char *problem); /* the snapshot will have no stacks */
    void (*captured)(void *context, int id, Snapshot *snapshot);
} CaptureCallbacks;

typedef enum {
    CAPTURE_NONE,
    CAPTURE_PROBING,
    CAPTURE_SETTLING
} CaptureStage;

typedef struct {
    Loop *loop;
    const char *host;
    Output *output;
    Secrets *secrets;
    ProbeRun run;
    Children *children;
    Phase *phase;
    const Ranks *ranks;
    const CaptureCallbacks *callbacks;
    void *context;

    CaptureStage stage;
    int id;
    Timer timer;
    Nanos exits_due;
    GpuWatch gpus;
    Snapshot *probed; /* NULL unless the probe has answered */
} Capture;

/* Call once the ranks have been started, and once they have gone. */
void capture_open(Capture *capture);
void capture_close(Capture *capture);

/* Replaces a capture that is under way. The probe's answer may take `room` bytes. */
void capture_begin(Capture *capture, const CaptureOrder *order, size_t room);
void capture_cancel(Capture *capture);

/* Call when children have been reaped. */
void capture_check(Capture *capture);
