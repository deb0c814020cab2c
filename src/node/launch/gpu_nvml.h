/* The few declarations of NVIDIA's nvml.h that are needed, so that building needs no CUDA toolkit. Any of
 * these calls may block for as long as the driver does. */
#pragma once

#include <stdbool.h>

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_INSUFFICIENT_POWER = 8,
    NVML_ERROR_DRIVER_NOT_LOADED = 9,
    NVML_ERROR_IRQ_ISSUE = 11,
    NVML_ERROR_GPU_IS_LOST = 15,
    NVML_ERROR_RESET_REQUIRED = 16,
    NVML_ERROR_UNKNOWN = 999,
};

enum {
    NVML_MEMORY_ERROR_TYPE_UNCORRECTED = 1,
    NVML_VOLATILE_ECC = 0,
    NVML_EVENT_XID = 8,
};

typedef struct NvmlDevice NvmlDevice;
typedef struct NvmlEventSet NvmlEventSet;

typedef struct {
    char legacy_bus_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    char bus_id[32];
} NvmlPciInfo;

typedef struct {
    NvmlDevice *device;
    unsigned long long type;
    unsigned long long xid;
    unsigned gpu_instance;
    unsigned compute_instance;
} NvmlEvent;

/* Only the first two are required: what an old driver cannot tell stays unknown. */
typedef struct {
    int (*init)(void);
    int (*count)(unsigned *count);
    int (*shutdown)(void);
    const char *(*error_text)(int code);
    int (*device)(unsigned index, NvmlDevice **device);
    int (*uuid)(NvmlDevice *device, char *uuid, unsigned size);
    int (*pci)(NvmlDevice *device, NvmlPciInfo *pci);
    int (*instance_limit)(NvmlDevice *device, unsigned *limit);
    int (*instance)(NvmlDevice *device, unsigned index, NvmlDevice **instance);
    int (*ecc_errors)(NvmlDevice *device, int error_type, int counter_type, unsigned long long *count);
    int (*remapped_rows)(NvmlDevice *device, unsigned *corrected, unsigned *uncorrected, unsigned *is_pending,
                         unsigned *has_failed);
    int (*events_create)(NvmlEventSet **set);
    int (*events_register)(NvmlDevice *device, unsigned long long types, NvmlEventSet *set);
    int (*events_wait)(NvmlEventSet *set, NvmlEvent *event, unsigned milliseconds);
} Nvml;

/* The library stays loaded: it may have started threads. */
bool nvml_load(Nvml *nvml);

const char *nvml_error_text(const Nvml *nvml, int code);
