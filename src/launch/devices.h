/* Counts what workers can run on, as PyTorch would, without initialising CUDA or HIP. */
#pragma once

#include "base/error.h"

/* The CPUs that this process may use; one at least. */
int cpu_count(void);

/* The NVIDIA or AMD GPUs that this process's environment leaves visible. With none, `why_none` says why. */
int gpu_count(Error *why_none);
