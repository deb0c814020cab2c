/* All nodes' recordings in common terms: shares of time, at the user's own lines. */
#pragma once

#include "core/profile/tree.h"

#define TALLY_LINES_MAX 8192

/* Shares of a rank's time. */
typedef struct {
    double wall;
    double own; /* without the time in which it was denied the processor */
    double queued;
} Time;

typedef struct {
    int line; /* a node of the tree of lines */
    TimeUse use;
    Time time;
} Portion;

typedef struct {
    LIST_OF(Portion) portions;
    Time totals[TIME_USE_COUNT];
    double samples; /* that it is based on */
    double running;
    double denied;
    double stopped; /* a part of `denied` */
} Usage;

typedef struct {
    const Recording *part;
    const RankRecording *seen;
    Usage usage; /* a portion for each of its counts */
    Usage suppliers;
    size_t moments;
} RankTally;

typedef struct {
    const StackTree *lines;   /* the user's frames alone */
    LIST_OF(RankTally) ranks; /* ascending */
    double step_s;            /* 0 where it is unknown */
} Tally;

/* It borrows both. Tallies that are made with one builder can be compared. */
Tally tally_make(const RecordingList *parts, TreeBuilder *lines);
void tally_release(Tally *tally);

/* Whether any rank deals with single ranks, so that they may well have different work. */
bool tally_has_transfers(const Tally *tally);

/* What the rank did at that moment, or NULL. */
const Portion *tally_portion_at(const RankTally *rank, int64_t moment);

/* A sum of usages. It has a portion for every line and use, until usage_compact(). */
Usage usage_new_sum(const StackTree *lines);
void usage_add_portion(Usage *sum, const Portion *portion, double weight);
void usage_add(Usage *sum, const Usage *more, double weight);
void usage_compact(Usage *sum);
void usage_release(Usage *usage);

/* The time of one use, at the lines for which `covered` is set, or with NULL at all. */
Time usage_within(const Usage *usage, TimeUse use, const bool *covered);

/* The line at which most of that use is, or 0. */
int usage_top_line(const Usage *usage, TimeUse use, const StackTree *lines);

/* The share in which it waits for ranks or for its GPU. */
static inline double usage_idle(const Usage *usage) {
    return usage->totals[USE_WAITING].wall + usage->totals[USE_DEVICE].wall;
}

/* The lower median, which of two is the lesser. Sorts them. */
double lower_median(double *values, size_t count);
