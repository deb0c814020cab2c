/* A loop that reports its progress, and limits its phases.
 *
 *   cc steps.c $(pkg-config --cflags --libs heeler) -o steps
 *   heeler run --no-python --deadline save=1s ./steps hang
 */
#include <heeler.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int hangs = argc > 1 && strcmp(argv[1], "hang") == 0;
    if (heeler_deadlines_error()) {
        (void)fprintf(stderr, "%s\n", heeler_deadlines_error());
        return 2;
    }

    for (int step = 0; step < 10; step++) {
        heeler_section_enter("compute", 60);
        (void)poll(NULL, 0, 10);
        if (heeler_section_leave() == 1)
            printf("step %d was late\n", step);
        heeler_beat_step(step);
    }

    heeler_section_enter("save", 600);
    if (hangs)
        pause();
    heeler_section_leave();
    puts("done");
    return 0;
}
