#include "verdict/fault.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "verdict/focus.h"
#include "verdict/traceback.h"

#define CHAIN_LIMIT 16
#define LAST_ACT_SECONDS 2.0

/* A rank can go on this many steps with what a helper had prepared before it died. */
#define PREFETCH_STEPS 64

/* Errors that say only that a thread or a child process did not deliver. */
static const char *const HELPER_SYMPTOMS[] = {
    "DataLoader worker",  "DataLoader timed out", "Pin memory thread", "Empty",    "BrokenProcessPool",
    "BrokenBarrierError", "CalledProcessError",   "TimeoutError",      "EOFError", "BrokenPipeError",
};

/* Exceptions that are part of the ordinary flow of control. */
static const char *const ROUTINE[] = {"StopIteration", "StopAsyncIteration", "GeneratorExit"};

static bool is_kind(const json_t *failure, const char *kind) {
    return text_equal(json_get_text(failure, "kind", ""), kind);
}

static const char *error_of(const json_t *failure) {
    return json_get_text(failure, "error", "");
}

static bool in_owner(const Rank *rank, const json_t *failure) {
    int64_t owner = json_get_integer(rank->json, "owner", 0);
    if (owner <= 0)
        owner = json_get_integer(rank->json, "pid", 0);
    int64_t pid = json_get_integer(failure, "pid", owner);
    return owner <= 0 || pid == owner || pid == json_get_integer(rank->json, "trainer", owner);
}

static bool in_main_thread(const Rank *rank, const json_t *failure) {
    int64_t pid = json_get_integer(failure, "pid", 0);
    return in_owner(rank, failure) && json_get_integer(failure, "tid", pid) == pid;
}

/* How far the rank got after the failure: in steps, or in collectives where it counts no steps. */
static int64_t progress_since(const Rank *rank, const json_t *failure) {
    if (rank_steps(rank) > 0)
        return MAX(json_get_integer(failure, "steps_since", 0), 0);
    int64_t count = 0, time = json_get_integer(failure, "time", NEVER);
    size_t i;
    const json_t *collective;
    json_array_foreach (json_object_get(rank->json, "collectives"), i, collective)
        count += json_get_flag(collective, "finished") && json_get_integer(collective, "time", 0) > time;
    return MAX(count - 1, 0); /* one may be its way of telling the others, or of saying goodbye */
}

/* The last failure of this kind in the main thread that the rank has not survived, or NULL. */
static const json_t *find_fresh(const Rank *rank, const char *kind) {
    const json_t *failures = json_object_get(rank->json, "failures");
    for (size_t i = json_array_size(failures); i-- > 0;) {
        const json_t *failure = json_array_get(failures, i);
        if (is_kind(failure, kind) && in_main_thread(rank, failure))
            return progress_since(rank, failure) == 0 ? failure : NULL;
    }
    return NULL;
}

/* An exception that the rank logged as its last act before `time`. Before the first step, when libraries log
 * harmless ones, only the clock can tell. */
static const json_t *find_last_logged(const Rank *rank, Nanos time) {
    const json_t *logged = find_fresh(rank, "logged");
    double seconds_before = ((double)time - json_get_number(logged, "time", 0)) / (double)SECOND;
    return rank_steps(rank) > 0 || seconds_before < LAST_ACT_SECONDS ? logged : NULL;
}

static const json_t *find_in_owner(const Rank *rank, const char *kind) {
    size_t i;
    const json_t *failure;
    json_array_foreach (json_object_get(rank->json, "failures"), i, failure)
        if (is_kind(failure, kind) && in_owner(rank, failure))
            return failure;
    return NULL;
}

int rank_signal(const Rank *rank) {
    int64_t number = json_get_integer(rank->exit, "signal", 0);
    if (number <= 0 || number >= NSIG)
        number = signal_parse(error_of(find_in_owner(rank, "signal")));
    return number > 0 ? (int)number : 0;
}

