/* What a GPU's driver says of it. */
#pragma once

#include "model/model.h"

#define SEEN_XID_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, xid, REQUIRED)    \
    VALUE(_, Seconds, age_s, ALWAYS)
RECORD(SeenXid, SEEN_XID_FIELDS);
VALUE_LIST(SeenXidList, SeenXid);

#define GPU_HEALTH_FIELDS(VALUE, LINK, _)                                                       \
    VALUE(_, Natural, number, ALWAYS)                                                           \
    VALUE(_, Name, uuid, OPTIONAL)                                                              \
    VALUE(_, Text, problem, OPTIONAL)          /* why the driver cannot use it */               \
    VALUE(_, SeenXidList, xids, OPTIONAL)      /* of this attempt, oldest first */              \
    VALUE(_, MaybeCount, ecc_errors, OPTIONAL) /* not corrected, since the driver was loaded */ \
    VALUE(_, Count, new_ecc_errors, OPTIONAL)  /* those of this attempt */                      \
    VALUE(_, Flag, is_guessed, OPTIONAL)       /* the rank may use another */
RECORD(GpuHealth, GPU_HEALTH_FIELDS);
LINK_LIST(GpuHealthList, GpuHealth);

/* What `heeler _gpus --follow` tells the agent, of the GPUs that workers see and in their order. */
#define GPU_SURVEY_FIELDS(VALUE, LINK, _)                                                              \
    VALUE(_, Nanos, time, REQUIRED)                                                                    \
    VALUE(_, Nanos, asked, ALWAYS) /* the time in the last question that it has read the counts for */ \
    VALUE(_, GpuHealthList, gpus, REQUIRED)
RECORD(GpuSurvey, GPU_SURVEY_FIELDS);
