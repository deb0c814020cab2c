/* short_job [crash]: a rank that prints a line and leaves a daemon. With "crash", rank 1 fails in the first
 * attempt. A rank that finds its forerunner's daemon alive leaves the file "overlap". */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    const char *rank = getenv("RANK");
    const char *restarts = getenv("TORCHELASTIC_RESTART_COUNT");
    if (!rank || !restarts)
        abort();
    if (flock(open(rank, O_CREAT | O_RDWR, 0666), LOCK_EX | LOCK_NB) < 0)
        creat("overlap", 0666);
    if (fork() == 0) {
        setsid();
        sleep(600);
        return 0;
    }
    if (argc > 1 && strcmp(restarts, "0") == 0) {
        if (strcmp(rank, "1") != 0)
            sleep(600);
        return 3;
    }
    printf("rank %s is done\n", rank);
    return 0;
}
