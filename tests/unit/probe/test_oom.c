#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "probe/oom.h"
#include "probe/probe.h"
#include "unit.h"

static void put(const char *root, const char *folder, const char *name, const char *text) {
    AUTO_FREE char *parent = xformat("%s/%s", root, folder);
    AUTO_FREE char *path = xformat("%s/%s", parent, name);
    assert_int_equal(directory_create(parent, 0700), 0);
    assert_int_equal(file_write_atomic(path, text, strlen(text)), 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(the_nearest_counter_wins) {
    char root[] = "/tmp/heeler-oom-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(oom_kills_under(root), -1);
    put(root, "proc", "vmstat", "pgfault 9\noom_kill 40\n");
    put(root, "proc/self", "cgroup", "0::/job/step\n");
    assert_int_equal(oom_kills_under(root), 40);
    put(root, "sys/fs/cgroup", "memory.events", "oom 9\noom_kill 30\n");
    assert_int_equal(oom_kills_under(root), 30);
    put(root, "sys/fs/cgroup/job", "memory.events", "oom 9\noom_group_kill 9\noom_kill 0\n");
    assert_int_equal(oom_kills_under(root), 0);

    put(root, "proc/self", "cgroup", "5:cpu:/other\n4:memory:/slurm/job\n0::/job/step\n");
    assert_int_equal(oom_kills_under(root), 40);
    put(root, "sys/fs/cgroup/memory/slurm/job", "memory.oom_control", "oom_kill_disable 1\noom_kill 2\n");
    assert_int_equal(oom_kills_under(root), 2);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(this_host_has_a_counter) {
    assert_true(probe_oom_kills() >= 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_counter_wins),
        cmocka_unit_test(this_host_has_a_counter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
