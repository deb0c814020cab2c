/* Where a rank has been in its script, and the statements that steer it there. docs/reference/snapshot.md
 * says what each field means. */
#pragma once

#include "model/landmark_kind.h"
#include "model/process.h"

DESCRIBE_ENUM(LandmarkKind, LANDMARK_KIND_WORDS);

#define LANDMARK_FIELDS(VALUE, LINK, _)    \
    VALUE(_, LandmarkKind, kind, REQUIRED) \
    VALUE(_, Natural, path, REQUIRED)      \
    VALUE(_, Count, count, REQUIRED)       \
    VALUE(_, Name, operation, OPTIONAL)    \
    VALUE(_, Text, label, OPTIONAL)        \
    VALUE(_, Flag, for_all, OPTIONAL)
RECORD(Landmark, LANDMARK_FIELDS);
LINK_LIST(LandmarkList, Landmark);

VALUE_LIST(CountList, Count);

#define LEG_FIELDS(VALUE, LINK, _)    \
    VALUE(_, Natural, from, REQUIRED) \
    VALUE(_, Natural, to, REQUIRED)   \
    VALUE(_, Count, count, REQUIRED)  \
    VALUE(_, CountList, gaps, OPTIONAL)
RECORD(Leg, LEG_FIELDS);
LINK_LIST(LegList, Leg);

/* Landmarks and legs are in the order of their last use. */
#define ROUTE_FIELDS(VALUE, LINK, _)            \
    VALUE(_, StackList, paths, REQUIRED)        \
    VALUE(_, LandmarkList, landmarks, REQUIRED) \
    VALUE(_, LegList, legs, REQUIRED)
RECORD(Route, ROUTE_FIELDS);
LINK_LIST(RouteList, Route);

#define STATEMENT_KIND_WORDS(WORD)         \
    WORD(STATEMENT_DECORATOR, "decorator") \
    WORD(STATEMENT_IF, "if")               \
    WORD(STATEMENT_ELIF, "elif")           \
    WORD(STATEMENT_ELSE, "else")           \
    WORD(STATEMENT_FOR, "for")             \
    WORD(STATEMENT_WHILE, "while")         \
    WORD(STATEMENT_TRY, "try")             \
    WORD(STATEMENT_EXCEPT, "except")       \
    WORD(STATEMENT_FINALLY, "finally")     \
    WORD(STATEMENT_WITH, "with")           \
    WORD(STATEMENT_CHOICE, "choice")       \
    WORD(STATEMENT_ADDITION, "addition")   \
    WORD(STATEMENT_BREAK, "break")         \
    WORD(STATEMENT_CONTINUE, "continue")   \
    WORD(STATEMENT_RETURN, "return")       \
    WORD(STATEMENT_RAISE, "raise")
ENUM(StatementKind, STATEMENT_KIND_WORDS);

/* What a test depends on, going by its words. */
#define BASIS_WORDS(WORD)          \
    WORD(BASIS_DATA, NULL)         \
    WORD(BASIS_COUNTER, "counter") \
    WORD(BASIS_RANK, "rank")
ENUM(Basis, BASIS_WORDS);

#define STATEMENT_FIELDS(VALUE, LINK, _)     \
    VALUE(_, StatementKind, kind, REQUIRED)  \
    VALUE(_, Natural, line, REQUIRED)        \
    VALUE(_, Natural, body, REQUIRED)        \
    VALUE(_, Natural, end, REQUIRED)         \
    VALUE(_, MaybeNatural, parent, OPTIONAL) \
    VALUE(_, Basis, basis, OPTIONAL)         \
    VALUE(_, Name, in_both, OPTIONAL)        \
    VALUE(_, Text, source, OPTIONAL)
RECORD(Statement, STATEMENT_FIELDS);
LINK_LIST(StatementList, Statement);

#define MOST_STATEMENTS 500

#define LISTING_FIELDS(VALUE, LINK, _) \
    VALUE(_, Code, file, REQUIRED)     \
    VALUE(_, Code, function, REQUIRED) \
    VALUE(_, Natural, line, REQUIRED)  \
    VALUE(_, Natural, end, REQUIRED)   \
    VALUE(_, StatementList, statements, REQUIRED)
RECORD(Listing, LISTING_FIELDS);
LINK_LIST(ListingList, Listing);

/* Lightning calls it, and makes no backward pass where it returns nothing. */
#define TRAINING_STEP "training_step"
