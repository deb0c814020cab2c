/* A job's wall time, in parts that add up to all of it. html/overview.js has the same. */
#pragma once

#include "model/report.h"

#define SPENDING_ITEMS 7

typedef struct {
    struct {
        const char *name;
        const char *label;
        double seconds;
    } items[SPENDING_ITEMS];
    double total;
} Spending;

Spending spending_of(const TimeSpent *spent);
