/* Joins what Python knows of its threads to what the kernel knows. */
#include <errno.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/text.h"
#include "node/probe/python_exception.h"
#include "node/probe/python_frame.h"
#include "node/probe/python_object.h"
#include "node/probe/subject.h"

#define LONGEST_PAUSE_MS 64

/* Where the C library keeps a thread's id, from the address that is its pthread_t: glibc's place, then
 * musl's. */
#ifdef __x86_64__
static const int TID_OFFSETS[] = {0x2d0, 0x30};
#else
static const int TID_OFFSETS[] = {0xd0, 0x20};
#endif

/* The subject's threads, in order of the ids by which the process knows them. */
typedef struct {
    SubjectThread **items;
    size_t count;
} ThreadIndex;

static int compare_ids(const void *left, const void *right) {
    return (*(SubjectThread *const *)left)->own_tid - (*(SubjectThread *const *)right)->own_tid;
}

static ThreadIndex index_threads(const Subject *subject) {
    ThreadIndex index = {xcalloc(subject->thread_count + 1, sizeof(SubjectThread *)), subject->thread_count};
    for (size_t i = 0; i < index.count; i++)
        index.items[i] = &subject->threads[i];
    qsort(index.items, index.count, sizeof(SubjectThread *), compare_ids);
    return index;
}

static SubjectThread *thread_with_id(const ThreadIndex *index, pid_t own_tid) {
    const SubjectThread *wanted = &(SubjectThread){.own_tid = MAX(own_tid, 0)};
    SubjectThread **found =
        bsearch(&wanted, index->items, index->count, sizeof(SubjectThread *), compare_ids);
    return found ? *found : NULL;
}

/* The C library's record comes first: Python's is missing before 3.11, and some versions leave it as it was
 * before a fork. */
static SubjectThread *kernel_thread_of(const Subject *subject, const ThreadIndex *index,
                                       const PythonThread *thread) {
    for (size_t i = 0; i < COUNT_OF(TID_OFFSETS); i++) {
        pid_t tid = memory_int(subject->target.memory, thread->pthread + TID_OFFSETS[i]);
        SubjectThread *found = thread_with_id(index, tid);
        if (found)
            return found;
        if ((found = thread_with_id(index, thread->native_id)))
            return found;
    }
    return subject->thread_count == 1 && !thread->native_id ? subject->threads : NULL;
}

static void mark_unknown(Subject *subject, const char *problem) {
    subject->seen->python_unknown = true;
    subject_set_problem(subject, problem);
}

static bool open_python(Subject *subject) {
    const Target *target = &subject->target;
    LoadedObject object;
    if (!target_find_python(target, &object)) {
        AUTO_FREE char *program = proc_read_link(target_path(target, "exe").text);
        const char *name = program ? path_base_name(program) : "";
        /* In its first moments, a process has not yet loaded libpython. */
        if ((text_starts_with(name, "python") || text_starts_with(name, "pypy")) &&
            subject->info.cpu_ticks > 0)
            mark_unknown(subject,
                         "this Python does not export _PyRuntime, so its frames cannot be read from outside");
        return false;
    }
    Error error;
    int result = python_open(&subject->python, target->memory, &subject->python_frames, &object, &error);
    subject->seen->python = text_new(subject->python.version);
    if (result == -ENOTSUP)
        mark_unknown(subject, error.text);
    return result == 0;
}

/* A name that was given to the kernel's thread on purpose, such as pt_autograd_0, says more than Dummy-1. */
static void name_thread(const Subject *subject, SubjectThread *thread) {
    AUTO_FREE char *name = python_thread_name(&subject->python, &thread->python);
    const char *kernel_name = thread->seen->name;
    if (name && (text_equal(kernel_name, subject->info.name) || text_starts_with(name, kernel_name)))
        text_set(&thread->seen->name, name);
}

/* A thread that waits for a processor at an awkward instruction gets time to move on. */
static void read_stack(Subject *subject, SubjectThread *thread) {
    for (int pause_ms = 1;; pause_ms *= 2) {
        python_stack_release(&thread->stack);
        bool was_read = python_stack_read(&subject->python, &thread->python, &thread->stack);
        if (was_read && !thread->stack.cut)
            return;
        if (thread->state != 'R' || pause_ms > LONGEST_PAUSE_MS) {
            subject_set_problem(
                subject,
                was_read ? "a thread's outer Python frames are missing, as the interpreter has unlinked them"
                         : "a thread's Python frames are left out, as no reading of them passed the checks");
            return;
        }
        poll(NULL, 0, pause_ms);
    }
}

/* The standard library's queues, events, semaphores and futures all wait on one. */
static void read_condition(const Subject *subject, const SubjectThread *thread) {
    const Frame *innermost = OR_EMPTY(LIST_LAST(thread->stack.frames));
    if (!text_contains(innermost->file, "/threading.py"))
        return;
    uint64_t self = python_frame_self(&subject->python, &thread->python);
    if (python_type_inherits(&subject->python, self, "Condition"))
        thread->seen->condition = (int64_t)self;
}

static void read_thread(Subject *subject, const ThreadIndex *index, const PythonThread *found) {
    SubjectThread *thread = kernel_thread_of(subject, index, found);
    /* A thread has a state in each interpreter that it has entered, and the innermost is listed first. */
    if (!thread || thread->stack.frames.count > 0)
        return;
    thread->python = *found;
    name_thread(subject, thread);
    thread->seen->holds_gil |= found->holds_gil;

    read_stack(subject, thread);
    if (thread->stack.frames.count > 0) {
        value_assign(&FrameList_type, &thread->seen->frames, &thread->stack.frames);
        subject->has_python_frames = true;
        read_condition(subject, thread);
    }
    SeenException *exception = python_exception_read(&subject->python, found);
    if (exception)
        MODEL_REPLACE(thread->seen->exception, exception);
}

void subject_read_python(Subject *subject) {
    if (!open_python(subject))
        return;
    size_t count;
    AUTO_FREE PythonThread *threads = python_list_threads(&subject->python, &count);
    ThreadIndex index = index_threads(subject);
    for (size_t i = 0; i < count; i++)
        read_thread(subject, &index, &threads[i]);
    free(index.items);
}

void subject_measure_movement(Subject *subject) {
    map_clear(&subject->python_frames);
    for (size_t i = 0; i < subject->thread_count; i++) {
        const SubjectThread *thread = &subject->threads[i];
        if (thread->stack.frames.count == 0)
            continue;
        AUTO(python_stack_release) PythonStack now;
        bool same = python_stack_read(&subject->python, &thread->python, &now) && !now.changing &&
                    !thread->stack.changing &&
                    value_equal(&FrameList_type, &now.frames, &thread->stack.frames);
        SET_KNOWN(thread->seen->moving, !same);
    }
}

void subject_digest_variables(Subject *subject) {
    const SubjectThread *thread = &subject->threads[0];
    if (thread->stack.frames.count > 0)
        thread->seen->variables = (int64_t)python_frame_digest(&subject->python, &thread->python,
                                                               python_digest_globals(&subject->python));
}
