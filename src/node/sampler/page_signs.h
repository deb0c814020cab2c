/* What a rank's page adds to a sample. */
#pragma once

#include <sys/types.h>

#include "page/page.h"

#define WATCHED_GROUPS 16

/* Starts zeroed. */
typedef struct {
    struct {
        int64_t id;
        int64_t finished;
        bool moves;
    } groups[WATCHED_GROUPS];
    size_t count;
} GroupWatch;

/* A sum of Signs, for the thread with this id. */
unsigned page_signs_read(const PulsePage *page, pid_t tid, GroupWatch *watch);

/* Whether the rank has ever sent to a single rank, or received from one. */
bool page_shows_transfers(const PulsePage *page);
