#include "core/verdict/ailment.h"

#include <signal.h>
#include <string.h>

#include "base/exit_code.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "core/verdict/driver.h"
#include "core/verdict/hardware.h"
#include "core/verdict/rank.h"
#include "core/verdict/traceback.h"

#define TELLING_LINES 3
#define EXAMINED_CULPRITS 64

#define HELPS {true, true}
#define MAY_HELP {false, false}
#define IS_NO_HELP {true, false}

static const struct {
    FailureCause cause;
    MaybeFlag restart;
    const char *detail;
} AILMENTS[] = {
    [AILMENT_NONE] = {DUE_TO_NOTHING, MAY_HELP, NULL},
    [AILMENT_UNKNOWN] = {DUE_TO_UNKNOWN, MAY_HELP, NULL},
    [AILMENT_BUG] = {DUE_TO_CODE, IS_NO_HELP, NULL},
    [AILMENT_FITFUL_BUG] = {DUE_TO_CODE, MAY_HELP, NULL},
    [AILMENT_KERNEL] = {DUE_TO_CODE, IS_NO_HELP, "a kernel or a call to CUDA is at fault, and not the GPU"},
    [AILMENT_NONFINITE] = {DUE_TO_CODE, MAY_HELP, "the training has diverged"},
    [AILMENT_GPU_MEMORY] = {DUE_TO_MEMORY, IS_NO_HELP, "the device ran out of it"},
    [AILMENT_HOST_MEMORY] = {DUE_TO_MEMORY, MAY_HELP, "the host or the job's cgroup ran out of it"},
    [AILMENT_SHARED_MEMORY] = {DUE_TO_MEMORY, IS_NO_HELP, "/dev/shm is too small"},
    [AILMENT_DISK_FULL] = {DUE_TO_DISK, IS_NO_HELP, "a file system or a quota is full"},
    [AILMENT_DISK_REFUSES] = {DUE_TO_DISK, IS_NO_HELP, "a file could not be written"},
    [AILMENT_STORAGE] = {DUE_TO_DISK, MAY_HELP, "the storage has failed, or does not answer"},
    [AILMENT_GPU] = {DUE_TO_GPU, HELPS, "the hardware has failed"},
    [AILMENT_GPU_OR_KERNEL] = {DUE_TO_UNKNOWN, MAY_HELP, "either a kernel or the GPU"},
    [AILMENT_GPU_UNAVAILABLE] = {DUE_TO_UNKNOWN, MAY_HELP, "the GPU is hidden, in use or out of order"},
    [AILMENT_DRIVER] = {DUE_TO_NODE, HELPS, "its GPUs' driver is not in working order"},
    [AILMENT_NODE] = {DUE_TO_NODE, HELPS, NULL},
    [AILMENT_NETWORK] = {DUE_TO_NETWORK, HELPS, NULL},
    [AILMENT_PORT] = {DUE_TO_NETWORK, MAY_HELP, "a port is taken"},
    [AILMENT_INTERRUPT] = {DUE_TO_SIGNAL, HELPS, "it came from outside the program"},
    [AILMENT_BUS_ERROR] = {DUE_TO_UNKNOWN, MAY_HELP,
                           "most often a full /dev/shm, or a mapped file that shrank"},
    [AILMENT_CHILD_KILLED] = {DUE_TO_SIGNAL, MAY_HELP, "SIGKILL ended a child process"},
    [AILMENT_CHILD_LOST] = {DUE_TO_UNKNOWN, MAY_HELP, "a child process ended without a word"},
};
_Static_assert(COUNT_OF(AILMENTS) == AILMENT_COUNT, "each ailment has a row");

/* For a rank that gave no reason of its own. */
static Ailment read_last_words(const Scene *scene, const Rank *rank) {
    Ailment found = ailment_of_text(hardware_reason_for_abort(scene, rank));
    AUTO(TextList_release) TextList lines = output_lines(rank->seen->output);
    for (size_t back = 1; !found && back <= MIN(lines.count, TELLING_LINES); back++)
        found = ailment_of_text(lines.items[lines.count - back]);
    return found;
}

