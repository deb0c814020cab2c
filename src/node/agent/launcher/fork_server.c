/* The server is started with a worker's own command, and a sitecustomize that holds the script back. Over a
 * packet socket the agent asks for a number of standbys, and the server answers "standby PID" with a socket
 * for each, or "cold REASON". It says "stale" when the workers have shown it what to preload differently.
 * Asked for none, it says "current" once it has told of all that they have shown it. */
#include "node/agent/launcher/fork_server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/duration.h"
#include "base/file.h"
#include "base/say.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "model/codec.h"
#include "node/launch/hooks_folder.h"
#include "node/launch/macros.h"
#include "node/launch/program.h"
#include "node/probe/oom.h"
#include "page/page.h"

#include "model/define.h"

#define PATIENCE (10 * MINUTE) /* imports from a busy network mount are slow */
#define NEXT_STANDBYS_AFTER (300 * MILLISECOND)
#define MOST_IN_A_REQUEST 64 /* each needs descriptors in the server */
#define ROOM_FOR_VARIABLES 2048
#define LONGEST_LINE 4096
#define FIRST_IMPORTS_IN_A_START 3
#define MEMORY_LOOK_GAP (2 * SECOND)
#define LEAST_SPARE_MEMORY (1LL << 30)
#define SERVER_MEMORY (1LL << 30) /* enough for a CUDA build of torch */
#define STANDBY_MEMORY (64LL << 20)

/* The server gets these in HEELER_FORK_SERVER. */
#define SERVER_SETTINGS_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, fd, REQUIRED)            \
    VALUE(_, Flag, own_arguments, REQUIRED)    \
    VALUE(_, Flag, unasked, REQUIRED)          \
    VALUE(_, Natural, job, REQUIRED)           \
    VALUE(_, Numbers, sightings, REQUIRED)     \
    VALUE(_, NameList, preload, REQUIRED)      \
    VALUE(_, NameList, per_rank, REQUIRED)
RECORD(ServerSettings, SERVER_SETTINGS_FIELDS);

/* A module that read one of these in the server would give every worker a wrong value. */
static const char *const PER_RANK[] = {
    "RANK",
    "LOCAL_RANK",
    "ROLE_RANK",
    "GROUP_RANK",
    "WORLD_SIZE",
    "ROLE_WORLD_SIZE",
    "GROUP_WORLD_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    "TORCHELASTIC_RESTART_COUNT",
    "TORCHELASTIC_USE_AGENT_STORE",
    "TORCHELASTIC_ERROR_FILE",
    "HEELER_RESTART_COUNT",
    "HEELER_SEED",
    "NOTIFY_SOCKET",
    PULSE_PAGE_VARIABLE,
};

static void close_watch(ForkServer *server, Watch *watch) {
    if (!watch->callback)
        return;
    loop_unwatch(server->loop, watch);
    close(watch->fd);
}

/* Returns whether there may be more. */
static bool relay_output(ForkServer *server) {
    Buffer *line = &server->line;
    ssize_t got = read(server->output.fd, buffer_reserve(line, LONGEST_LINE), LONGEST_LINE);
    buffer_commit(line, (size_t)MAX(got, 0));
    for (const char *end;
         line->length && ((end = memchr(line->data, '\n', line->length)) || line->length > LONGEST_LINE);) {
        size_t length = end ? (size_t)(end - line->data) : line->length;
        if (!server->is_offered || debug_is_on())
            say("preload: %.*s", (int)length, line->data);
        buffer_consume(line, length + 1);
    }
    if (got == 0)
        close_watch(server, &server->output);
    return got > 0;
}

static void on_output(void *context, uint32_t events) {
    (void)events;
    relay_output(context);
}

static void go_cold(ForkServer *server, const char *reason) {
    helpers_cancel(server->helpers, server->pid);
    for (int i = 0; i < 16 && server->output.callback && relay_output(server);)
        i++;
    close_watch(server, &server->channel);
    close_watch(server, &server->output);
    loop_cancel_timer(server->loop, &server->timer);
    buffer_release(&server->line);
    server->pid = 0;
    if (server->is_offered) {
        standbys_dismiss(server->standbys);
        lookouts_close(&server->lookouts);
        loop_cancel_timer(server->loop, &server->memory_timer);
        debug_say("restarts are cold from now on: %s", reason);
    } else if (!server->signals->told_to_stop && !server->signals->job_is_over) {
        say("starting cold from now on: %s", reason);
    }
    server->moved(server->context);
}

