#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "node/agent/tether.h"
#include "node/proc/tree.h"
#include "unit.h"

static pid_t start_sleeper(const char *name, int pids) {
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (name)
        prctl(PR_SET_NAME, name);
    pid = getpid();
    (void)!write(pids, &pid, sizeof pid);
    for (;;)
        pause();
}

static pid_t next_pid(int pids) {
    pid_t pid = 0;
    assert_int_equal(read(pids, &pid, sizeof pid), sizeof pid);
    return pid;
}

static bool is_stopped(pid_t pid) {
    ProcessInfo info = {0};
    return process_read(pid, &info) == 0 && info.state == 'T';
}

static void await_stop(pid_t pid) {
    while (!is_stopped(pid))
        poll(NULL, 0, 5);
}

TEST(the_guardian_stops_a_rank_and_not_a_child_that_has_yet_to_exec) {
    int pids[2];
    assert_int_equal(pipe(pids), 0);
    tether_share();
    tether_set(tether_clock() + 100 * MILLISECOND);
    pid_t agent = fork();
    if (agent == 0) {
        start_sleeper(NULL, pids[1]);
        start_sleeper("rank", pids[1]);
        for (;;)
            pause();
    }
    pid_t one = next_pid(pids[0]), other = next_pid(pids[0]);
    ProcessInfo info = {0};
    assert_int_equal(process_read_lineage(one, &info), 0);
    bool is_rank = strcmp(info.name, "rank") == 0;
    ProcessInfo rank = {0};
    assert_int_equal(process_read_lineage(is_rank ? one : other, &rank), 0);

    tether_watch(agent);
    await_stop(rank.pid);
    /* Once it has stopped the rank again, a whole round is over. */
    assert_int_equal(process_signal(&rank, SIGCONT), 0);
    await_stop(rank.pid);
    bool was_held = is_stopped(is_rank ? other : one) || is_stopped(agent);
    ProcessInfo child = process_of_child(agent);
    process_signal(&child, SIGKILL);
    waitpid(agent, NULL, 0);
    assert_false(was_held);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_guardian_stops_a_rank_and_not_a_child_that_has_yet_to_exec),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
