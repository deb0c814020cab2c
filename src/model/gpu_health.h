/* What a GPU's driver says of it. */
#pragma once

#include "model/model.h"

#define GPU_HEALTH_FIELDS(VALUE, LINK, _) \
    VALUE(_, Numbers, xids, OPTIONAL)     \
    VALUE(_, MaybeCount, ecc_errors, OPTIONAL) /* that were not corrected */
RECORD(GpuHealth, GPU_HEALTH_FIELDS);
