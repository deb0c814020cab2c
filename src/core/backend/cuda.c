/* The GPU's runtime, which lies under every backend on a device. */
#include "core/backend/backend.h"

static const HardwarePhrase HARDWARE_ERRORS[] = {
    {"CUDA error: driver shutting down", HARDWARE_NONE, false},
    {"CUDA error: Invalid access of peer GPU memory", HARDWARE_LINK, false},
    {"CUDA error: uncorrectable NVLink error", HARDWARE_LINK, false},
    {"CUDA error: ", HARDWARE_GPU, false},
    {"HIP error: ", HARDWARE_GPU, false},
    {"CUDA out of memory", HARDWARE_GPU, false},
    {"HIP out of memory", HARDWARE_GPU, false},
};

/* Most are the runtime's own words, which torch, NCCL and others pass on. */
static const AilmentPhrase AILMENTS[] = {
    {AILMENT_GPU, "uncorrectable ECC error"},
    {AILMENT_GPU, "uncorrectable NVLink error"},
    {AILMENT_GPU, "CUDA_ERROR_ECC_UNCORRECTABLE"},
    {AILMENT_GPU, "CUDA_ERROR_NVLINK_UNCORRECTABLE"},
    {AILMENT_GPU, "GPU is lost"},
    {AILMENT_GPU, "fallen off the bus"},
    {AILMENT_GPU, "GPU requires reset"},
    {AILMENT_DRIVER, "system not yet initialized"},
    {AILMENT_DRIVER, "unsupported display driver / cuda driver combination"},
    {AILMENT_DRIVER, "Driver/library version mismatch"},
    {AILMENT_GPU_MEMORY, "CUDA out of memory"},
    {AILMENT_GPU_MEMORY, "HIP out of memory"},
    {AILMENT_GPU_MEMORY, "XPU out of memory"},
    {AILMENT_GPU_MEMORY, "CUDA error: out of memory"},
    {AILMENT_GPU_MEMORY, "CUDA driver error: out of memory"},
    {AILMENT_GPU_MEMORY, "HIP error: out of memory"},
    {AILMENT_GPU_MEMORY, "[CUDA]: out of memory"},
    {AILMENT_GPU_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
    {AILMENT_GPU_MEMORY, "_STATUS_ALLOC_FAILED"},
    {AILMENT_KERNEL, "device-side assert triggered"},
    {AILMENT_KERNEL, "an illegal memory access"},
    {AILMENT_KERNEL, "an illegal instruction"},
    {AILMENT_KERNEL, "misaligned address"},
    {AILMENT_KERNEL, "CUDA_ERROR_ILLEGAL_"},
    {AILMENT_KERNEL, "invalid device ordinal"},
    {AILMENT_KERNEL, "invalid device function"},
    {AILMENT_KERNEL, "invalid configuration argument"},
    {AILMENT_KERNEL, "CUDA error: invalid argument"},
    {AILMENT_KERNEL, "too many resources requested for launch"},
    {AILMENT_KERNEL, "no kernel image is available"},
    {AILMENT_KERNEL, "when stream is capturing"},
    {AILMENT_KERNEL, "previous error during capture"},
    {AILMENT_KERNEL, "CUBLAS_STATUS_INVALID_VALUE"},
    {AILMENT_KERNEL, "CUBLAS_STATUS_NOT_SUPPORTED"},
    {AILMENT_GPU_UNAVAILABLE, "busy or unavailable"},
    {AILMENT_GPU_UNAVAILABLE, "no CUDA-capable device"},
    {AILMENT_GPU_UNAVAILABLE, "No CUDA GPUs are available"},
    {AILMENT_GPU_UNAVAILABLE, "CUDA unknown error"},
    {AILMENT_GPU_UNAVAILABLE, "CUDA driver initialization failed"},
    {AILMENT_GPU_OR_KERNEL, "Invalid access of peer GPU memory"},
    {AILMENT_GPU_OR_KERNEL, "unspecified launch failure"},
    {AILMENT_GPU_OR_KERNEL, "CUDA_ERROR_LAUNCH_FAILED"},
    {AILMENT_GPU_OR_KERNEL, "_STATUS_EXECUTION_FAILED"},
};

static const NativeCall NATIVE_CALLS[] = {{DOING_DEVICE_WAIT, .module = "/libcuda.so"}};
static const char *const LIBRARIES[] = {"/libcuda"};
static const char *const THREADS[] = {"cuda"};

const Backend BACKEND_CUDA = {
    .hardware_errors = ROWS(HARDWARE_ERRORS),
    .ailments = ROWS(AILMENTS),
    .native_calls = ROWS(NATIVE_CALLS),
    .libraries = ROWS(LIBRARIES),
    .threads = ROWS(THREADS),
};
