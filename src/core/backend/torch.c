/* What PyTorch puts around all its backends: torch.distributed, the store and RPC. */
#include "core/backend/backend.h"

#define C10D "torch/distributed/distributed_c10d.py"

static const ErrorPhrase ERRORS[] = {
    /* The store */
    {ERROR_TIMEOUT, "wait timeout after", "keys:"},
    {ERROR_TIMEOUT, "Socket Timeout", "Dist"},
    {ERROR_TIMEOUT, "RuntimeError: Socket Timeout", NULL},
    {ERROR_TIMEOUT, "DistStoreError: Wait timeout", NULL},
    {ERROR_TIMEOUT, "seconds waiting for clients", NULL},
    {ERROR_TIMEOUT, "Timed out initializing process group", NULL},
    {ERROR_TIMEOUT, "The client socket has timed out", NULL},
    {ERROR_PEER_GONE, "Did the remote server shutdown or crash?", NULL},
    {ERROR_PEER_GONE, "Connection reset by peer", "DistNetworkError"},
    {ERROR_PEER_GONE, "Broken pipe", "DistNetworkError"},
    {ERROR_PEER_GONE, "RuntimeError: Connection reset by peer", NULL},
    {ERROR_PEER_GONE, "RuntimeError: Broken pipe", NULL},
    /* heeler.testing's wait_until */
    {ERROR_PEER_GONE, ", which has gone; ", "gave up waiting for"},
    /* RPC */
    {ERROR_TIMEOUT, "RPC ran for more than", NULL},
    {ERROR_TIMEOUT, "rpc.remote() timed out", NULL},
    {ERROR_PEER_GONE, "EOF: end of file", "tensorpipe"},
    {ERROR_PEER_GONE, "eof (this error originated at tensorpipe", NULL},
    {ERROR_PEER_GONE, "pipe closed", "tensorpipe"},
    {ERROR_PEER_GONE, "ECONNRESET", "tensorpipe"},
    {ERROR_PEER_GONE, "ECONNREFUSED", "tensorpipe"},
    {ERROR_PEER_GONE, "EPIPE", "tensorpipe"},
    {ERROR_PEER_GONE, "Connection refused", "tensorpipe"},
    {ERROR_PEER_GONE, "Connection reset by peer", "tensorpipe"},
    {ERROR_PEER_GONE, "Broken pipe", "tensorpipe"},
};

static const AilmentPhrase AILMENTS[] = {
    {AILMENT_HOST_MEMORY, "DefaultCPUAllocator: can't allocate memory"},
    {AILMENT_HOST_MEMORY, "DefaultCPUAllocator: not enough memory"},
    {AILMENT_GPU_MEMORY, "torch.OutOfMemoryError"},
    {AILMENT_GPU_MEMORY, "torch.cuda.OutOfMemoryError"},
    {AILMENT_SHARED_MEMORY, "out of shared memory"},
    {AILMENT_SHARED_MEMORY, "insufficient shared memory"},
    {AILMENT_SHARED_MEMORY, "unable to allocate shared memory"},
    {AILMENT_SHARED_MEMORY, "unable to write to file </torch_"},
    {AILMENT_CHILD_KILLED, "is killed by signal: Killed"},
    {AILMENT_CHILD_KILLED, "terminated with signal SIGKILL"},
    {AILMENT_INTERRUPT, "is killed by signal: Terminated"},
    {AILMENT_FITFUL_BUG, "is killed by signal: "},
    {AILMENT_CHILD_LOST, "DataLoader worker (pid(s) "},
    /* torch.save keeps the system's reason to itself, which is nearly always a lack of space. */
    {AILMENT_DISK_REFUSES, "PytorchStreamWriter failed writing file"},
    {AILMENT_DISK_REFUSES, "] . unexpected pos"},
};

static const PythonCall PYTHON_CALLS[] = {
    {DOING_JOIN, {C10D, "init_process_group new_group new_subgroups* split_group"}, false},
    {DOING_TEARDOWN, {C10D, "destroy_process_group"}, false},
    {DOING_PEER_CALL, {C10D, "monitored_barrier"}, false},
    {DOING_TRANSFER, {C10D, "send recv send_object_list recv_object_list"}, false},
    {DOING_COLLECTIVE,
     {C10D,
      "all_reduce* all_gather* all_to_all* barrier broadcast* gather* reduce* scatter* _all_gather_base"},
     false},
    {DOING_COLLECTIVE,
     {"torch/distributed/utils.py", "_verify_param_shape_across_processes _sync_params_and_buffers"},
     true},
    {DOING_COLLECTIVE,
     {"torch/nn/parallel/distributed.py", "_distributed_broadcast_coalesced _pre_forward"},
     true},
    {DOING_BACKWARD, {"torch/autograd/", "_engine_run_backward backward grad"}, true},
    {DOING_WORK_WAIT, {"torch/futures/", "wait wait_all"}, true},
    {DOING_WORK_WAIT, {"torch/distributed/", "wait _wait_batch_p2p"}, true},
    {DOING_WORK_WAIT, {"torch/distributed/", "wait_tensor"}, false}, /* it calls an operator */
    {DOING_DEVICE_WAIT, {"torch/cuda/", "synchronize"}, true},
    {DOING_DEVICE_WAIT, {"torch/accelerator/", "synchronize"}, true},
    {DOING_PEER_CALL, {"torch/distributed/rpc/", "rpc_* remote shutdown init_rpc"}, false},
    {DOING_PEER_CALL, {"torch/distributed/rpc/", "*"}, false},
    {DOING_PEER_CALL, {"torch/distributed/", "*"}, true},
    {DOING_PEER_CALL, {"torch/nn/parallel/distributed.py", "*"}, true},
    {DOING_LOADER_WAIT,
     {"torch/utils/data/dataloader.py", "_get_data _try_get_data _shutdown_workers"},
     false},
};

static const SourceCall SOURCE_CALLS[] = {
    {DOING_PEER_CALL, "store.wait("},  {DOING_PEER_CALL, "store.get("},  {DOING_PEER_CALL, "store().wait("},
    {DOING_PEER_CALL, "store().get("}, {DOING_PEER_CALL, "TCPStore("},   {DOING_PEER_CALL, ".is_completed()"},
    {DOING_WORK_WAIT, ".wait()"},      {DOING_PEER_CALL, ".wait("},      {DOING_DEVICE_WAIT, ".item()"},
    {DOING_DEVICE_WAIT, ".cpu()"},     {DOING_DEVICE_WAIT, ".tolist()"}, {DOING_DEVICE_WAIT, "synchronize("},
};

static const NativeCall NATIVE_CALLS[] = {
    {DOING_WORK_WAIT, .parts = {"c10d::", "Work::wait"}},
    {DOING_PEER_CALL, .parts = {"c10d::"}},
};

static const char *const LIBRARIES[] = {"/libtorch", "/libc10"};
static const char *const THREADS[] = {"pt_tcpstore"};

const Backend BACKEND_TORCH = {
    .errors = ROWS(ERRORS),
    .ailments = ROWS(AILMENTS),
    .python_calls = ROWS(PYTHON_CALLS),
    .source_calls = ROWS(SOURCE_CALLS),
    .native_calls = ROWS(NATIVE_CALLS),
    .libraries = ROWS(LIBRARIES),
    .threads = ROWS(THREADS),
};
