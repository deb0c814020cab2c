/* What became of a drill's faults. docs/reference/faults.md says what each field means. */
#pragma once

#include "model/incident.h"
#include "model/report.h"

MAYBE(MaybeNumbers, Numbers);
MAYBE(MaybeConfidence, Confidence);

#define DRILL_RESULT_FIELDS(VALUE, LINK, _)         \
    VALUE(_, Name, fault, REQUIRED)                 \
    VALUE(_, Flag, fired, ALWAYS)                   \
    VALUE(_, Numbers, ranks, OPTIONAL)              \
    VALUE(_, MaybeStepNumber, step, OPTIONAL)       \
    VALUE(_, Flag, preempted, OPTIONAL)             \
    VALUE(_, Flag, skipped, OPTIONAL)               \
    VALUE(_, MaybeSeconds, noticed_s, OPTIONAL)     \
    VALUE(_, MaybeNumbers, blamed, OPTIONAL)        \
    VALUE(_, MaybeFlag, right_culprit, OPTIONAL)    \
    VALUE(_, MaybeConfidence, confidence, OPTIONAL) \
    VALUE(_, Text, verdict, OPTIONAL)               \
    VALUE(_, MaybeSeconds, recovered_s, OPTIONAL)   \
    VALUE(_, Name, checkpoint, OPTIONAL)            \
    LINK(_, Resumption, kept, OPTIONAL)             \
    VALUE(_, MaybeStepNumber, first_step, OPTIONAL) \
    VALUE(_, MaybeCount, lost_steps, OPTIONAL)      \
    VALUE(_, MaybeFlag, resumed, OPTIONAL)          \
    VALUE(_, Flag, counted_on, OPTIONAL)            \
    VALUE(_, Text, problem, OPTIONAL)               \
    VALUE(_, Flag, settled, INTERNAL) /* the job can add nothing to it */
RECORD(DrillResult, DRILL_RESULT_FIELDS);
LINK_LIST(DrillResultList, DrillResult);

#define DRILL_SUMMARY_FIELDS(VALUE, LINK, _)  \
    VALUE(_, DrillResultList, faults, ALWAYS) \
    VALUE(_, TextList, advice, ALWAYS)        \
    VALUE(_, Name, folder, ALWAYS)
RECORD(DrillSummary, DRILL_SUMMARY_FIELDS);
