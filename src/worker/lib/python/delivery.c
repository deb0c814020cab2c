/* Gets a Timeout into the code that overran:
 *   on the main thread     a signal ends any blocking call, and its handler raises;
 *   on another thread      the courier posts an asynchronous exception;
 *   in a waiting task or greenlet, the courier has it cancelled, and __exit__ turns that into a Timeout;
 *   in a suspended generator, the courier keeps looking for it to run;
 * and where the block ends first, __exit__ raises. A block that runs on has swallowed its Timeout, as any
 * `except OSError` does, so what it gets from then on is an Overrun, which __exit__ turns into a Timeout. */
#include "worker/lib/python/block.h"

#include <signal.h>
#include <sys/syscall.h>

#include "base/duration.h"
#include "base/send.h"
#include "worker/lib/own_page.h"
#include "worker/lib/python/frames.h"
#include "worker/lib/python/interrupt.h"
#include "worker/lib/python/yields.h"

#define LONGEST_POSTPONEMENT SECOND
#define SAVE_PATIENCE (10 * MINUTE)

static PyObject *helpers;       /* the module heeler._delivery */
static bool helpers_have_ended; /* with their interpreter, in a program that embeds one after another */
static PyObject *signal_handler;
static PyObject *yield_handler;
static PyObject *overrun_class;
static PyObject *posted_timeout;
static PyObject *posted_overrun;
static unsigned long main_thread; /* its identifier, once it has entered a section */

void block_release(Block *block) {
    if (--block->references)
        return;
    Py_DecRef(block->name);
    Py_DecRef(block->frame);
    Py_DecRef(block->task);
    Py_DecRef(block->raised);
    free(block);
}

static void block_release_indirect(Block **block) {
    if (*block)
        block_release(*block);
}

#define AUTO_RELEASE AUTO(block_release_indirect)

static Block *hold(Alarm *alarm) {
    Block *block = (Block *)alarm;
    if (block)
        block->references++;
    return block;
}

static void want_cancel(Block *block, bool wanted) {
    block->cancel_requested |= wanted;
    if (block->cancel_requested &&
        PyObject_SetAttrString(block->task, "wanted", wanted ? Py_True : Py_False) < 0)
        PyErr_Clear();
}

static long count_cancels(const Block *block) {
    if (!block->cancel_requested)
        return 0;
    AUTO_DECREF PyObject *cancels = PyObject_GetAttrString(block->task, "cancels");
    if (!cancels)
        PyErr_Clear();
    return cancels ? PyLong_AsLong(cancels) : 0;
}

static void set_parked(Block *block, bool parked) {
    if (!block->closed && block->parked != parked)
        alarm_show_limit(&block->alarm, !parked);
    block->parked = parked;
}

static bool is_owed(const Block *block) {
    return !block->closed && !block->alarm.answered;
}

static PyObject *make_timeout(const Block *block) {
    Nanos limit = block->alarm.section.limit;
    return PyObject_CallMethod(helpers, "make_timeout", "Ods", block->name, nanos_to_seconds(limit),
                               duration_format(limit).text);
}

static void raise_instance(PyObject *exception) {
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
}

static void answer(Block *block) {
    alarm_answer(&block->alarm);
    set_parked(block, false);
    want_cancel(block, false);
}

/* Takes the caller's reference to the exception, which may be NULL. */
static void note_strike(Block *block, PyObject *exception) {
    AUTO_DECREF PyObject *earlier = block->raised;
    block->raised = exception;
    block->was_struck = true;
    answer(block);
}

/* The exception that the block is to get now. */
static PyObject *strike(Block *block) {
    answer(block); /* first, as making it runs Python code, in which the alarm could ring */
    block->may_hold_overrun |= block->was_struck;
    PyObject *exception = block->was_struck ? PyObject_CallObject(overrun_class, NULL) : make_timeout(block);
    if (exception)
        note_strike(block, new_reference(exception));
    return exception;
}

/* A cancel happens on the task's own thread, and is only noticed here. */
static bool notice_cancel(Block *block) {
    long cancels = count_cancels(block);
    if (cancels == block->cancels_seen)
        return false;
    block->cancels_seen = cancels;
    note_strike(block, NULL);
    return true;
}

/* A handler or a `finally` that is still at work holds a reference to the exception. */
static bool has_dropped_exception(const Block *block) {
    return block->raised && !block->posted_to && Py_REFCNT(block->raised) == 1;
}

/* Whether the block has begun a save since it was struck, which another exception would tear. Returns -1
 * with an exception set. */
static int is_saving(const Block *block) {
    if (!block->was_struck || clock_now() - section_deadline(&block->alarm.section) > SAVE_PATIENCE)
        return false;
    unsigned long thread = block->frame ? frame_find_thread(block->frame) : block->thread;
    AUTO_DECREF PyObject *reply =
        PyObject_CallMethod(helpers, "is_saving", "kOO", thread, block->frame ? block->frame : Py_None,
                            block->raised ? block->raised : Py_None);
    return reply ? reply == Py_True : -1;
}

