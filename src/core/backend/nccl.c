#include "core/backend/backend.h"

static const ErrorPhrase ERRORS[] = {
    {ERROR_TIMEOUT, "Watchdog caught collective operation timeout", NULL},
    {ERROR_TIMEOUT, "milliseconds before timing out", NULL},
    {ERROR_TIMEOUT, "NCCL timeout in", NULL},
    {ERROR_TIMEOUT, "collective timeout", "dump signal"},
    {ERROR_TIMEOUT, "watchdog detected operation timeout", NULL},
    {ERROR_TIMEOUT, "collective operation timed out", NULL},
    {ERROR_TIMEOUT, "NCCL operation timed out", NULL},
    {ERROR_TIMEOUT, "Operation timed out after", "NCCL"},
    {ERROR_TIMEOUT, "Work timed out during finalize", NULL},
    {ERROR_PEER_GONE, "Software caused connection abort", "socketStartConnect"},
    {ERROR_PEER_GONE, "Connection refused", "socketPollConnect"},
    {ERROR_PEER_GONE, "ncclRemoteError", NULL},
    {ERROR_PEER_GONE, "remote process exited", "NCCL"},
    {ERROR_PEER_GONE, "Connection closed by remote peer", NULL},
    {ERROR_PEER_GONE, "Connection reset by peer", "NCCL"},
    {ERROR_PEER_GONE, "NCCL communicator was aborted", NULL},
};

static const HardwarePhrase HARDWARE_ERRORS[] = {
    {"Cuda failure ", HARDWARE_GPU, true}, /* it also warns of calls that it then does without */
    {"Got completion from peer", HARDWARE_LINK, false},
    {"Got completion with error", HARDWARE_LINK, false},
    {"async fatal event", HARDWARE_LINK, false},
    {"NET/OFI Request", HARDWARE_LINK, false},
};

static const AilmentPhrase AILMENTS[] = {
    {AILMENT_GPU_MEMORY, "Cuda failure 2 'out of memory'"},
    {AILMENT_GPU_MEMORY, "Cuda failure 'out of memory'"},
    {AILMENT_GPU_MEMORY, "Failed to CUDA calloc"},
    {AILMENT_SHARED_MEMORY, "Error while creating shared memory segment"},
    {AILMENT_SHARED_MEMORY, "failed to extend /dev/shm/"},
    {AILMENT_BUG, "Duplicate GPU detected"},
    {AILMENT_BUG, "ncclInvalidUsage"},
    {AILMENT_BUG, "ncclInvalidArgument"},
    {AILMENT_NETWORK, "NET/IB"},
    {AILMENT_NETWORK, "NET/OFI"},
    {AILMENT_NETWORK, "NET/Socket"},
    {AILMENT_NETWORK, "socketStartConnect"},
    {AILMENT_GPU_OR_KERNEL, "ncclUnhandledCudaError"},
};

static const BackendRecorder RECORDER = {
    .slot = RECORDER_NCCL,
    .lists_transfers = true,
    .has_sites = true,
    .counters_lag = true,
};

static const char *const LIBRARIES[] = {"/libnccl"};
static const char *const THREADS[] = {"pt_nccl_", "NCCL "};

const Backend BACKEND_NCCL = {
    .name = "nccl",
    .is_asynchronous = true,
    .recorder = &RECORDER,
    .errors = ROWS(ERRORS),
    .hardware_errors = ROWS(HARDWARE_ERRORS),
    .ailments = ROWS(AILMENTS),
    .libraries = ROWS(LIBRARIES),
    .threads = ROWS(THREADS),
};