static void on_stuck(void *context) {
    AUTO_FREE char *reason =
        xformat("the fork server has not answered for %s", duration_format(PATIENCE).text);
    go_cold(context, reason);
}

static void ask(ForkServer *server, size_t standbys) {
    char text[16];
    int length = snprintf(text, sizeof text, "%zu", standbys);
    send(server->channel.fd, text, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
    loop_set_timer(server->loop, &server->timer, clock_now() + PATIENCE, on_stuck, server);
}

static void ask_for_standbys(void *context) {
    ForkServer *server = context;
    size_t wanted = (size_t)server->config->launch.workers;
    if (!server->channel.callback || server->owed || server->standbys->count >= wanted)
        return;
    server->owed = MIN(wanted - server->standbys->count, MOST_IN_A_REQUEST);
    ask(server, server->owed);
}

static void note_answer(ForkServer *server) {
    if (server->owed == 0 && !server->owes_news)
        loop_cancel_timer(server->loop, &server->timer);
}

/* Returns whether there may be more. */
static bool receive(ForkServer *server) {
    char text[1024] = "";
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text - 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(server->channel.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A server that left a request unread shows as a reset, and its last words come after that. */
    if (got < 0 && errno == ECONNRESET)
        return true;
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            close_watch(server, &server->channel); /* its end will say why */
        return false;
    }
    if (text_equal(text, "stale")) {
        standbys_dismiss(server->standbys);
        if (server->expects_restart)
            ask_for_standbys(server); /* it preloads first, while this attempt runs */
        return true;
    }
    if (text_equal(text, "current")) {
        server->owes_news = false;
        note_answer(server);
        return true;
    }
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || !text_starts_with(text, "standby ")) {
        go_cold(server, text_starts_with(text, "cold ") ? text + strlen("cold ")
                                                        : "heeler has run out of descriptors");
        return false;
    }
    int socket;
    memcpy(&socket, CMSG_DATA(header), sizeof socket);
    standbys_add(server->standbys, (pid_t)strtol(text + strlen("standby "), NULL, 10), socket);
    server->owed -= server->owed > 0;
    note_answer(server);
    return true;
}

static void on_message(void *context, uint32_t events) {
    (void)events;
    ForkServer *server = context;
    if (receive(server))
        server->moved(server->context);
}

static void on_ended(void *context, int status) {
    ForkServer *server = context;
    while (server->channel.callback && receive(server))
        continue;
    if (!server->pid)
        return;
    AUTO_FREE char *reason = WIFSIGNALED(status)
                                 ? xformat("the fork server died of %s", signal_name(WTERMSIG(status)).text)
                                 : xformat("the fork server exited with %d", WEXITSTATUS(status));
    go_cold(server, reason);
}