static bool is_ending(const Rank *rank) {
    return rank->exit || json_get_flag(rank->main.process, "exiting") ||
           text_equal(json_get_text(rank->main.process, "state", ""), "Z");
}

/* The main script has returned: what is left is exit handlers and the joining of threads. */
static bool is_finalizing(const Rank *rank) {
    const Stack *stack = rank->main.stack;
    bool readable =
        json_object_get(rank->main.process, "python") && !json_object_get(rank->main.process, "problem");
    const char *outermost = json_get_text(json_array_get(stack->frames, 0), "function", "");
    return (readable && !stack->has_python && rank_steps(rank) > 0) || text_equal(outermost, "_shutdown") ||
           text_equal(outermost, "_exit_function");
}

bool rank_has_left(const Rank *rank) {
    return is_ending(rank) || is_finalizing(rank) || rank->main.stack->doing == DOING_TEARDOWN ||
           json_get_flag(json_array_get(json_object_get(rank->json, "groups"), 0), "destroyed");
}

static bool is_routine(const char *error) {
    for (size_t i = 0; i < COUNT_OF(ROUTINE); i++)
        if (text_starts_with(error, ROUTINE[i]))
            return true;
    return false;
}

/* `except KeyError: raise ValueError(...)` around one's own line says the same thing better. */
static bool is_translation(const Stack *outer, const Stack *inner) {
    const char *source = json_get_text(outer->place, "source", "");
    return text_starts_with(source + strspn(source, " \t"), "raise ") &&
           json_equal(json_object_get(outer->place, "function"), json_object_get(inner->place, "function")) &&
           json_equal(json_object_get(outer->place, "file"), json_object_get(inner->place, "file"));
}

/* Reads a failure, and follows its chain of contexts to the one that began it. */
static Fault trace(const Scene *scene, const Rank *rank, const json_t *failure, FaultKind kind) {
    Fault fault = {.kind = kind,
                   .record = failure,
                   .stack = scene_stack(scene, failure),
                   .error = json_get_text(failure, "error", NULL),
                   .in_helper = !in_main_thread(rank, failure),
                   .time = json_get_integer(failure, "time", NEVER)};
    const char *last_error = fault.error;
    const json_t *link = failure;
    for (int depth = 0; depth < CHAIN_LIMIT && (link = json_object_get(link, "context")); depth++) {
        const Stack *stack = scene_stack(scene, link);
        bool from_peer = error_kind_of(error_of(link)) != ERROR_OTHER;
        bool hides_peer_error = error_kind_of(fault.error) != ERROR_OTHER;
        if (!from_peer && (!stack->has_user_code || is_routine(error_of(link)) ||
                           (!hides_peer_error && is_translation(fault.stack, stack))))
            continue;
        fault.stack = stack;
        fault.error = error_of(link);
        fault.led_to = last_error;
        fault.was_caught = is_kind(failure, "exit");
        fault.kind = kind == FAULT_HANDLING ? kind : FAULT_ERROR;
    }
    fault.error_kind = error_kind_of(fault.error);
    if (fault.error_kind != ERROR_OTHER)
        fault.kind = FAULT_CONSEQUENCE;
    return fault;
}

static bool is_helper_symptom(const Fault *fault) {
    for (size_t i = 0; fault->error && i < COUNT_OF(HELPER_SYMPTOMS); i++)
        if (strstr(fault->error, HELPER_SYMPTOMS[i]))
            return true;
    return fault->stack->doing >= DOING_LOADER_WAIT;
}

static bool ended_a_helper(const Rank *rank, const json_t *failure) {
    if (is_kind(failure, "thread_exception"))
        return true;
    if (is_kind(failure, "exit"))
        return !in_owner(rank, failure);
    return !in_owner(rank, failure) && (is_kind(failure, "exception") || is_kind(failure, "signal"));
}

