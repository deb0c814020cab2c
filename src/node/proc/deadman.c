#include "node/proc/deadman.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "model/map.h"
#include "node/proc/census.h"

/* Descriptors in a socket count against a limit that all the user's programs share. */
#define MOST_IN_LOCKER 128
/* Each takes a page of the 16,384 that a user's pipes may have before new ones are made small. */
#define MOST_IN_HAND 4096

typedef struct {
    pid_t group;
    int ends[2];
} Trap;

typedef struct {
    int locker[2];
    LIST_OF(pid_t) locked; /* groups, in the order of the socket's messages */
    LIST_OF(Trap) in_hand;
    int64_t ranks_mark;
    uint64_t edition;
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

static bool put_in_locker(const int ends[2]) {
    Parcel parcel;
    struct cmsghdr *header = parcel_init(&parcel);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(2 * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), ends, 2 * sizeof(int));
    return sendmsg(deadman.locker[1], &parcel.message, MSG_NOSIGNAL) == 1;
}

/* The job needs descriptors more. A new one has the lowest free number, which tells how many are in use. */
static bool may_hold(const int ends[2]) {
    struct rlimit limit;
    return deadman.in_hand.count < MOST_IN_HAND && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)ends[1] < limit.rlim_cur / 4;
}

/* The pipe is armed only once it has its place, so that no failure here closes a live one. Returns whether
 * there was a place. */
static bool arm(const ProcessInfo *member, Map *covered) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    (void)fcntl(ends[0], F_SETPIPE_SZ, 0);
    bool is_locked = deadman.locked.count < MOST_IN_LOCKER && put_in_locker(ends);
    bool is_held = !is_locked && may_hold(ends);
    bool is_armed = (is_locked || is_held) && process_kill_group_on_hangup(member, ends[0]) == 0 &&
                    process_kill_group_on_hangup(member, ends[1]) == 0;
    pid_t group = is_armed ? member->group : -1; /* so another member is tried */
    map_entry(covered, KEY_OF(group));
    if (is_locked)
        LIST_ADD(deadman.locked, group);
    if (is_held) {
        LIST_ADD(deadman.in_hand, {group, {ends[0], ends[1]}});
    } else {
        close(ends[0]);
        close(ends[1]);
    }
    return is_locked || is_held;
}

static bool disarm(const int ends[2]) {
    return fcntl(ends[0], F_SETOWN, 0) == 0 && fcntl(ends[1], F_SETOWN, 0) == 0;
}

/* Likewise it leaves the socket's front only once it is harmless, or lies at the back too. */
static bool take_oldest(bool is_wanted) {
    Parcel parcel;
    struct cmsghdr *header = parcel_init(&parcel);
    if (recvmsg(deadman.locker[0], &parcel.message, MSG_PEEK | MSG_CMSG_CLOEXEC) != 1 || !header->cmsg_len)
        return false;
    int ends[2];
    size_t count = MIN((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), COUNT_OF(ends));
    memcpy(ends, CMSG_DATA(header), sizeof ends);
    bool is_whole = count == COUNT_OF(ends);
    bool is_kept = is_whole && is_wanted && put_in_locker(ends);
    bool may_go = is_kept || (is_whole && disarm(ends));
    for (size_t i = 0; i < count; i++)
        close(ends[i]);
    pid_t oldest = deadman.locked.items[0];
    if (is_kept)
        LIST_ADD(deadman.locked, oldest);
    if (!may_go || recv(deadman.locker[0], &parcel.byte, 1, 0) != 1)
        return false;
    memmove(deadman.locked.items, deadman.locked.items + 1, --deadman.locked.count * sizeof(pid_t));
    return true;
}

static bool has_group(const Map *groups, pid_t group) {
    return map_find(groups, KEY_OF(group));
}

static bool let_go(const Trap *trap) {
    if (!disarm(trap->ends))
        return false;
    close(trap->ends[0]);
    close(trap->ends[1]);
    return true;
}

static void drop_ended_groups(const ProcessList *job) {
    AUTO_MAP Map alive = {.type = &Flag_type};
    FOR_EACH (process, *job)
        map_entry(&alive, KEY_OF(process.group));
    size_t turns = deadman.locked.count;
    while (turns > 0 && has_group(&alive, deadman.locked.items[turns - 1]))
        turns--;
    while (turns > 0 && take_oldest(has_group(&alive, deadman.locked.items[0])))
        turns--;
    LIST_DROP_IF(deadman.in_hand, trap, !has_group(&alive, trap.group) && let_go(&trap));
}

static void cover_new_groups(const ProcessList *job) {
    AUTO_MAP Map covered = {.type = &Flag_type};
    FOR_EACH (group, deadman.locked)
        map_entry(&covered, KEY_OF(group));
    FOR_EACH (trap, deadman.in_hand)
        map_entry(&covered, KEY_OF(trap.group));
    /* A zombie cannot vouch for its group, and would only take up a place. */
    FOR_EACH (process, *job)
        if (!has_group(&covered, process.group) && process_is_in_own_group(&process) &&
            process_is_running(&process) && !arm(&process, &covered))
            break;
}

void deadman_check(int64_t ranks_mark) {
    if (ranks_mark != deadman.ranks_mark)
        census_expect_more();
    deadman.ranks_mark = ranks_mark;
    const Census *census = census_take();
    if (census->edition == deadman.edition)
        return;
    deadman.edition = census->edition;
    deadman_open();
    drop_ended_groups(&census->processes);
    cover_new_groups(&census->processes);
}
