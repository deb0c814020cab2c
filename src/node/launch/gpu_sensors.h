/* Reads the health of the NVIDIA GPUs that workers will see. This blocks when the driver does, so it is for a
 * process that does nothing else, and that lets go of the GPUs by ending. */
#pragma once

#include "model/gpu_health.h"
#include "node/launch/gpu_list.h"
#include "node/launch/gpu_nvml.h"

typedef struct {
    NvmlDevice *device; /* NULL if it cannot be opened */
    int error; /* the last that NVML gave for it, unless an earlier one said that it is out of order */
    MaybeCount first_ecc_errors;
    GpuHealth health; /* its ages are as of `aged_at` */
} GpuSensor;

typedef struct {
    Nvml nvml;
    NvmlEventSet *events; /* NULL unless Xids are followed */
    Nanos aged_at;
    GpuSensor items[MAX_GPUS];
    size_t count;
} GpuSensors;

/* Returns false where NVML knows none of them. */
bool gpu_sensors_open(GpuSensors *sensors, const GpuList *visible);

/* NVML tells only of the Xids that come after this. */
void gpu_sensors_follow_xids(GpuSensors *sensors);

/* Does not wait for any. Returns whether there were some. */
bool gpu_sensors_take_xids(GpuSensors *sensors);

/* Reads each GPU's count of ECC errors, which also shows whether it still answers. */
void gpu_sensors_read(GpuSensors *sensors);

GpuSurvey *gpu_sensors_survey(GpuSensors *sensors);