/* The failure that ended a thread or a child, at most `steps` ago and before `time`. Of several, the first of
 * the most recent step. */
static const json_t *find_dead_helper(const Scene *scene, const Rank *rank, int64_t steps, Nanos time) {
    const json_t *found = NULL, *failure;
    size_t i;
    json_array_foreach (json_object_get(rank->json, "failures"), i, failure) {
        if (!ended_a_helper(rank, failure) || json_get_integer(failure, "time", 0) > time ||
            (is_kind(failure, "exit") && !scene_stack(scene, failure)->has_own_user_code))
            continue;
        int64_t age = progress_since(rank, failure);
        if (age <= steps) {
            found = failure;
            steps = age - 1;
        }
    }
    return found;
}

/* Looks behind the fault for a dead helper, or for an exception that was caught and logged. */
static void trace_further(const Scene *scene, const Rank *rank, Fault *fault) {
    if (fault->kind == FAULT_CONSEQUENCE && fault->error_kind == ERROR_TIMEOUT)
        return;
    bool unexplained = fault->kind < FAULT_ERROR && fault->kind != FAULT_CONSEQUENCE;
    bool symptom = is_helper_symptom(fault);
    const json_t *earlier = NULL;
    if (unexplained)
        earlier = find_last_logged(rank, fault->time);
    if (!earlier && (symptom || unexplained))
        earlier = find_dead_helper(scene, rank, symptom ? INT64_MAX : 0, fault->time);
    if (!earlier)
        return;
    const char *later = fault->error;
    bool is_alive = fault->kind == FAULT_HANDLING;
    *fault = trace(scene, rank, earlier, is_alive ? FAULT_HANDLING : FAULT_ERROR);
    fault->was_caught = is_kind(earlier, "logged");
    fault->led_to = later;
}

/* Fills in from the rank's output what its hooks did not record. */
static void read_output(Scene *scene, const Rank *rank, Fault *fault) {
    const json_t *output = json_object_get(rank->json, "output");
    int signal = rank_signal(rank);
    bool has_hooks = json_get_integer(rank->json, "owner", 0) > 0;
    Traceback found;
    if (!fault->record && traceback_parse(output, &found)) {
        json_array_append_new(scene->kept, found.error);
        const Stack *stack = scene_add_stack(scene, found.frames);
        bool explains = found.is_fatal_dump ? signal != 0 : !has_hooks && (!signal || signal == SIGABRT);
        if (explains) {
            fault->kind = FAULT_ERROR;
            fault->stack = stack;
            fault->error = json_string_value(found.error);
        }
    }
    /* NCCL's watchdog and gloo's threads abort the process, and only their message says why. */
    if (signal == SIGABRT && (!fault->error || is_kind(fault->record, "signal"))) {
        json_t *line = output_find_peer_error(output);
        json_array_append_new(scene->kept, line);
        fault->error = line ? json_string_value(line) : fault->error;
    }
    fault->error_kind = error_kind_of(fault->error);
    if (fault->error_kind != ERROR_OTHER)
        fault->kind = FAULT_CONSEQUENCE;
}

/* `sys.exit(main())` is only the end of the script. */
static bool is_end_of_script(const Stack *stack) {
    return !stack->has_user_code || strstr(json_get_text(stack->place, "source", ""), "main(");
}

