/* TensorFlow's collectives, as MultiWorkerMirroredStrategy uses them. jax.c has the coordination service. */
#include "core/backend/backend.h"

#define PYTHON "/tensorflow/python/"

static const ErrorPhrase ERRORS[] = {
    {ERROR_TIMEOUT, "Collective has timed out", NULL},
    {ERROR_PEER_GONE, "Collective ops is aborted by", NULL},
    {ERROR_PEER_GONE, "Error reported from /job:", NULL},
};

static const AilmentPhrase AILMENTS[] = {
    {AILMENT_GPU_MEMORY, "OOM when allocating tensor"},
};

static const PythonCall PYTHON_CALLS[] = {
    {DOING_OWN_WORK, {PYTHON "data/ops/iterator_ops.py", "_next_internal"}, false},
    {DOING_JOIN, {PYTHON "distribute/collective_all_reduce_strategy.py", "_initialize_multi_worker"}, false},
    {DOING_PEER_CALL, {PYTHON "ops/gen_collective_ops.py", "*"}, false},
    {DOING_DEVICE_WAIT, {PYTHON "eager/execute.py", "quick_execute execute_with_cancellation"}, true},
    {DOING_DEVICE_WAIT, {PYTHON "framework/ops.py", "_numpy"}, true},
};

static const char *const LIBRARIES[] = {"/libtensorflow"};

const Backend BACKEND_TENSORFLOW = {
    .errors = ROWS(ERRORS),
    .ailments = ROWS(AILMENTS),
    .python_calls = ROWS(PYTHON_CALLS),
    .libraries = ROWS(LIBRARIES),
};
