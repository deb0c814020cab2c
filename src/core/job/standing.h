/* Where each rank stands. Nodes send theirs with every pulse, and the leader reads them only when asked. */
#pragma once

#include "core/job/roster.h"

typedef struct {
    StandingList rows;
    char *host;
    Roll *roll;
    int first_rank;
    Nanos heard;
} NodeStandings;

/* The latest rows of each node in one attempt. */
typedef struct {
    NodeStandings *nodes; /* by node rank; NULL until one has been heard */
    int node_count;
    int64_t world_size;
    int64_t launched_size; /* the processes that heeler started */
} Standings;

void standings_begin_attempt(Standings *standings, int node_count, int64_t world_size);
void standings_release(Standings *standings);
void standings_note(Standings *standings, const Node *node, const StandingList *rows, Roll *roll, Nanos now);
bool standings_show_running(const Standings *standings); /* any rank */
RankStatusList standings_to_ranks(const Standings *standings, Nanos now);

/* The row of the rank that has come least far. NULL where none has been heard. */
const StandingRow *standings_hindmost(const Standings *standings);

/* The report's "pace", or NULL where no rank has made a step or there are too many to list. */
PaceTable *standings_to_pace(const Standings *standings);
