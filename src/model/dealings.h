/* A rank's dealings with other ranks. docs/reference/snapshot.md says what each field means. */
#pragma once

#include "model/process.h"

#define SEEN_GROUP_FIELDS(VALUE, LINK, _)                                             \
    VALUE(_, Name, name, OPTIONAL)                                                    \
    VALUE(_, Name, backend, OPTIONAL)                                                 \
    VALUE(_, Name, members, OPTIONAL)                                                 \
    VALUE(_, MaybeCount, started, OPTIONAL)                                           \
    VALUE(_, MaybeInteger, finished, OPTIONAL) /* -1 behind an unfinished number 0 */ \
    VALUE(_, MaybeSeconds, timeout_s, OPTIONAL)                                       \
    VALUE(_, Flag, destroyed, OPTIONAL)                                               \
    VALUE(_, Flag, side, OPTIONAL)                                                    \
    VALUE(_, Flag, own_store, OPTIONAL)                                               \
    VALUE(_, Flag, ends_unknown, OPTIONAL)
RECORD(SeenGroup, SEEN_GROUP_FIELDS);
LINK_LIST(SeenGroupList, SeenGroup);

VALUE_LIST(ShapeList, IntegerList);
MAYBE(MaybeShapeList, ShapeList);

#define COLLECTIVE_FIELDS(VALUE, LINK, _)            \
    VALUE(_, Name, group, OPTIONAL)                  \
    VALUE(_, Count, number, ALWAYS)                  \
    VALUE(_, Name, operation, OPTIONAL)              \
    VALUE(_, ShapeList, sizes, ALWAYS)               \
    VALUE(_, MaybeShapeList, output_sizes, OPTIONAL) \
    VALUE(_, NameList, types, ALWAYS)                \
    VALUE(_, Flag, finished, ALWAYS)                 \
    VALUE(_, MaybeNanos, time, OPTIONAL)             \
    VALUE(_, MaybeSeconds, timeout_s, OPTIONAL)      \
    VALUE(_, Name, thread, OPTIONAL)                 \
    VALUE(_, MaybeFlag, reached, OPTIONAL)           \
    STACK_FIELDS(VALUE, _)
RECORD(Collective, COLLECTIVE_FIELDS);
LINK_LIST(CollectiveList, Collective);

#define TRANSFER_OPERATION_WORDS(WORD) \
    WORD(OPERATION_SEND, "send")       \
    WORD(OPERATION_RECV, "recv")
ENUM(TransferOperation, TRANSFER_OPERATION_WORDS);

#define TRANSFER_FIELDS(VALUE, LINK, _)              \
    VALUE(_, TransferOperation, operation, REQUIRED) \
    VALUE(_, Int, peer, REQUIRED) /* -1 for any */   \
    VALUE(_, Name, group, OPTIONAL)                  \
    VALUE(_, MaybeInteger, tag, OPTIONAL)            \
    VALUE(_, Int, tid, OPTIONAL)                     \
    VALUE(_, Flag, blocking, ALWAYS)                 \
    VALUE(_, Flag, failed, OPTIONAL)                 \
    VALUE(_, Flag, queued, OPTIONAL)                 \
    VALUE(_, MaybeNanos, time, OPTIONAL)             \
    STACK_FIELDS(VALUE, _)
RECORD(Transfer, TRANSFER_FIELDS);
LINK_LIST(TransferList, Transfer);

#define JOINING_FIELDS(VALUE, LINK, _)          \
    VALUE(_, Name, name, OPTIONAL)              \
    VALUE(_, Name, members, OPTIONAL)           \
    VALUE(_, Name, call, OPTIONAL)              \
    VALUE(_, MaybeSeconds, elapsed_s, OPTIONAL) \
    VALUE(_, MaybeSeconds, timeout_s, OPTIONAL) \
    VALUE(_, Flag, side, OPTIONAL)              \
    VALUE(_, Flag, own_store, OPTIONAL)         \
    VALUE(_, Flag, failed, OPTIONAL)            \
    VALUE(_, MaybeCount, split, OPTIONAL)
RECORD(Joining, JOINING_FIELDS);
