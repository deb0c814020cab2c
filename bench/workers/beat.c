/* Prints the seconds that a beat takes, several times over. */
#include <heeler.h>
#include <stdio.h>
#include <time.h>

#define BEATS 20000000
#define ROUNDS 9

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        for (int i = 0; i < BEATS; i++)
            heeler_beat();
        printf("%g\n", (now() - began) / BEATS);
    }
    return 0;
}
