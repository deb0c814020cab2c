/* A job's wall time, in parts that add up to all of it. html/overview.js has the same. */
#pragma once

#include "model/report.h"

#define TIME_USES 7

typedef struct {
    struct {
        const char *name;
        const char *label;
        double seconds;
    } items[TIME_USES];
    double total;
} TimeUses;

TimeUses time_uses_of(const TimeSpent *spent);
