/* The kernel's count of kills for memory. */
#pragma once

#include <stdint.h>

/* As probe_oom_kills, with `root` before every path. */
int64_t oom_kills_under(const char *root);
