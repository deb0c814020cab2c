/* Native frames. A blocked thread is read as it lies, from the two registers that /proc gives. Only a running
 * one is halted, and for no longer than it takes to copy its stack. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "probe/halt.h"
#include "probe/merge.h"
#include "probe/subject.h"

#define CHUNK 4096
#define RED_ZONE 128
#define MAX_COPY ((size_t)256 << 10)
#define ATTEMPTS 6

/* The inner part of a stack. Beyond it, the frames are old enough to be read from the live process. */
typedef struct {
    Memory *live;
    uint64_t start;
    Buffer bytes;
} StackCopy;

static int fetch_from_copy(void *source, uint64_t address, void *out, size_t length) {
    const StackCopy *copy = source;
    if (address < copy->start || address - copy->start + length > copy->bytes.length)
        return memory_read(copy->live, address, out, length) ? 0 : -EFAULT;
    memcpy(out, copy->bytes.data + (address - copy->start), length);
    return 0;
}

static void copy_stack(Memory *live, uint64_t stack_pointer, StackCopy *copy) {
    memory_refresh(live);
    *copy = (StackCopy){.live = live, .start = (stack_pointer - RED_ZONE) / CHUNK * CHUNK};
    while (copy->bytes.length < MAX_COPY &&
           memory_read(live, copy->start + copy->bytes.length, buffer_reserve(&copy->bytes, CHUNK), CHUNK))
        buffer_commit(&copy->bytes, CHUNK);
}

/* The two stacks must be from the same moment. */
static void read_python_again(const Subject *subject, const SubjectThread *thread, PythonStack *python) {
    python_stack_release(python);
    if (thread->python.state)
        python_stack_read(&subject->python, &thread->python, python);
}

typedef struct {
    NativeStack native;
    PythonStack python;
} ThreadStacks;

static int read_halted(const Subject *subject, const SubjectThread *thread, CodeMap *map,
                       ThreadStacks *stacks) {
    Halt halt;
    Registers registers;
    int result = halt_begin(&halt, subject->info.pid, thread->tid, &registers);
    if (result < 0)
        return result;
    StackCopy copy;
    copy_stack(subject->target.memory, registers.values[STACK_POINTER], &copy);
    read_python_again(subject, thread, &stacks->python);
    halt_end(&halt);

    Memory *memory = memory_new(fetch_from_copy, &copy);
    native_stack_release(&stacks->native);
    unwind(map, memory, registers, &stacks->native);
    memory_free(memory);
    buffer_release(&copy.bytes);
    return 0;
}

/* Returns -EAGAIN if the thread is running, and -EBUSY if it moved on while it was read. */
static int read_blocked(const Subject *subject, const SubjectThread *thread, CodeMap *map, SystemCall *call,
                        ThreadStacks *stacks) {
    int result = system_call_read(subject->info.pid, thread->tid, call);
    if (result < 0)
        return result;
    Registers registers = {.program_counter = call->program_counter};
    registers_set(&registers, STACK_POINTER, call->stack_pointer);
    memory_refresh(subject->target.memory);
    read_python_again(subject, thread, &stacks->python);
    unwind(map, subject->target.memory, registers, &stacks->native);

    SystemCall after;
    if (system_call_read(subject->info.pid, thread->tid, &after) == 0 &&
        memcmp(call, &after, sizeof after) == 0)
        return 0;
    native_stack_release(&stacks->native);
    return -EBUSY;
}

static bool halt_would_go_unseen(const Subject *subject, const SubjectThread *thread,
                                 const SystemCall *call) {
    ProcessInfo now;
    if (process_read_thread(subject->info.pid, thread->tid, &now) < 0)
        return false;
    const SystemCallKind *kind = system_call_kind(call, "");
    return now.state == 'T' || (now.state == 'S' && kind && kind->resumes_unseen);
}

static int read_thread(const Subject *subject, const SubjectThread *thread, CodeMap *map,
                       ThreadStacks *stacks) {
    SystemCall call;
    int result = -EAGAIN;
    for (int attempt = 0; attempt < ATTEMPTS && (result == -EAGAIN || result == -EBUSY); attempt++)
        result = read_blocked(subject, thread, map, &call, stacks);
    if (result == -EAGAIN)
        return read_halted(subject, thread, map, stacks);
    if (result == 0 && stacks->native.lacks_register && halt_would_go_unseen(subject, thread, &call))
        (void)read_halted(subject, thread, map, stacks);
    return result;
}

static void explain(Subject *subject, const SubjectThread *thread, int result) {
    ProcessInfo now;
    if ((result != -EACCES && result != -EPERM) ||
        process_read_thread(subject->info.pid, thread->tid, &now) < 0 || now.exiting)
        return;
    subject_set_problem(subject,
                        json_object_get(subject->document, "tracer")
                            ? "a running thread has no native frames, as a debugger is attached"
                            : "permission to read native frames was refused: run heeler as root, or with "
                              "CAP_SYS_PTRACE (in Docker: --cap-add SYS_PTRACE)");
}

void subject_read_native(Subject *subject, ModuleCache *modules) {
    if (!libdw_load()) {
        subject_set_problem(subject,
                            "native frames need libdw: install libdw1 (Debian) or elfutils-libs (RHEL)");
        return;
    }
    AUTO(code_map_release) CodeMap map;
    code_map_read(&map, &subject->target, modules);
    AUTO_FREE ThreadStacks *all = xcalloc(subject->thread_count, sizeof *all);
    for (size_t i = 0; i < subject->thread_count; i++) {
        explain(subject, &subject->threads[i], read_thread(subject, &subject->threads[i], &map, &all[i]));
        merge_announce(&all[i].native);
    }
    for (size_t i = 0; i < subject->thread_count; i++) {
        const SubjectThread *thread = &subject->threads[i];
        bool lost_python =
            json_array_size(thread->stack.frames) > 0 && json_array_size(all[i].python.frames) == 0;
        if (all[i].native.count > 0 && !lost_python)
            json_object_set_new(thread->document, "frames", merge_stacks(&all[i].native, &all[i].python));
        native_stack_release(&all[i].native);
        python_stack_release(&all[i].python);
    }
}