/* Calls a method that returns a bool. Returns -1 with an exception set. */
static int ask(PyObject *object, const char *method, PyObject *argument) {
    AUTO_DECREF PyObject *reply = PyObject_CallMethod(object, method, "(O)", argument);
    return reply ? reply == Py_True : -1;
}

/* python/heeler/_bare_jumps.py says what they are. */
static bool has_bare_jumps(void) {
    return strncmp(Py_GetVersion(), "3.13.", 5) == 0 || strncmp(Py_GetVersion(), "3.14.", 5) == 0;
}

/* The pid whose main thread is in the helper, from where a Timeout would come out at that very jump. */
static pid_t looking_in;

/* Returns -1 with an exception set. */
static int is_at_bare_jump(PyObject *innermost) {
    if (!has_bare_jumps() || innermost == Py_None)
        return false;
    looking_in = getpid();
    int reply = ask(helpers, "is_at_bare_jump", innermost);
    looking_in = 0;
    return reply;
}

/* The helper runs bytecode, during which the thread may move on to a place that is not known to be safe. */
static bool may_meet_bare_jump(unsigned long thread) {
    AUTO_DECREF PyObject *frame = has_bare_jumps() ? frames_of_thread(thread) : NULL;
    if (!frame)
        return false;
    long position = frame_position(frame);
    AUTO_DECREF PyObject *reply = PyObject_CallMethod(helpers, "is_before_bare_jump", "Ol", frame, position);
    PyErr_Clear();
    AUTO_DECREF PyObject *later = frames_of_thread(thread);
    return reply == Py_True || later != frame || frame_position(frame) != position;
}

/* Waits for a better place to raise, though not for ever: a loop with no call in it has no other. */
static bool postpone(Block *block) {
    if (!block->first_postponed_at)
        block->first_postponed_at = clock_now();
    if (!is_owed(block) || clock_now() - block->first_postponed_at > LONGEST_POSTPONEMENT)
        return false;
    alarm_repeat_soon(&block->alarm);
    return true;
}

static bool wants_signal(const Alarm *alarm, const void *context UNUSED) {
    return alarm->by_signal && !alarm->answered;
}

static PyObject *handle_signal(PyObject *module UNUSED, PyObject *arguments) {
    PyObject *innermost = PyTuple_GetItem(arguments, 1);
    if (looking_in == getpid())
        return new_reference(Py_None);
    int is_bare = innermost ? is_at_bare_jump(innermost) : -1;
    if (is_bare < 0)
        return NULL;
    for (Alarm *alarm; (alarm = alarms_find_expired(wants_signal, NULL));) {
        AUTO_RELEASE Block *block = hold(alarm);
        if (notice_cancel(block))
            continue;
        if (block->frame && !frame_is_on_stack(block->frame, innermost)) {
            alarm_pass_to_courier(alarm);
        } else if (is_bare && postpone(block)) {
            break;
        } else if (is_owed(block)) {
            answer(block);
            int saving = is_saving(block);
            if (saving > 0)
                continue;
            AUTO_DECREF PyObject *exception = saving == 0 ? strike(block) : NULL;
            raise_instance(exception);
            return NULL;
        }
    }
    return new_reference(Py_None);
}

static bool is_posted_to(const Alarm *alarm, const void *thread) {
    return ((const Block *)alarm)->posted_to == *(const unsigned long *)thread;
}

/* An asynchronous exception can only be a class. This is that class's __new__, and gives the real one. */
static PyObject *claim_posted(PyObject *module UNUSED, PyObject *arguments) {
    /* Before 3.11 the interpreter calls the class once more, with what it gave the first time. */
    if (PyTuple_Size(arguments) == 2)
        return new_reference(PyTuple_GetItem(arguments, 1));
    unsigned long thread = PyThread_get_thread_ident();
    AUTO_RELEASE Block *block = hold(alarms_find_expired(is_posted_to, &thread));
    if (!block)
        return PyObject_CallMethod(helpers, "Timeout", NULL);
    block->posted_to = 0;
    return block->closed ? make_timeout(block) : strike(block);
}

static void post(Block *block, unsigned long thread) {
    if (may_meet_bare_jump(thread) && postpone(block))
        return;
    /* A thread has room for one. The alarm rings again. */
    if (!is_owed(block) || alarms_find_expired(is_posted_to, &thread))
        return;
    answer(block);
    block->posted_to = thread;
    PyThreadState_SetAsyncExc(thread, block->was_struck ? posted_overrun : posted_timeout);
}

