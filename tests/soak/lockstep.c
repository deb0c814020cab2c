/* A rank that steps in time with the others through rank 0, and fails when one of them goes.
 * lockstep_rank.py does the same in Python, and says what the files and variables are for. */
#include <fcntl.h>
#include <heeler.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MOST_RANKS 16

static int variable(const char *name) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void require(int condition, const char *complaint) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static void hold_lock(int attempt) {
    int fd = open("lock", O_RDWR | O_CREAT, 0600);
    struct flock earlier = {.l_type = F_WRLCK, .l_len = attempt + 1};
    struct flock own = {.l_type = F_RDLCK, .l_start = attempt + 1, .l_len = 1};
    require(fcntl(fd, F_OFD_GETLK, &earlier) == 0 && fcntl(fd, F_OFD_SETLK, &own) == 0, "soak: cannot lock");
    if (earlier.l_type != F_UNLCK)
        dprintf(STDERR_FILENO, "soak: attempt %d began beside an earlier one\n", attempt);
}

static void leave_daemon(void) {
    if (fork() != 0)
        return;
    setsid();
    signal(SIGTERM, SIG_IGN);
    if (fork() != 0)
        _exit(0);
    for (;;)
        pause();
}

static void wait_at_gate(int attempt) {
    char name[32];
    snprintf(name, sizeof name, "open.%d", attempt);
    dprintf(STDERR_FILENO, "gate %d %d\n", attempt, getpid());
    while (access(name, F_OK) != 0)
        usleep(5000);
}

static int connect_ranks(int attempt, int rank, int *peers) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s/%d", getenv("SOAK_NAME"), attempt);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0)
        abort();
    if (rank != 0) {
        while (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
            usleep(1000);
        peers[0] = fd;
        return 1;
    }
    require(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, MOST_RANKS) == 0,
            "soak: cannot listen");
    int count = 0;
    while (count < variable("WORLD_SIZE") - 1 && count < MOST_RANKS)
        if ((peers[count] = accept(fd, NULL, NULL)) >= 0)
            count++;
    return count;
}

static void send_to(const int *peers, int count) {
    for (int i = 0; i < count; i++)
        require(send(peers[i], ".", 1, MSG_NOSIGNAL) == 1, "send: Connection reset by peer");
}

static void receive_from(const int *peers, int count) {
    for (int i = 0; i < count; i++)
        require(recv(peers[i], &(char){0}, 1, 0) == 1, "recv: Connection reset by peer");
}

int main(void) {
    int attempt = variable("TORCHELASTIC_RESTART_COUNT");
    int rank = variable("RANK");
    hold_lock(attempt);
    if (variable("SOAK_DAEMONS") && rank == 0)
        leave_daemon();
    int gate_every = variable("SOAK_GATE_EVERY");
    if (gate_every > 0 && attempt % gate_every == 1)
        wait_at_gate(attempt);
    int peers[MOST_RANKS];
    int count = connect_ranks(attempt, rank, peers);
    for (;;) {
        if (rank == 0)
            receive_from(peers, count);
        send_to(peers, count);
        if (rank != 0)
            receive_from(peers, count);
        heeler_beat();
    }
}
