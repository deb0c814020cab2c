#include "core/profile/time_use.h"

#include <string.h>

#include "core/backend/packages.h"
#include "core/verdict/frames.h"
#include "core/verdict/pattern.h"

static const Pattern LOADING[] = {
    {"torch/utils/data/dataloader.py", "__next__ __iter__"},
    {"/torchdata/", "__next__ __iter__"},
    {"/datasets/", "__iter__ __getitem__ __getitems__"},
    {"/webdataset/", "iterator"},
    {"/grain/", "__next__"},
    {"/tensorflow/python/data/ops/", "__next__"},
};

/* A prefetcher of the user's own. */
static const Pattern QUEUES[] = {{"/queue.py", "get"}, {"/multiprocessing/queues.py", "get"}};

static const Pattern SAVING[] = {
    {"torch/serialization.py", "save"},
    {"/safetensors/", "save*"},
    {"torch/distributed/checkpoint/", "save save_state_dict async_save get_state_dict"},
    {"/accelerate/", "save_state save_model"},
    {"/transformers/", "save_pretrained save_model"},
    {"/fabric.py", "save"},
    {"/orbax/checkpoint/", "save wait_until_finished"},
    {"/heeler/_hooks/keep/copying.py", "*"},
    {"", "save_checkpoint* _save_checkpoint* save_ckpt*"},
};

static const Pattern TRANSFERRING[] = {
    {"torch/distributed/distributed_c10d.py", "isend irecv batch_isend_irecv"},
    {"torch/distributed/pipelining/", "*"},
    {"torch/distributed/rpc/", "*"},
    {"/pipeline_parallel/", "*"},
    {"/deepspeed/runtime/pipe/", "*"},
};

/* These are too common to be waits by themselves, as .item() is. */
static const char *const SYNCING_LINES[] = {"float(", "int(",   "bool(",   "if ",      "assert ",
                                            ".to(",   ".cuda(", ".numpy(", "nonzero(", "torch.tensor("};
static const Pattern SYNCING[] = {{"/torch/_tensor.py", "__format__ __repr__"}};

static const Pattern LOADER_WORKER = {"/torch/utils/data/_utils/worker.py", "_worker_loop"};

static bool has_any(const Stack *stack, const Pattern *patterns, size_t count) {
    FOR_EACH (frame, stack->frames)
        if (patterns_match(patterns, count, frame))
            return true;
    return false;
}

Occupation occupation_read(const Stack *stack) {
    bool waits_inside = stack->doing == DOING_THREAD_WAIT || stack->doing == DOING_PROCESS_WAIT;
    const char *source = text_or(OR_EMPTY(LIST_LAST(stack->frames))->source, "");
    return (Occupation){
        .doing = stack->doing,
        .has_frames = stack->frames.count > 0,
        .has_own_code = stack->has_own_user_code,
        /* PyTorch's wrappers run Python of their own between their waits. */
        .may_poll = stack->doing != DOING_BACKWARD &&
                    !(stack->doing == DOING_PEER_CALL && stack->backend == &BACKEND_TORCH && stack->call),
        .may_sync =
            (contains_any(source, SYNCING_LINES, COUNT_OF(SYNCING_LINES)) && !strstr(source, "sleep(")) ||
            has_any(stack, SYNCING, COUNT_OF(SYNCING)),
        .loads = has_any(stack, LOADING, COUNT_OF(LOADING)) ||
                 (waits_inside && has_any(stack, QUEUES, COUNT_OF(QUEUES))),
        .saves = has_any(stack, SAVING, COUNT_OF(SAVING)),
        .transfers = stack->doing == DOING_TRANSFER || has_any(stack, TRANSFERRING, COUNT_OF(TRANSFERRING)),
        .works_for_loader = stack_has(stack, &LOADER_WORKER),
    };
}

/* CUDA may spin while it waits. Without a GPU, a line with .item() that is awake is computing. */
static bool awaits_device(const Occupation *occupation, unsigned signs) {
    if (occupation->doing == DOING_DEVICE_WAIT)
        return !(signs & SIGN_AWAKE) || signs & SIGN_OFF_GIL;
    if (occupation->doing != DOING_OWN_WORK || occupation->loads || !occupation->has_frames)
        return false;
    return signs & SIGN_AWAITS_POOL || (occupation->may_sync && signs & SIGN_OFF_GIL);
}

static TimeUse use_of_call(const Occupation *occupation, unsigned signs) {
    bool is_awake = signs & SIGN_AWAKE;
    if (signs & SIGN_IN_MPI)
        return USE_WAITING;
    if (awaits_device(occupation, signs))
        return signs & SIGN_UNQUEUED ? USE_DEVICE : USE_WAITING;
    if (doing_involves_peers(occupation->doing) || occupation->doing == DOING_TEARDOWN)
        return is_awake && !occupation->may_poll ? USE_COMPUTE : USE_WAITING;
    return occupation->has_frames ? USE_COMPUTE : USE_OTHER;
}

TimeUse time_use_of(const Occupation *occupation, unsigned signs) {
    if (signs & SIGN_STOPPED)
        return USE_OTHER;
    if (signs & SIGN_SAVING || occupation->saves)
        return USE_CHECKPOINT;
    TimeUse use = use_of_call(occupation, signs);
    bool waits = use == USE_WAITING || use == USE_DEVICE;
    /* Another thread's collection holds up only one that needs the GIL. */
    if (signs & SIGN_COLLECTING && (!waits || signs & SIGN_AWAKE))
        return USE_GC;
    return occupation->loads && !waits ? USE_DATA : use;
}

bool occupation_supplies(const Occupation *occupation) {
    bool waits = doing_waits_for_thread(occupation->doing) || occupation->doing == DOING_PROCESS_WAIT;
    return occupation->works_for_loader ? occupation->has_own_code || !waits
                                        : occupation->has_own_code && !waits;
}
