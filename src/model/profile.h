/* Where the ranks' time goes: what one node sampled, and what is made of all nodes' samples. */
#pragma once

#include "model/model.h"

#define RECORDING_TIME_MAX (10 * MINUTE)
#define RECORDING_RATE_MAX 1000

INTEGER(RecordingTime, Nanos, 0, RECORDING_TIME_MAX);
INTEGER(RecordingRate, int, 0, RECORDING_RATE_MAX); /* samples of each rank in a second */

#define RECORDING_FIELDS(VALUE, LINK, _) VALUE(_, Name, host, OPTIONAL) /* the agent sets it */
RECORD(Recording, RECORDING_FIELDS);
LINK_LIST(RecordingList, Recording);

#define HOLDUP_KIND_WORDS(WORD)           \
    WORD(HOLDUP_CODE, "code")             \
    WORD(HOLDUP_DATA, "data")             \
    WORD(HOLDUP_GC, "gc")                 \
    WORD(HOLDUP_CHECKPOINT, "checkpoint") \
    WORD(HOLDUP_CPU, "cpu")
ENUM(HoldupKind, HOLDUP_KIND_WORDS);

/* One thing that holds the job back. */
#define HOLDUP_FIELDS(VALUE, LINK, _)                  \
    VALUE(_, Numbers, ranks, REQUIRED) /* ascending */ \
    VALUE(_, HoldupKind, kind, REQUIRED)               \
    VALUE(_, Code, file, ALWAYS)                       \
    VALUE(_, MaybeInteger, line, ALWAYS)               \
    VALUE(_, Code, function, ALWAYS)                   \
    VALUE(_, Text, source, OPTIONAL)                   \
    VALUE(_, Share, share, REQUIRED)                   \
    VALUE(_, Text, summary, REQUIRED)
RECORD(Holdup, HOLDUP_FIELDS);
LINK_LIST(HoldupList, Holdup);

#define PROFILE_FIELDS(VALUE, LINK, _)     \
    VALUE(_, MaybeSeconds, step_s, ALWAYS) \
    VALUE(_, HoldupList, findings, REQUIRED)
RECORD(Profile, PROFILE_FIELDS);