static bool request_cancel(Block *block) {
    if (!block->task)
        return false;
    want_cancel(block, true);
    AUTO_DECREF PyObject *requested = PyObject_CallMethod(block->task, "request", "O", block->frame);
    if (!requested)
        PyErr_WriteUnraisable(block->task);
    return requested == Py_True;
}

/* From Python 3.13 a posted exception arrives one check late, which may be in the code that is yielded to.
 * This runs no bytecode unless it raises, so none can be posted between it and the yield. */
static PyObject *handle_yield(PyObject *module UNUSED, PyObject *arguments) {
    unsigned long thread = PyThread_get_thread_ident();
    AUTO_RELEASE Block *block = hold(alarms_find_expired(is_posted_to, &thread));
    if (!block || block->frame != (PyObject *)PyEval_GetFrame())
        return new_reference(Py_None);
    PyThreadState_SetAsyncExc(thread, NULL);
    block->posted_to = 0;
    /* What a task awaits has already yielded, and an exception would leave it broken. */
    if (block->task && frame_yields_to_wait(block->frame, PyTuple_GetItem(arguments, 2))) {
        want_cancel(block, true);
        alarm_repeat_soon(&block->alarm);
        return new_reference(Py_None);
    }
    AUTO_DECREF PyObject *exception = strike(block);
    raise_instance(exception);
    return NULL;
}

static void stop_watching_yields(Block *block) {
    if (block->watches_yields)
        yields_unwatch(block->frame);
    block->watches_yields = false;
}

/* The thread that runs the frame, once handle_yield() has what it needs. */
static unsigned long find_ready_thread(Block *block) {
    unsigned long thread = frame_find_thread(block->frame);
    if (!thread || thread == main_thread)
        return thread;
    block->watches_yields = block->watches_yields || yields_watch(block->frame, yield_handler);
    if (block->closed) /* while an audit hook ran */
        stop_watching_yields(block);
    if (block->watches_yields && is_owed(block) && frame_is_asynchronous(block->frame))
        request_cancel(block); /* it does nothing unless it is still wanted when the task waits */
    return frame_find_thread(block->frame); /* it may have moved on meanwhile */
}

static void deliver_to_suspendable(Block *block) {
    unsigned long thread = find_ready_thread(block);
    if (!is_owed(block) || notice_cancel(block))
        return;
    if (!thread) {
        set_parked(block, !request_cancel(block));
    } else {
        set_parked(block, false);
        block->alarm.by_signal = thread == main_thread;
        if (block->alarm.by_signal && interrupt_main_thread())
            block->alarm.signalled = true;
        else
            post(block, thread);
    }
}

static void deliver(Block *block) {
    int saving = is_saving(block);
    if (saving < 0)
        PyErr_WriteUnraisable(helpers);
    if (saving > 0 && !block->closed) {
        answer(block);
        return;
    }
    if (!is_owed(block)) {
        if (has_dropped_exception(block))
            alarm_repeat_soon(&block->alarm);
        return;
    }
    if (block->frame)
        deliver_to_suspendable(block);
    else if (signal_own_thread(block->tid, 0) == 0) /* once it has ended, another may have its identifier */
        post(block, block->thread);
}

/* The body of a daemon thread, which Python knows how to end at exit. */
static PyObject *run_courier(PyObject *module UNUSED, PyObject *nothing UNUSED) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (;;) {
        PyThreadState *state = PyEval_SaveThread();
        alarms_await_courier_work();
        PyEval_RestoreThread(state);
        for (Alarm *alarm; (alarm = alarms_take_courier_work());) {
            AUTO_RELEASE Block *block = hold(alarm);
            deliver(block);
        }
    }
    return NULL;
}

static int start_threads(void) {
    static bool courier_started;
    static unsigned courier_generation;
    if (!courier_started || courier_generation != own_generation()) {
        static PyMethodDef COURIER = {"courier", run_courier, METH_NOARGS, NULL};
        AUTO_DECREF PyObject *run = PyCFunction_NewEx(&COURIER, NULL, NULL);
        AUTO_DECREF PyObject *thread = run ? PyObject_CallMethod(helpers, "start_thread", "(O)", run) : NULL;
        courier_started = thread != NULL;
        courier_generation = own_generation();
        PyErr_Clear();
    }
    /* With no courier the main thread is still served, and the others hear when their blocks end. */
    if (alarms_start() < 0)
        return PyErr_WarnEx(PyExc_RuntimeWarning,
                            "heeler cannot start a thread, so no Timeout will be raised", 1);
    return 0;
}

static bool in_main_interpreter(void) {
    return PyInterpreterState_GetID(PyInterpreterState_Get()) == 0;
}

