#include "node/agent/launcher/lookouts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/descriptors.h"
#include "base/file.h"

enum {
    FILE_FD,
    HEARING_FD,
    RINGING_FD
};

static void on_bell(void *context, uint32_t events) {
    (void)events;
    Lookouts *lookouts = context;
    loop_unwatch(lookouts->loop, &lookouts->bell);
    lookouts->sighted(lookouts->context);
}

void lookouts_open(Lookouts *lookouts) {
    AUTO_CLOSE int file = descriptor_open_scratch("heeler-sightings");
    int ends[2];
    if (file < 0 || fcntl(file, F_SETFL, O_APPEND) < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    numbers_add(&lookouts->fds, fd_take(&file));
    numbers_add(&lookouts->fds, ends[0]);
    numbers_add(&lookouts->fds, ends[1]);
    if (loop_watch(lookouts->loop, &lookouts->bell, ends[0], EPOLLIN, on_bell, lookouts) < 0)
        lookouts_close(lookouts);
}

void lookouts_close(Lookouts *lookouts) {
    loop_unwatch(lookouts->loop, &lookouts->bell);
    FOR_EACH (fd, lookouts->fds)
        close(fd);
    lookouts->fds.count = 0;
}

void lookouts_post(const Lookouts *lookouts, StringList *environment) {
    const int *fds = lookouts->fds.items;
    struct stat file;
    if (lookouts->fds.count && fstat(fds[FILE_FD], &file) == 0)
        environment_set(environment, "HEELER_LOOKOUT", "%d %d %d %llu", getpid(), fds[FILE_FD],
                        fds[RINGING_FD], (unsigned long long)file.st_ino);
}

void lookouts_note_stepping(Lookouts *lookouts) {
    static const uint32_t EMPTY_RECORD = 0;
    if (lookouts->fds.count && !lookouts->is_start_over)
        (void)fd_write_all(lookouts->fds.items[FILE_FD], &EMPTY_RECORD, sizeof EMPTY_RECORD);
    lookouts->is_start_over = true;
}
