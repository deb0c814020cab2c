#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "unit.h"

#define REAPINGS 500

static void *reap(void *process) {
    waitpid(((const ProcessInfo *)process)->pid, NULL, 0);
    return NULL;
}

TEST(a_process_that_is_being_reaped_does_not_run_again) {
    int seen_running = 0;
    for (int i = 0; i < REAPINGS; i++) {
        pid_t pid = fork();
        if (pid == 0)
            _exit(0);
        siginfo_t unused;
        assert_int_equal(waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOWAIT), 0);
        ProcessInfo process, now;
        assert_int_equal(process_read(pid, &process), 0);
        pthread_t reaper;
        assert_int_equal(pthread_create(&reaper, NULL, reap, &process), 0);
        while (process_read(pid, &now) == 0)
            seen_running += process_is_running(&process);
        assert_int_equal(pthread_join(reaper, NULL), 0);
    }
    assert_int_equal(seen_running, 0);
}

TEST(a_process_has_not_ended_while_a_thread_remains) {
    assert_true(process_is_zombie(&(ProcessInfo){.state = 'Z', .thread_count = 1}));
    assert_true(process_is_zombie(&(ProcessInfo){.state = 'X', .thread_count = 0}));
    assert_false(process_is_zombie(&(ProcessInfo){.state = 'Z', .thread_count = 2}));
    assert_false(process_is_zombie(&(ProcessInfo){.state = 'S', .thread_count = 1}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_that_is_being_reaped_does_not_run_again),
        cmocka_unit_test(a_process_has_not_ended_while_a_thread_remains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