static bool is_of_child(Ailment ailment) {
    return ailment == AILMENT_CHILD_KILLED || ailment == AILMENT_CHILD_LOST;
}

static Ailment read_errors(const Rank *rank) {
    const Fault *fault = &rank->fault;
    Ailment first = ailment_of_text(fault->reason);
    first = first ? first : ailment_of_text(fault->error);
    if (first)
        return is_of_child(first) && rank->seen->oom_kills > 0 ? AILMENT_HOST_MEMORY : first;
    /* A helper that fails is then missed, and takes its sockets with it. */
    Ailment later = ailment_of_text(fault->led_to);
    return later == AILMENT_NETWORK || is_of_child(later) ? AILMENT_NONE : later;
}

/* The signal that ended the rank or its helper, also where a shell has made an exit code of it. */
static int fatal_signal(const Rank *rank) {
    const Fault *fault = &rank->fault;
    if (fault->error)
        return text_starts_with(fault->error, "SIG") ? MAX(signal_parse(fault->error), 0) : 0;
    int passed_on = rank_exit_code(rank) - EXIT_SIGNAL_BASE;
    return rank_signal(rank) ? rank_signal(rank) : passed_on > 0 && passed_on <= SIGSYS ? passed_on : 0;
}

static Ailment read_signal(const Scene *scene, const Rank *rank, int signal) {
    const Failure *record = OR_EMPTY(rank->fault.record);
    if (rank->seen->injected || (record->sender > 0 && record->sender != record->pid))
        return AILMENT_INTERRUPT;
    switch (signal) {
    case SIGKILL:
        return rank->seen->oom_kills > 0 ? AILMENT_HOST_MEMORY : AILMENT_INTERRUPT;
    case SIGABRT: {
        Ailment said = read_last_words(scene, rank);
        return said ? said : AILMENT_FITFUL_BUG;
    }
    case SIGSEGV:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
    case SIGSYS:
        return AILMENT_FITFUL_BUG;
    case SIGBUS:
        return AILMENT_BUS_ERROR;
    case SIGXFSZ:
        return AILMENT_DISK_REFUSES;
    case SIGPIPE:
        return AILMENT_UNKNOWN;
    default:
        return AILMENT_INTERRUPT;
    }
}

static Ailment read_standstill(const Rank *rank) {
    const Spot *focus = &rank->focus;
    if (process_is_stopped(focus->process) && focus->process->tracer <= 0)
        return AILMENT_INTERRUPT;
    if (text_equal(focus->thread->state, "D"))
        return focus->waits_for == KERNEL_WAIT_FILE &&
                       !text_starts_with(text_or(OR_EMPTY(focus->thread->waits_for)->target, ""), "/dev/")
                   ? AILMENT_STORAGE
                   : AILMENT_UNKNOWN;
    if (focus->stack->doing == DOING_DEVICE_WAIT && rank->uses_device)
        return AILMENT_GPU_OR_KERNEL;
    return spot_has_process(focus) ? AILMENT_FITFUL_BUG : AILMENT_UNKNOWN;
}

static Ailment read_rank(const Scene *scene, const Rank *rank) {
    const Fault *fault = &rank->fault;
    Ailment named = read_errors(rank);
    if (named)
        return named;
    if (fault->hardware != HARDWARE_NONE)
        return fault->hardware == HARDWARE_LINK ? AILMENT_NETWORK : AILMENT_GPU_OR_KERNEL;
    if (fault->kind == FAULT_NONE)
        return read_standstill(rank);
    if (rank_is_victim(rank))
        return fault->error_kind == ERROR_PEER_GONE ? AILMENT_NETWORK : AILMENT_UNKNOWN;
    if (fault->kind != FAULT_FINISHED && fatal_signal(rank))
        return read_signal(scene, rank, fatal_signal(rank));
    if (fault->kind != FAULT_EXIT)
        return AILMENT_BUG;
    named = read_last_words(scene, rank);
    return named ? named : fault->record ? AILMENT_FITFUL_BUG : AILMENT_UNKNOWN;
}

