#include "../unit.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/loop.h"

static Nanos last_due;
static int fired;

static void check_order(void *context) {
    const Timer *timer = context;
    assert_true(timer->due >= last_due);
    last_due = timer->due;
    fired++;
}

TEST(timers_fire_in_order_unless_cancelled) {
    Loop *loop;
    assert_int_equal(loop_new(&loop), 0);
    static Timer timers[300];
    unsigned seed = 1;
    for (size_t i = 0; i < 2 * COUNT_OF(timers); i++) {
        Timer *timer = &timers[i % COUNT_OF(timers)];
        loop_set_timer(loop, timer, rand_r(&seed) % 1000, check_order, timer);
    }
    for (size_t i = 0; i < COUNT_OF(timers); i += 3)
        loop_cancel_timer(loop, &timers[i]);
    assert_int_equal(loop_run_once(loop, 0), 0);
    assert_int_equal(fired, 200);
    loop_free(loop);
}

typedef struct {
    Loop *loop;
    Watch watches[2];
    int calls;
} Pair;

static void remove_both(void *context, uint32_t events) {
    Pair *pair = context;
    assert_int_equal(events, EPOLLIN);
    pair->calls++;
    loop_unwatch(pair->loop, &pair->watches[0]);
    loop_unwatch(pair->loop, &pair->watches[1]);
}

TEST(a_removed_watch_gets_no_event_that_was_already_collected) {
    Pair pair = {0};
    assert_int_equal(loop_new(&pair.loop), 0);
    AUTO_CLOSE int first = eventfd(1, 0);
    AUTO_CLOSE int second = eventfd(1, 0);
    assert_int_equal(loop_watch(pair.loop, &pair.watches[0], first, EPOLLIN, remove_both, &pair), 0);
    assert_int_equal(loop_watch(pair.loop, &pair.watches[1], second, EPOLLIN, remove_both, &pair), 0);
    assert_int_equal(loop_run_once(pair.loop, NEVER), 0);
    assert_int_equal(pair.calls, 1);
    loop_free(pair.loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_in_order_unless_cancelled),
        cmocka_unit_test(a_removed_watch_gets_no_event_that_was_already_collected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