int delivery_prepare(Block *block) {
    /* What this file keeps belongs to one interpreter, and only the main one runs signal handlers. */
    if (!in_main_interpreter()) {
        PyErr_SetString(PyExc_RuntimeError, "heeler's time limits do not work in a subinterpreter");
        return -1;
    }
    if (helpers_have_ended) {
        PyErr_SetString(
            PyExc_RuntimeError,
            "heeler's time limits were used by an earlier interpreter of this process, and work in only one");
        return -1;
    }
    if (!helpers) {
        AUTO_DECREF PyObject *module = PyImport_ImportModule("heeler._delivery");
        if (!module || !(overrun_class = PyObject_GetAttrString(module, "Overrun")) ||
            !(posted_timeout = PyObject_GetAttrString(module, "PostedTimeout")) ||
            !(posted_overrun = PyObject_GetAttrString(module, "PostedOverrun")))
            return -1;
        helpers = new_reference(module);
    }
    if (start_threads() < 0)
        return -1;
    block->tid = (pid_t)syscall(SYS_gettid);
    if (block->tid == getpid()) {
        block->alarm.by_signal = true;
        main_thread = block->thread;
        if (interrupt_prepare(signal_handler) < 0)
            return -1;
    }
    bool is_asynchronous = frame_is_asynchronous(block->frame);
    if (!is_asynchronous && !(block->frame && frames_may_be_greenlets()))
        return 0;
    AUTO_DECREF PyObject *task = PyObject_CallMethod(helpers, "current_canceller", "i", is_asynchronous);
    block->task = task == Py_None ? NULL : new_reference(task);
    return task ? 0 : -1;
}

/* Lets a pending exception be raised in an empty function. Clearing it would leave some versions of the
 * interpreter checking for one at every instruction, for good. */
static int take_back_posted(Block *block) {
    bool is_ours = block->posted_to == PyThread_get_thread_ident();
    AUTO_DECREF PyObject *result = is_ours ? PyObject_CallMethod(helpers, "do_nothing", NULL) : NULL;
    AUTO_DECREF PyObject *type = NULL;
    AUTO_DECREF PyObject *value = NULL;
    AUTO_DECREF PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    bool arrived = type == posted_timeout || type == posted_overrun || !block->posted_to;
    if (!arrived)
        PyThreadState_SetAsyncExc(block->posted_to, NULL);
    block->posted_to = 0;
    if (!type || arrived)
        return 0;
    PyErr_Restore(new_reference(type), new_reference(value), new_reference(traceback));
    return -1;
}

int delivery_withdraw(Block *block) {
    block->alarm.by_signal = false;
    stop_watching_yields(block);
    if (section_is_inherited(&block->alarm.section))
        return 0;
    want_cancel(block, false);
    int result = block->posted_to ? take_back_posted(block) : 0;
    alarm_cancel(&block->alarm);
    return result;
}

/* For a block that ends well. Only one that caught its first Timeout on purpose has dealt with it. */
static int is_timeout_unheeded(const Block *block) {
    if (!block->raised || block->may_hold_overrun || count_cancels(block))
        return true;
    int heeded = ask(helpers, "was_caught_by_name", block->raised);
    return heeded < 0 ? -1 : !heeded;
}

static int is_timeout_owed(const Block *block, PyObject *error) {
    bool was_cancelled = count_cancels(block) > 0;
    int is_our_cancel = was_cancelled ? ask(block->task, "finish", error) : 0;
    if (is_our_cancel)
        return is_our_cancel;
    if (error == Py_None)
        return is_timeout_unheeded(block);
    if (block->was_struck || was_cancelled)
        return (block->may_hold_overrun || was_cancelled) &&
               PyErr_GivenExceptionMatches(error, overrun_class);
    /* Native code may have turned the signal's EINTR into an error of its own. */
    return block->alarm.signalled && !block->parked && PyErr_GivenExceptionMatches(error, PyExc_Exception) &&
           !PyErr_GivenExceptionMatches(error, PyExc_TimeoutError);
}

int delivery_settle(Block *block, PyObject *error) {
    if (!block->alarm.expired || section_is_inherited(&block->alarm.section))
        return 0;
    int owed = is_timeout_owed(block, error);
    AUTO_DECREF PyObject *timeout = owed > 0 ? make_timeout(block) : NULL;
    raise_instance(timeout);
    return owed ? -1 : 0;
}

static PyMethodDef FUNCTIONS[] = {
    {"claim_posted", claim_posted, METH_VARARGS, NULL},
    {"handle_signal", handle_signal, METH_VARARGS, NULL},
    {"handle_yield", handle_yield, METH_VARARGS, NULL},
    {0},
};

int delivery_add_to_module(PyObject *module) {
    helpers_have_ended |= helpers && in_main_interpreter();
    if (PyModule_AddFunctions(module, FUNCTIONS) < 0)
        return -1;
    signal_handler = PyObject_GetAttrString(module, "handle_signal");
    yield_handler = signal_handler ? PyObject_GetAttrString(module, "handle_yield") : NULL;
    return yield_handler ? 0 : -1;
}
