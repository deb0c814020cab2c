/* The file in the home folder that says where the leader is. */
#include "../unit.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "node/cluster/signpost.h"

static atomic_bool is_writing;

/* Each write begins with this call, so its thread is held up just before it makes the file. */
int mkdir(const char *path, mode_t mode) {
    is_writing = true;
    poll(NULL, 0, 200);
    return mkdirat(AT_FDCWD, path, mode);
}

TEST(a_write_that_is_under_way_at_the_close_leaves_no_file) {
    char home[] = "/tmp/heeler-signpost-XXXXXX";
    assert_non_null(mkdtemp(home));
    assert_int_equal(setenv("HOME", home, 1), 0);
    Loop *loop;
    assert_int_equal(loop_new(&loop), 0);
    Signpost *signpost = signpost_open(loop, "job", NULL, NULL);
    signpost_write(signpost, &(Seat){.port = 29400});
    loop_run_once(loop, NEVER);
    while (!is_writing)
        poll(NULL, 0, 1);
    signpost_close(signpost);
    loop_run_once(loop, NEVER); /* until the write has ended */

    AUTO_FREE char *folder = xformat("%s/.heeler", home);
    for (Nanos limit = clock_now() + 30 * SECOND; rmdir(folder) < 0; poll(NULL, 0, 10))
        assert_true(clock_now() < limit);
    assert_int_equal(rmdir(home), 0);
    loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_is_under_way_at_the_close_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
