#include "node/agent/attempt/probe_run.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/file.h"
#include "base/signal_name.h"
#include "model/codec.h"

#define PROBE_OVERTIME (4 * SECOND)
/* A probe that is stuck in the kernel outlives SIGKILL, and a stalled job is looked at again and again. */
#define MOST_STUCK_PROBES 16

void probe_request_add(ProbeRequest *request, const Rank *rank) {
    if (rank->is_announced)
        numbers_add(&request->announced, rank->pid);
    LIST_ADD(request->ranks,
             {.pid = rank->exit ? 0 : rank->pid, .rank = rank->rank, .page_fd = rank->page_fd});
}

void probe_run_cancel(ProbeRun *run) {
    if (!run->pid)
        return;
    helpers_cancel(run->helpers, run->pid);
    run->pid = 0;
    loop_cancel_timer(run->loop, &run->timer);
    fd_close(&run->result_fd);
}

/* Returns the problem, or NULL. */
static char *read_answer(const ProbeRun *run, int status, void *answer) {
    size_t room = run->task.room;
    if (lseek(run->result_fd, 0, SEEK_END) > (off_t)room)
        return xformat("on this node they are over the limit of %zu MiB", room >> 20);
    AUTO_BUFFER Buffer text = {0};
    Error error;
    int result = lseek(run->result_fd, 0, SEEK_SET) == 0 && fd_read_all(run->result_fd, room, &text) == 0
                     ? value_decode(run->task.answer, answer, buffer_text(&text), text.length, &error)
                     : -EIO;
    if (result == 0)
        return NULL;
    if (WIFSIGNALED(status))
        return xformat("the probe died of %s", signal_name(WTERMSIG(status)).text);
    return result == -EPROTO ? xformat("the probe's answer is refused: %s", error.text)
                             : xstrdup("the probe failed");
}

static void on_ended(void *context, int status) {
    ProbeRun *run = context;
    AUTO_MODEL void *answer = model_new(run->task.answer);
    AUTO_FREE char *problem = read_answer(run, status, answer);
    probe_run_cancel(run);
    run->task.ended(run->task.context, answer, problem);
}

static void on_stuck(void *context) {
    ProbeRun *run = context;
    probe_run_cancel(run);
    run->task.ended(run->task.context, NULL, "the probe did not answer");
}

/* Under Yama only an ancestor may open another process's memory, so the agent does that for the probe. */
static bool probe_needs_memory_opened(void) {
    AUTO_BUFFER Buffer scope = {0};
    return file_read("/proc/sys/kernel/yama/ptrace_scope", 16, &scope) == 0 && buffer_text(&scope)[0] == '1';
}

static OpenedMemoryList open_memories(Children *children) {
    OpenedMemoryList memories = {0};
    AUTO(process_list_release) ProcessList all = {0};
    if (probe_needs_memory_opened())
        children_list_job(children, &all);
    FOR_EACH (process, all) {
        AUTO_FREE char *path = xformat("/proc/%d/mem", process.pid);
        /* The open waits for an exec that is under way, which in state D may never end. */
        int fd = process.state == 'D' ? -1 : open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            LIST_ADD(memories, {.pid = process.pid, .fd = fd});
    }
    return memories;
}

static pid_t spawn_probe(ProbeRun *run, ProbeRequest *request) {
    numbers_sort(&request->announced);
    request->memories = open_memories(run->children);
    AUTO_NUMBERS Numbers kept = {0};
    FOR_EACH (memory, request->memories)
        numbers_add(&kept, memory.fd);
    FOR_EACH (rank, request->ranks)
        if (rank.page_fd >= 0)
            numbers_add(&kept, rank.page_fd);
    AUTO_CLOSE int input = helper_input_from(&ProbeRequest_type, request);
    SpawnRequest spawn = {
        .path = SELF_EXECUTABLE,
        .arguments = (char *[]){"heeler", (char *)run->task.command, NULL},
        .environment = environ,
        .streams = {input, run->result_fd, 0},
        .keep_fds = kept.items,
        .keep_count = kept.count,
        .many_descriptors = true,
    };
    pid_t pid = input < 0 ? input : helpers_spawn(run->helpers, &spawn, on_ended, run);
    FOR_EACH (memory, request->memories)
        close(memory.fd);
    return pid;
}

void probe_run_start(ProbeRun *run, ProbeTask task, ProbeRequest *request) {
    probe_run_cancel(run);
    run->task = task;
    if (helpers_count_cancelled(run->helpers) >= MOST_STUCK_PROBES) {
        task.ended(task.context, NULL, "earlier probes are stuck");
        return;
    }
    run->result_fd = descriptor_open_scratch("heeler-capture");
    pid_t pid = run->result_fd < 0 ? -errno : spawn_probe(run, request);
    if (pid < 0) {
        fd_close(&run->result_fd);
        task.ended(task.context, NULL, strerror(-pid));
        return;
    }
    run->pid = pid;
    loop_set_timer(run->loop, &run->timer,
                   clock_now() + request->record_for + CAPTURE_TIME_LIMIT + PROBE_OVERTIME, on_stuck, run);
}
