/* The GPUs that workers will see, found without initialising CUDA or HIP. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "node/launch/gpu_list.h"

/* NVIDIA's, or failing that AMD's, in the order that this process's variables give them. With none,
 * `why_none` says why. Returns false if there are GPUs that cannot be listed. */
bool gpu_list_visible(GpuList *gpus, Error *why_none);

/* Returns -1 in that case. */
int gpu_count(Error *why_none);

/* Whether CUDA_VISIBLE_DEVICES ends CUDA's list at once. */
bool gpu_cuda_is_turned_off(void);

/* The exit code of `heeler _gpus --follow` where NVML knows none of them. */
#define GPUS_HAVE_NO_SENSORS 3