/* For a rank that has ended or is on its way out. */
static Fault find_ending(Scene *scene, const Rank *rank) {
    const json_t *exception = find_in_owner(rank, "exception");
    const json_t *signal = find_in_owner(rank, "signal");
    const json_t *exit_call = find_fresh(rank, "exit");
    bool bad_exit_call = exit_call && !text_equal(error_of(exit_call), "exit code 0");
    bool bad_code = rank->exit ? json_get_integer(rank->exit, "code", 0) != 0 : bad_exit_call;
    bool killed = json_get_integer(rank->exit, "signal", 0) != 0;

    Fault fault = rank->fault;
    fault.time = json_get_integer(rank->exit, "time", NEVER);
    if (exception) {
        fault = trace(scene, rank, exception, FAULT_ERROR);
    } else if (bad_exit_call && (bad_code || rank_signal(rank) == SIGABRT)) {
        fault = trace(scene, rank, exit_call, FAULT_EXIT);
    } else if (signal || killed) {
        fault = signal ? trace(scene, rank, signal, FAULT_ERROR) : fault;
        fault.kind = FAULT_ERROR;
        read_output(scene, rank, &fault);
        return fault;
    } else if (bad_code) {
        fault.kind = FAULT_EXIT;
        read_output(scene, rank, &fault);
    } else if (exit_call && !is_end_of_script(scene_stack(scene, exit_call))) {
        fault = trace(scene, rank, exit_call, FAULT_LEFT);
    } else {
        fault.kind = FAULT_FINISHED;
    }
    trace_further(scene, rank, &fault);
    return fault;
}

/* For a rank that is still in its script. */
static Fault find_trouble(const Scene *scene, const Rank *rank) {
    const json_t *handled = json_object_get(rank->focus.thread, "exception");
    if (!handled)
        handled = json_object_get(rank->main.thread, "exception");
    if (handled && scene_stack(scene, handled)->has_user_code && !is_routine(error_of(handled))) {
        Fault fault = trace(scene, rank, handled, FAULT_HANDLING);
        if (is_helper_symptom(&fault))
            trace_further(scene, rank, &fault);
        return fault;
    }
    const json_t *failure = NULL;
    bool helper_is_idle = rank->focus.thread == rank->main.thread || spot_waits_locally(&rank->focus) ||
                          text_equal(spot_waits_for(&rank->focus), "sleep");
    if (spot_waits_locally(&rank->main) && helper_is_idle)
        failure = find_dead_helper(scene, rank, PREFETCH_STEPS, NEVER);
    /* Caught, logged, and straight on to the next call that involves the others. */
    if (!failure && doing_involves_peers(rank->main.stack->doing) &&
        rank->main.stack->doing != DOING_BACKWARD)
        failure = find_last_logged(rank, NEVER);
    if (!failure)
        return rank->fault;
    Fault fault = trace(scene, rank, failure, FAULT_HANDLING);
    fault.was_caught = is_kind(failure, "logged");
    return fault;
}

static Fault find_fault(Scene *scene, const Rank *rank) {
    if (is_ending(rank) || is_finalizing(rank) || find_in_owner(rank, "exception") ||
        find_in_owner(rank, "signal"))
        return find_ending(scene, rank);
    Fault fault = find_trouble(scene, rank);
    return fault.kind == FAULT_NONE && rank_has_left(rank) ? find_ending(scene, rank) : fault;
}

/* An exception that every rank is handling while some of them train on, as under an `except ImportError`, is
 * only the setting. */
static void forget_shared_exceptions(Scene *scene) {
    AUTO_FREE bool *shared = xcalloc(scene_id_count(scene), sizeof *shared);
    for (int i = 0; i < scene->size; i++) {
        const Rank *rank = &scene->ranks[i];
        if (rank->fault.kind == FAULT_HANDLING && rank->main.stack->doing == DOING_BACKWARD)
            shared[rank->fault.stack->site] = true;
    }
    for (int i = 0; i < scene->size; i++) {
        Fault *fault = &scene->ranks[i].fault;
        if (fault->kind == FAULT_HANDLING && shared[fault->stack->site])
            *fault = (Fault){.stack = scene_stack(scene, NULL), .time = NEVER};
    }
}

void fault_find_all(Scene *scene) {
    for (int i = 0; i < scene->size; i++)
        if (scene->ranks[i].json)
            scene->ranks[i].fault = find_fault(scene, &scene->ranks[i]);
    forget_shared_exceptions(scene);
}
