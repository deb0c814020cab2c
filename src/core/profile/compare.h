/* Finds where ranks spend more than a baseline does, by more than sampling can explain. */
#pragma once

#include "core/profile/holdup.h"

/* No finding costs less. */
#define LEAST_COST 0.08

typedef struct {
    int member; /* an index into the tally's ranks */
    const Usage *baseline;
} Candidate;

typedef struct Comparison Comparison;
typedef void ClueVisitor(const Comparison *comparison, const Clue *clue);

struct Comparison {
    const Tally *tally;
    Against against;
    LIST_OF(Candidate) candidates; /* ascending */
    ClueVisitor *found;
    void *context;
};

/* Each of these calls `found` for what it finds. */
void compare_code(const Comparison *comparison);
void compare_use(const Comparison *comparison, TimeUse use);
void compare_processors(const Comparison *comparison);

/* What that use costs `mine` more than `theirs`, at the `covered` lines or at all. It is 0 where chance or a
 * busy machine may be the reason. */
double compare_excess(const Tally *tally, const Usage *mine, const Usage *theirs, TimeUse use,
                      const bool *covered);

/* What the host does while its GPU has a collective to finish costs nothing. Of the share in which that
 * seemed so, this gives what the counters' lag cannot explain: all or none. */
double compare_hidden(const Tally *tally, double queued);
