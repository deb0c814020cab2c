/* `heeler _gpus`: prints how many GPUs workers would see, for heeler.spawn() and heeler.fork(). */
#include <stdio.h>

#include "cli/commands.h"
#include "launch/gpu.h"

int command_gpus(int argc, char **argv) {
    (void)argc;
    (void)argv;
    Error why_none;
    return printf("%d\n", MAX(gpu_count(&why_none), 0)) < 0;
}
