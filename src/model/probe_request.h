/* What the agent asks of `heeler _capture`, which answers with a snapshot whose ranks are in the same order,
 * and of `heeler _record`, which answers with a recording. */
#pragma once

#include "model/profile.h"

#define CAPTURE_TIME_LIMIT (8 * SECOND)

#define PROBED_RANK_FIELDS(VALUE, LINK, _)                     \
    VALUE(_, Natural, pid, REQUIRED) /* 0 once it has ended */ \
    VALUE(_, Natural, rank, OPTIONAL)                          \
    VALUE(_, Int, page_fd, REQUIRED)
RECORD(ProbedRank, PROBED_RANK_FIELDS);
VALUE_LIST(ProbedRankList, ProbedRank);

/* A descriptor of /proc/PID/mem that an ancestor of the process opened. */
#define OPENED_MEMORY_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, pid, REQUIRED)         \
    VALUE(_, Natural, fd, REQUIRED)
RECORD(OpenedMemory, OPENED_MEMORY_FIELDS);
VALUE_LIST(OpenedMemoryList, OpenedMemory);

#define PROBE_REQUEST_FIELDS(VALUE, LINK, _)                                             \
    VALUE(_, Flag, native, ALWAYS)                                                       \
    VALUE(_, Flag, sampled, ALWAYS)                                                      \
    VALUE(_, Flag, ending, ALWAYS)                                                       \
    VALUE(_, Flag, brief, ALWAYS)                                                        \
    VALUE(_, RecordingTime, record_for, OPTIONAL)                                        \
    VALUE(_, RecordingRate, record_rate, OPTIONAL)                                       \
    VALUE(_, Natural, store_port, ALWAYS)                                                \
    VALUE(_, Numbers, announced, ALWAYS) /* pids, ascending: one may be below another */ \
    VALUE(_, OpenedMemoryList, memories, ALWAYS)                                         \
    VALUE(_, ProbedRankList, ranks, REQUIRED)
RECORD(ProbeRequest, PROBE_REQUEST_FIELDS);
