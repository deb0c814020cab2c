#include "../unit.h"

#include "core/job/growth.h"

#define MB INT64_C(1000000)

typedef int64_t Shape(int64_t second);

/* The first trend in a day of readings. */
static Trend first_trend(Shape *shape) {
    Growth growth = {0};
    Trend trend = {0};
    for (int64_t second = 0; second < 86400 && trend.rate == 0; second += second < 100 ? 1 : 5) {
        growth_note(&growth, second * SECOND, 2000 * MB + shape(second));
        trend = growth_trend(&growth);
    }
    return trend;
}

static int64_t quick_leak(int64_t second) {
    return 50 * MB * second;
}

static int64_t slow_leak_under_big_batches(int64_t second) {
    return MB / 10 * second + second * 7 % 11 * 300 * MB;
}

static int64_t big_batches(int64_t second) {
    return second * 7 % 11 * 300 * MB;
}

static int64_t cache_that_fills(int64_t second) {
    return 4000 * MB - 4000 * MB / (1 + second / 2);
}

static int64_t two_jumps(int64_t second) {
    return 900 * MB * ((second > 5) + (second > 4000));
}

TEST(a_leak_is_found_with_its_rate) {
    assert_in_range(first_trend(quick_leak).rate, 49 * MB, 51 * MB);
    assert_in_range(first_trend(slow_leak_under_big_batches).rate, 9 * MB / 100, 11 * MB / 100);
}

TEST(memory_that_is_given_back_or_levels_off_is_no_leak) {
    assert_true(first_trend(big_batches).rate == 0);
    assert_true(first_trend(cache_that_fills).rate == 0);
    assert_true(first_trend(two_jumps).rate == 0);
}

/* In a day of readings, from the second hour on. */
static int count_high_waters(Shape *shape) {
    HighWater water = {0};
    int count = 0;
    for (int64_t second = 0; second < 86400; second += 5) {
        bool is_passed = high_water_is_passed(&water, second * SECOND, 2000 * MB + shape(second), 100 * MB);
        count += is_passed && second >= 3600;
    }
    return count;
}

static int64_t leak_below_an_early_peak(int64_t second) {
    return second == 100 ? 100000 * MB : MB * second;
}

TEST(only_a_rise_passes_the_high_water) {
    assert_int_equal(count_high_waters(big_batches), 0);
    assert_int_equal(count_high_waters(leak_below_an_early_peak) / 100, 7); /* one in 105 s */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_is_found_with_its_rate),
        cmocka_unit_test(memory_that_is_given_back_or_levels_off_is_no_leak),
        cmocka_unit_test(only_a_rise_passes_the_high_water),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
