#include "node/proc/deadman.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "node/proc/sweep.h"

/* Descriptors in a socket count against a limit that all the user's programs share. */
#define MOST_GROUPS 128
#define SHORTEST_GAP (200 * MILLISECOND)
#define LONGEST_GAP MINUTE

typedef struct {
    int locker[2];
    ProcessList armed; /* a process of each group, in the order of the socket's messages */
    int64_t ranks_mark;
    Nanos marked_at;
    Nanos next_look;
} Deadman;

static Deadman deadman = {.locker = {-1, -1}};

typedef struct {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
    struct msghdr message;
} Parcel;

static struct cmsghdr *parcel_init(Parcel *parcel) {
    *parcel = (Parcel){.data = {&parcel->byte, 1},
                       .message = {.msg_iov = &parcel->data,
                                   .msg_iovlen = 1,
                                   .msg_control = parcel->control,
                                   .msg_controllen = sizeof parcel->control}};
    return CMSG_FIRSTHDR(&parcel->message);
}

void deadman_open(void) {
    if (deadman.locker[0] < 0)
        (void)socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, deadman.locker);
}

/* The pipe is armed only once it is in the socket, so that no failure here closes a live one. */
static void arm(const ProcessInfo *member) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    (void)fcntl(ends[0], F_SETPIPE_SZ, 0); /* its pages count against the user too */
    Parcel parcel;
    struct cmsghdr *header = parcel_init(&parcel);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof ends), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), ends, sizeof ends);
    if (sendmsg(deadman.locker[1], &parcel.message, MSG_NOSIGNAL) == 1) {
        ProcessInfo entry = *member;
        if (process_kill_group_on_hangup(member, ends[0]) < 0 ||
            process_kill_group_on_hangup(member, ends[1]) < 0)
            entry.group = -1; /* so the next look tries again */
        process_list_add(&deadman.armed, &entry);
    }
    close(ends[0]);
    close(ends[1]);
}

/* Likewise it leaves the socket only once it is harmless. */
static bool disarm_oldest(void) {
    Parcel parcel;
    struct cmsghdr *header = parcel_init(&parcel);
    if (recvmsg(deadman.locker[0], &parcel.message, MSG_PEEK | MSG_CMSG_CLOEXEC) != 1 || !header->cmsg_len)
        return false;
    int ends[2];
    size_t count = MIN((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), COUNT_OF(ends));
    memcpy(ends, CMSG_DATA(header), sizeof ends);
    bool is_harmless = count == COUNT_OF(ends);
    for (size_t i = 0; i < count; i++) {
        is_harmless &= fcntl(ends[i], F_SETOWN, 0) == 0;
        close(ends[i]);
    }
    if (!is_harmless || recv(deadman.locker[0], &parcel.byte, 1, 0) != 1)
        return false;
    ProcessList *armed = &deadman.armed;
    memmove(armed->items, armed->items + 1, --armed->count * sizeof *armed->items);
    return true;
}

static bool has_group(const ProcessList *list, pid_t group) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].group == group)
            return true;
    return false;
}

static bool has_stale_group(const ProcessList *job) {
    for (size_t i = 0; i < deadman.armed.count; i++)
        if (!has_group(job, deadman.armed.items[i].group))
            return true;
    return false;
}

static void look(void) {
    AUTO(process_list_release) ProcessList job = {0};
    if (sweep_list(&(Sweep){0}, &job) < 0)
        return;
    deadman_open();
    while (has_stale_group(&job) && disarm_oldest())
        continue;
    for (size_t i = 0; i < job.count && deadman.armed.count < MOST_GROUPS; i++)
        if (!has_group(&deadman.armed, job.items[i].group) && process_is_in_own_group(&job.items[i]))
            arm(&job.items[i]);
}

void deadman_check(int64_t ranks_mark) {
    Nanos now = clock_now();
    if (ranks_mark != deadman.ranks_mark || !deadman.marked_at) {
        deadman.ranks_mark = ranks_mark;
        deadman.marked_at = now;
        deadman.next_look = MIN(deadman.next_look, now + SHORTEST_GAP);
    }
    if (now < deadman.next_look)
        return;
    look();
    deadman.next_look = now + MIN(MAX((now - deadman.marked_at) / 2, SHORTEST_GAP), LONGEST_GAP);
}
