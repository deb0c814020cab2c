#include "node/agent/attempt/gpu_watch.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/text.h"
#include "model/codec.h"
#include "node/launch/gpu.h"

/* A restart is waiting. */
#define PATIENCE (300 * MILLISECOND)
#define LARGEST_SURVEY ((size_t)128 << 10)
/* One that is stuck in the driver outlives SIGKILL. */
#define MOST_STUCK_HELPERS 4

/* Later attempts need not look again. */
static bool has_no_sensors;

static void hang_up(GpuWatch *watch) {
    if (!watch->socket.callback)
        return;
    int fd = watch->socket.fd;
    loop_unwatch(watch->loop, &watch->socket);
    close(fd);
}

static void on_readable(void *context, uint32_t events) {
    (void)events;
    GpuWatch *watch = context;
    AUTO_BUFFER Buffer packet = {0};
    ssize_t length =
        recv(watch->socket.fd, buffer_reserve(&packet, LARGEST_SURVEY), LARGEST_SURVEY, MSG_DONTWAIT);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (length <= 0)
        hang_up(watch);
    buffer_commit(&packet, (size_t)MAX(length, 0));
    /* Whatever else comes is something that the library has printed. */
    GpuSurvey *survey = MODEL_DECODE(GpuSurvey, packet.data, packet.length, NULL);
    if (survey)
        MODEL_REPLACE(watch->latest, survey);
    if (watch->asked && !gpu_watch_due(watch))
        watch->answered(watch->context);
}

static void on_ended(void *context, int status) {
    ((GpuWatch *)context)->pid = 0;
    has_no_sensors = WIFEXITED(status) && WEXITSTATUS(status) == GPUS_HAVE_NO_SENSORS;
}

/* NVML needs the kernel's driver, or WSL's. A library that the user has put in its place may need neither. */
static bool may_have_sensors(void) {
    AUTO(globfree) glob_t signs = {0};
    return getenv("LD_LIBRARY_PATH") || getenv("LD_PRELOAD") ||
           glob("{/proc/driver/nvidia,/dev/nvidia*,/dev/dxg}", GLOB_BRACE, NULL, &signs) != GLOB_NOMATCH;
}

void gpu_watch_start(GpuWatch *watch, Loop *loop, Helpers *helpers, void (*answered)(void *), void *context) {
    *watch = (GpuWatch){.loop = loop, .helpers = helpers, .answered = answered, .context = context};
    int ends[2];
    if (has_no_sensors || !may_have_sensors() || helpers_count_cancelled(helpers) >= MOST_STUCK_HELPERS ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    AUTO_CLOSE int own = ends[0], other = ends[1];
    SpawnRequest request = {.path = SELF_EXECUTABLE,
                            .arguments = (char *[]){"heeler", "_gpus", "--follow", NULL},
                            .environment = environ,
                            .streams = {other, other, other}};
    pid_t pid = helpers_spawn(helpers, &request, on_ended, watch);
    watch->pid = MAX(pid, 0);
    if (pid > 0 && loop_watch(loop, &watch->socket, own, EPOLLIN, on_readable, watch) == 0)
        fd_take(&own);
}

void gpu_watch_stop(GpuWatch *watch) {
    if (watch->pid)
        helpers_cancel(watch->helpers, watch->pid);
    hang_up(watch);
    model_unref(watch->latest);
    *watch = (GpuWatch){0};
}

void gpu_watch_ask(GpuWatch *watch) {
    Nanos now = clock_now();
    bool is_sent =
        watch->socket.callback && send(watch->socket.fd, &now, sizeof now, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    watch->asked = is_sent ? now : 0;
}

Nanos gpu_watch_due(const GpuWatch *watch) {
    bool is_open = watch->socket.callback && OR_EMPTY(watch->latest)->asked < watch->asked;
    return is_open ? watch->asked + PATIENCE : 0;
}

/* `name` is an entry of CUDA_VISIBLE_DEVICES, in which a UUID may be cut short. */
static const GpuHealth *find_named(const GpuHealthList *gpus, const char *name) {
    int64_t number;
    bool is_number = text_parse_integer(name, 0, INT32_MAX, &number) == 0;
    FOR_EACH (gpu, *gpus)
        if (is_number ? gpu->number == number : strncasecmp(text_or(gpu->uuid, ""), name, strlen(name)) == 0)
            return gpu;
    return NULL;
}

GpuHealth *gpu_watch_describe(const GpuWatch *watch, const SeenRank *rank) {
    if (!watch->latest)
        return NULL;
    const GpuHealthList *gpus = &watch->latest->gpus;
    size_t usual = gpus->count == 1 ? 0 : (size_t)KNOWN_OR(rank->local_rank, INT32_MAX);
    GpuHealth *health = model_copy(rank->gpu ? find_named(gpus, rank->gpu) : LIST_AT(*gpus, usual));
    if (!health)
        return NULL;
    if (!rank->gpu)
        health->is_guessed |= gpus->count > 1;
    else if (!isdigit((unsigned char)*rank->gpu))
        health->is_guessed = false;
    for (size_t i = 0; i < health->xids.count; i++)
        health->xids.items[i].age_s += nanos_to_seconds(MAX(clock_now() - watch->latest->time, 0));
    return health;
}
