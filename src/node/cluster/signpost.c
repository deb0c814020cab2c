#include "node/cluster/signpost.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/task.h"
#include "base/thread.h"
#include "model/codec.h"

#define GAP (1 * SECOND)
#define FRESH_FOR (10 * SECOND)
#define LONGEST_FILE 1024
#define REMOVAL_PATIENCE_S 1

typedef enum {
    SIGNPOST_RESTS,
    SIGNPOST_READS,
    SIGNPOST_WRITES
} Duty;

/* A thread's own, so that the agent may exit under it. */
typedef struct {
    Signpost *signpost; /* NULL once that is closed */
    char *path;
    Duty duty;
    Buffer text;
    double changed; /* by the file server's clock */
} Visit;

struct Signpost {
    Loop *loop;
    char *path;
    SignpostCallback *seen;
    void *context;
    Duty duty;
    Buffer own; /* what it writes, or wrote last */
    double changed;
    Nanos fresh_until;
    Timer timer;
    Visit *visit;
};

/* One that ended after the file's removal would make the file again. */
static atomic_int visits_under_way;

/* In place, since other hosts go on finding the old file for a while after a rename. */
static void write_file(const Visit *visit) {
    AUTO_FREE char *folder = xstrndup(visit->path, (size_t)(strrchr(visit->path, '/') - visit->path));
    AUTO_FREE char *home = xstrndup(folder, (size_t)(strrchr(folder, '/') - folder) + 1);
    struct stat status;
    /* Under sudo the home may be another user's. */
    if (stat(home, &status) < 0 || status.st_uid != geteuid())
        return;
    (void)mkdir(folder, 0700);
    AUTO_CLOSE int fd = open(visit->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd >= 0 && fd_write_all(fd, visit->text.data, visit->text.length) == 0)
        (void)!ftruncate(fd, (off_t)visit->text.length);
}

static double read_file(const char *path, Buffer *text) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
        fd_read_all(fd, LONGEST_FILE, text) < 0)
        return 0;
    return (double)status.st_mtim.tv_sec + nanos_to_seconds(status.st_mtim.tv_nsec);
}

static void do_visit(void *context) {
    Visit *visit = context;
    if (visit->duty == SIGNPOST_WRITES)
        write_file(visit);
    else
        visit->changed = read_file(visit->path, &visit->text);
    visits_under_way--;
}

static void visit_free(Visit *visit) {
    buffer_release(&visit->text);
    free(visit->path);
    free(visit);
}

/* Clocks may differ, so its date counts only at the first look, and after that a change of it does. */
static void take_reading(Signpost *signpost, const Visit *visit) {
    double age = clock_wall_seconds() - visit->changed;
    bool is_new =
        signpost->changed < 0 ? age < nanos_to_seconds(FRESH_FOR) : visit->changed != signpost->changed;
    signpost->changed = visit->changed;
    if (is_new)
        signpost->fresh_until = clock_now() + FRESH_FOR;
    if (!visit->changed || clock_now() >= signpost->fresh_until)
        return;
    AUTO_MODEL Seat *seat = MODEL_DECODE(Seat, buffer_text(&visit->text), visit->text.length, NULL);
    if (seat && seat->port)
        signpost->seen(signpost->context, seat);
}

static void begin_visit(void *context);

static void end_visit(void *context) {
    Visit *visit = context;
    Signpost *signpost = visit->signpost;
    if (signpost) {
        signpost->visit = NULL;
        loop_set_timer(signpost->loop, &signpost->timer, clock_now() + GAP, begin_visit, signpost);
        if (visit->duty == SIGNPOST_READS && signpost->duty == SIGNPOST_READS)
            take_reading(signpost, visit);
    }
    visit_free(visit);
}

static Visit *visit_new(Signpost *signpost, Duty duty) {
    Visit *visit = xmalloc(sizeof *visit);
    *visit = (Visit){.signpost = signpost, .path = xstrdup(signpost->path), .duty = duty};
    if (duty == SIGNPOST_WRITES)
        buffer_append(&visit->text, signpost->own.data, signpost->own.length);
    return visit;
}

static void begin_visit(void *context) {
    Signpost *signpost = context;
    if (signpost->visit || signpost->duty == SIGNPOST_RESTS)
        return;
    signpost->visit = visit_new(signpost, signpost->duty);
    visits_under_way++;
    task_start(signpost->loop, do_visit, end_visit, signpost->visit);
}

static void take_duty(Signpost *signpost, Duty duty) {
    if (!signpost || signpost->duty == duty)
        return;
    signpost->duty = duty;
    signpost->changed = -1;
    signpost->fresh_until = 0;
    loop_set_timer(signpost->loop, &signpost->timer, 0, begin_visit, signpost);
}

void signpost_read(Signpost *signpost) {
    take_duty(signpost, SIGNPOST_READS);
}

void signpost_rest(Signpost *signpost) {
    take_duty(signpost, SIGNPOST_RESTS);
}

void signpost_write(Signpost *signpost, const Seat *seat) {
    if (!signpost)
        return;
    AUTO_MODEL Seat *record = MODEL_NEW(Seat);
    *record = seat_copy(seat);
    buffer_release(&signpost->own);
    model_encode(&signpost->own, record, LAYOUT_WIRE);
    take_duty(signpost, SIGNPOST_WRITES);
}

Signpost *signpost_open(Loop *loop, const char *job_name, SignpostCallback *seen, void *context) {
    const char *home = getenv("HOME");
    if (!home || *home != '/')
        return NULL;
    uint64_t hash = 0;
    for (const char *at = job_name; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 1099511628211U;
    Signpost *signpost = xmalloc(sizeof *signpost);
    *signpost = (Signpost){.loop = loop,
                           .path = xformat("%s/.heeler/leader-%016" PRIx64, home, hash),
                           .seen = seen,
                           .context = context};
    signpost_read(signpost);
    return signpost;
}

static void *remove_own(void *context) {
    Visit *visit = context;
    while (visits_under_way > 0)
        poll(NULL, 0, 1);
    AUTO_BUFFER Buffer found = {0};
    if (read_file(visit->path, &found) > 0 && strcmp(buffer_text(&found), buffer_text(&visit->text)) == 0)
        unlink(visit->path);
    visit_free(visit);
    return NULL;
}

static void remove_file(Signpost *signpost) {
    pthread_t remover;
    Visit *visit = visit_new(signpost, SIGNPOST_WRITES);
    if (thread_start(&remover, remove_own, visit) != 0) {
        visit_free(visit);
        return;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += REMOVAL_PATIENCE_S;
    if (pthread_timedjoin_np(remover, NULL, &deadline) != 0)
        pthread_detach(remover);
}

void signpost_close(Signpost *signpost) {
    if (!signpost)
        return;
    loop_cancel_timer(signpost->loop, &signpost->timer);
    if (signpost->visit)
        signpost->visit->signpost = NULL;
    if (signpost->own.length > 0)
        remove_file(signpost);
    buffer_release(&signpost->own);
    free(signpost->path);
    free(signpost);
}
