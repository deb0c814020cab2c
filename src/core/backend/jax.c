/* JAX and XLA. A call only queues its work, so a rank waits wherever it next needs a result, or room in the
 * queue. The collectives under it are gloo's or NCCL's. */
#include "core/backend/backend.h"

static const ErrorPhrase ERRORS[] = {
    /* The coordination service, which TensorFlow has too */
    {ERROR_TIMEOUT, "Barrier timed out. Id:", NULL},
    {ERROR_TIMEOUT, "Shutdown barrier", "failed"},
    {ERROR_TIMEOUT, "GetKeyValue() timed out", NULL},
    {ERROR_TIMEOUT, "DEADLINE_EXCEEDED", "CoordinationService"},
    {ERROR_TIMEOUT, "JAX distributed service detected fatal errors", "DEADLINE_EXCEEDED"},
    {ERROR_PEER_GONE, "JAX distributed service detected fatal errors", NULL},
    {ERROR_PEER_GONE, "stopped sending heartbeats", NULL},
    {ERROR_PEER_GONE, "Failed to send RPC to coordination service", NULL},
    /* Collectives */
    {ERROR_TIMEOUT, "Getting local topologies failed", NULL},
    {ERROR_TIMEOUT, "Termination timeout for", "exceeded"},
    {ERROR_PEER_GONE, "Connection closed by peer", "Gloo"},
    {ERROR_PEER_GONE, "Connection reset by peer", "Gloo"},
};

static const AilmentPhrase AILMENTS[] = {
    {AILMENT_GPU_MEMORY, "RESOURCE_EXHAUSTED: Out of memory"},
};

static const PythonCall PYTHON_CALLS[] = {
    {DOING_OWN_WORK, {"/jax/_src/compiler.py", "backend_compile*"}, true},
    {DOING_JOIN, {"/jax/_src/distributed.py", "initialize"}, false},
    {DOING_TEARDOWN, {"/jax/_src/distributed.py", "shutdown"}, false},
    {DOING_TEARDOWN, {"/jax/_src/api.py", "clean_up"}, false},
    /* The first use of a device exchanges the ranks' topologies. */
    {DOING_JOIN, {"/jaxlib/xla_client.py", "make_cpu_client make_c_api_client"}, true},
    {DOING_PEER_CALL,
     {"/jax/experimental/multihost_utils.py",
      "sync_global_devices assert_equal broadcast_one_to_all process_allgather"},
     false},
    {DOING_DEVICE_WAIT, {"/jax/_src/api.py", "block_until_ready try_to_block"}, true},
    {DOING_DEVICE_WAIT, {"/jax/_src/array.py", "_value"}, true},
    {DOING_DEVICE_WAIT, {"/jax/_src/dispatch.py", "block_until_ready"}, true},
    {DOING_DEVICE_WAIT, {"/jax/_src/interpreters/pxla.py", "__call__"}, true},
};

static const SourceCall SOURCE_CALLS[] = {
    {DOING_DEVICE_WAIT, ".block_until_ready()"},
    {DOING_PEER_CALL, ".wait_at_barrier("},
    {DOING_PEER_CALL, ".blocking_key_value_get"},
};

static const NativeCall NATIVE_CALLS[] = {
    {DOING_PEER_CALL, .parts = {"CoordinationServiceAgent::", "Barrier"}},
    {DOING_PEER_CALL, .parts = {"CoordinationServiceAgent::GetKeyValue"}},
    {DOING_DEVICE_WAIT, .parts = {"::AwaitBuffersReady"}},
    {DOING_DEVICE_WAIT, .parts = {"::BlockUntilReady"}},
    {DOING_DEVICE_WAIT, .parts = {"::PyArray_bf_getbuffer"}},
    {DOING_DEVICE_WAIT, .parts = {"::PjitFunction::Call"}},
};

static const char *const LIBRARIES[] = {"/jaxlib/", "/jax_plugins/", "/libtpu"};
static const char *const POOLS[] = {"tf_XLA", "tf_xla", "py_xla"};

const Backend BACKEND_JAX = {
    .ends_together = true,
    .errors = ROWS(ERRORS),
    .ailments = ROWS(AILMENTS),
    .python_calls = ROWS(PYTHON_CALLS),
    .source_calls = ROWS(SOURCE_CALLS),
    .native_calls = ROWS(NATIVE_CALLS),
    .libraries = ROWS(LIBRARIES),
    .pools = ROWS(POOLS),
};