/* In the background it gives way to any process that wants its CPU. A nice value could not be taken back. */
static void set_in_background(const ForkServer *server, bool in_background) {
    if (server->is_offered && server->pid && sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(server->pid, in_background ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
}

static void on_late(void *context) {
    ForkServer *server = context;
    server->is_late = true;
    debug_say("this restart is cold: the fork server is not ready");
    server->moved(server->context);
}

bool fork_server_is_ready(ForkServer *server) {
    /* Standbys that were forked ahead may not fit what the last workers did, which it has yet to read. */
    if (server->expects_restart && server->channel.callback) {
        server->owes_news = true;
        ask(server, 0);
    }
    if (server->is_offered && server->pid) {
        set_in_background(server, false);
        loop_set_timer(server->loop, &server->waiting, server->attempt_began + server->cold_start, on_late,
                       server);
    }
    server->expects_restart = false;
    ask_for_standbys(server);
    return !server->pid || server->is_late ||
           (!server->owes_news && server->standbys->count >= (size_t)server->config->launch.workers);
}

void fork_server_note_launched(ForkServer *server, bool may_restart) {
    loop_cancel_timer(server->loop, &server->waiting);
    server->expects_restart = may_restart;
    set_in_background(server, true);
    if (!may_restart && server->is_offered)
        go_cold(server, "no restart is left");
    else if (may_restart && server->pid && !server->owed)
        loop_set_timer(server->loop, &server->timer, clock_now() + NEXT_STANDBYS_AFTER, ask_for_standbys,
                       server);
}

static bool ranks_have_own_arguments(const LaunchConfig *launch) {
    for (size_t i = 0; launch->workers > 1 && i < launch->arguments.count; i++) {
        AUTO_FREE char *first = macros_expand(launch->arguments.items[i], 0);
        AUTO_FREE char *second = macros_expand(launch->arguments.items[i], 1);
        if (!text_equal(first, second))
            return true;
    }
    return false;
}

static void set_environment(const ForkServer *server, const char *warm_folder, int channel, int library,
                            StringList *environment) {
    AUTO(ServerSettings_release)
    ServerSettings settings = {.fd = channel,
                               .own_arguments = ranks_have_own_arguments(&server->config->launch),
                               .unasked = server->is_offered,
                               .job = server->signals->guardian};
    FOR_EACH (fd, server->lookouts.fds)
        numbers_add(&settings.sightings, fd);
    FOR_EACH (module, server->config->preload)
        LIST_ADD(settings.preload, text_new(module));
    size_t count = COUNT_OF(PER_RANK);
    for (size_t i = 0; i < count + server->config->launch.virtual_local_rank; i++) {
        const char *name = i < count ? PER_RANK[i] : "CUDA_VISIBLE_DEVICES";
        LIST_ADD(settings.per_rank, text_new(name));
        environment_unset(environment, name);
    }
    AUTO_BUFFER Buffer text = {0};
    value_encode(&text, &ServerSettings_type, &settings, LAYOUT_COMPACT);
    environment_set(environment, "HEELER_FORK_SERVER", "%s", text.data);
    environment_set(environment, "HEELER_ROOM", "%*s", ROOM_FOR_VARIABLES, "");
    const char *path = environment_get(environment, "PYTHONPATH");
    environment_set(environment, "PYTHONPATH", "%s/site%s%s", warm_folder, path ? ":" : "", path ? path : "");
    /* LD_PRELOAD cannot hold a path with a space. It comes last, as a sanitizer insists on being first. */
    const char *others = environment_get(environment, "LD_PRELOAD");
    environment_set(environment, "LD_PRELOAD", "%s%s/proc/%d/fd/%d", others ? others : "", others ? ":" : "",
                    getpid(), library);
}

static int spawn_server(ForkServer *server, const char *hooks_folder) {
    AUTO_FREE char *warm_folder =
        xformat("%.*s_warm", (int)(path_base_name(hooks_folder) - hooks_folder), hooks_folder);
    AUTO_FREE char *library_path = xformat("%s/libnotes.so", warm_folder);
    int library = open(library_path, O_RDONLY | O_CLOEXEC); /* for as long as a server may start again */
    if (library < 0)
        return -errno;
    int channel[2] = {-1, -1};
    int output[2] = {-1, -1};
    int result =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0 || pipe2(output, O_CLOEXEC) < 0
            ? -errno
            : 0;
    AUTO_CLOSE int own_channel = channel[0];
    AUTO_CLOSE int its_channel = channel[1];
    AUTO_CLOSE int own_output = output[0];
    AUTO_CLOSE int its_output = output[1];
    if (result < 0 || (result = fd_set_nonblocking(own_output)) < 0 ||
        (result = loop_watch(server->loop, &server->channel, own_channel, EPOLLIN, on_message, server)) < 0)
        return result;
    fd_take(&own_channel);
    if ((result = loop_watch(server->loop, &server->output, own_output, EPOLLIN, on_output, server)) < 0)
        return result;
    fd_take(&own_output);

    AUTO(worker_command_release) WorkerCommand command = {0};
    launch_command(server->launch, &(Placement){.master_address = ""}, &command);
    set_environment(server, warm_folder, its_channel, library, &command.environment);
    AUTO_NUMBERS Numbers kept = {0};
    numbers_add(&kept, its_channel);
    FOR_EACH (fd, server->lookouts.fds)
        numbers_add(&kept, fd);
    SpawnRequest request = {
        .path = command.path,
        .arguments = command.arguments.items,
        .environment = command.environment.items,
        .streams = {0, its_output, its_output},
        .keep_fds = kept.items,
        .keep_count = kept.count,
        .cpus = command.cpus,
        .cpus_size = command.cpus_size,
    };
    result = helpers_spawn(server->helpers, &request, on_ended, server);
    server->pid = MAX(result, 0);
    return result;
}

/* Started with anything else, the server could run the script itself. */
static const char *find_objection(const ForkServer *server, const char *hooks_folder) {
    const LaunchConfig *launch = &server->config->launch;
    if (launch->kind == PROGRAM_EXECUTABLE)
        return "--warm forks Python, and --no-python runs something else";
    if (launch->arguments.items[0][0] == '-')
        return "--warm needs a script or a module, with no options for Python before it";
    if (strchr(launch->arguments.items[0], '$'))
        return "the ranks have different scripts";
    if (!hooks_folder || strchr(hooks_folder, ':'))
        return "heeler's Python package cannot be put on PYTHONPATH";
    const char *python = getenv("PYTHON_EXEC");
    if (python && *python && !text_starts_with(path_base_name(python), "python"))
        return "PYTHON_EXEC names a wrapper, which has to run for each worker";
    return NULL;
}

static char *find_hooks_folder(void) {
    AUTO_FREE char *executable = program_own_path();
    return executable ? hooks_folder_find(executable) : NULL;
}

static void start(ForkServer *server) {
    AUTO_FREE char *hooks_folder = find_hooks_folder();
    const char *objection = find_objection(server, hooks_folder);
    int result = objection ? 0 : spawn_server(server, hooks_folder);
    if (objection || result < 0)
        go_cold(server, objection ? objection : strerror(-result));
    else
        ask_for_standbys(server);
}

void fork_server_start(ForkServer *server) {
    if (server->config->warm && !server->config->launch.stays_cold && !server->standbys->count)
        start(server);
}

static bool memory_can_spare(int64_t bytes) {
    AUTO_MODEL MemoryGauge *gauge = oom_tightest_under("");
    return gauge && gauge->limit - gauge->used - bytes >= MAX(LEAST_SPARE_MEMORY, gauge->limit / 10);
}

static void watch_memory(void *context) {
    ForkServer *server = context;
    if (memory_can_spare(0))
        loop_set_timer(server->loop, &server->memory_timer, clock_now() + MEMORY_LOOK_GAP, watch_memory,
                       server);
    else
        go_cold(server, "memory has become short");
}

static void on_sighted(void *context) {
    ForkServer *server = context;
    server->cold_start = clock_now() - server->attempt_began;
    if (!memory_can_spare(SERVER_MEMORY + server->config->launch.workers * STANDBY_MEMORY)) {
        go_cold(server, "memory is too short for a fork server");
        return;
    }
    loop_set_timer(server->loop, &server->memory_timer, clock_now() + MEMORY_LOOK_GAP, watch_memory, server);
    start(server);
    set_in_background(server, true);
}

static void offer(ForkServer *server) {
    const LaunchConfig *launch = &server->config->launch;
    /* A fork keeps the server's command line, and what its libraries made of its CPUs. */
    if (server->is_offered || server->config->warm || launch->stays_cold ||
        launch->kind >= PROGRAM_EXECUTABLE || !launch->hooks || launch->numa_binding ||
        ranks_have_own_arguments(launch))
        return;
    AUTO_FREE char *hooks_folder = find_hooks_folder();
    if (find_objection(server, hooks_folder))
        return;
    server->is_offered = true;
    server->lookouts = (Lookouts){.loop = server->loop, .sighted = on_sighted, .context = server};
    lookouts_open(&server->lookouts);
}

void fork_server_note_stepping(ForkServer *server) {
    /* The first import is only a part of a cold start, but the way to the first step may hold much else. */
    if (!server->lookouts.is_start_over)
        server->cold_start =
            MIN(clock_now() - server->attempt_began, FIRST_IMPORTS_IN_A_START * server->cold_start);
    lookouts_note_stepping(&server->lookouts);
}

void fork_server_note_attempt(ForkServer *server, bool may_serve_unasked) {
    server->attempt_began = clock_now();
    server->is_late = false;
    if (may_serve_unasked)
        offer(server);
}
