/* Knows the health of this node's GPUs. NVML may block, and tells of an Xid only to a process that was
 * already listening, so `heeler _gpus --follow` runs beside the ranks. It ends with them, or no GPU could be
 * reset between attempts. Start from {0}. */
#pragma once

#include "base/loop.h"
#include "model/snapshot.h"
#include "node/agent/helpers.h"

typedef struct {
    Loop *loop;
    Helpers *helpers;
    void (*answered)(void *context);
    void *context;

    pid_t pid; /* 0 unless it runs */
    Watch socket;
    Nanos asked;
    GpuSurvey *latest;
} GpuWatch;

void gpu_watch_start(GpuWatch *watch, Loop *loop, Helpers *helpers, void (*answered)(void *), void *context);
void gpu_watch_stop(GpuWatch *watch);

void gpu_watch_ask(GpuWatch *watch);

/* Until when the answer is worth waiting for; 0 if it has come, or will not. */
Nanos gpu_watch_due(const GpuWatch *watch);

/* The latest on the rank's GPU, as a new record, or NULL. */
GpuHealth *gpu_watch_describe(const GpuWatch *watch, const SeenRank *rank);