/* A GPU's error shows as any other of CUDA's, and only the driver can tell them apart. */
static Ailment ailment_of_rank(const Scene *scene, const Rank *rank) {
    Ailment ailment = read_rank(scene, rank);
    XidKind reported = driver_finding(scene, rank);
    bool is_of_gpu = rank->fault.hardware != HARDWARE_NONE || ailment == AILMENT_GPU_OR_KERNEL ||
                     ailment == AILMENT_GPU_UNAVAILABLE || ailment == AILMENT_KERNEL;
    if (is_of_gpu && reported >= XID_HARDWARE && (ailment != AILMENT_GPU_MEMORY || reported == XID_FATAL))
        return AILMENT_GPU;
    return ailment == AILMENT_GPU_OR_KERNEL && reported == XID_APPLICATION ? AILMENT_KERNEL : ailment;
}

static Ailment of_culprit(const Finding *finding, const Rank *rank) {
    Ailment own = ailment_of_rank(finding->scene, rank);
    if (own == AILMENT_GPU || rank->fault.hardware != HARDWARE_NONE)
        return own;
    switch (finding->cause) {
    case CAUSE_MISMATCH:
    case CAUSE_ASTRAY:
    case CAUSE_CYCLE:
    case CAUSE_OVERRUN:
        return AILMENT_BUG;
    case CAUSE_UNCLEAN_EXIT:
        return AILMENT_FITFUL_BUG;
    case CAUSE_DEVICE:
        return AILMENT_GPU_OR_KERNEL;
    case CAUSE_NETWORK:
    case CAUSE_LINK:
        return AILMENT_NETWORK;
    case CAUSE_JAM:
        return rank->fault.error_kind == ERROR_PEER_GONE ? AILMENT_NETWORK : AILMENT_UNKNOWN;
    case CAUSE_NONE:
    case CAUSE_OWN:
        break;
    }
    return own;
}

static Ailment of_lost_nodes(const LostNodeList *nodes) {
    FOR_EACH (node, *nodes)
        if (!node->out_of_memory)
            return AILMENT_NODE;
    return nodes->count > 0 ? AILMENT_HOST_MEMORY : AILMENT_NODE;
}

Ailment ailment_of_finding(const Finding *finding) {
    const Scene *scene = finding->scene;
    if (scene->snapshot->trigger == TRIGGER_NODE_LOST)
        return of_lost_nodes(&scene->snapshot->lost_nodes);
    if (finding->culprits.count == 0 && OR_EMPTY(OR_EMPTY(scene->snapshot->launcher)->exit)->signal.known)
        return AILMENT_INTERRUPT;
    Ailment found = AILMENT_UNKNOWN;
    for (size_t i = 0; i < MIN(finding->culprits.count, EXAMINED_CULPRITS); i++) {
        Ailment ailment = of_culprit(finding, &scene->ranks[finding->culprits.items[i]]);
        if (found == AILMENT_UNKNOWN || ailment == AILMENT_GPU)
            found = ailment;
    }
    return found;
}

const char *ailment_advice(const Scene *scene, const Rank *rank) {
    return ailment_of_rank(scene, rank) == AILMENT_GPU
               ? "The GPU has failed, and the line is not at fault. Have the GPU reset or replaced."
               : hardware_advice(rank);
}

void ailment_record(Incident *incident, Ailment ailment) {
    incident->cause = AILMENTS[ailment].cause;
    incident->restart_helps = AILMENTS[ailment].restart;
    text_set(&incident->cause_detail, AILMENTS[ailment].detail);
}
