/* A process as the probe sees it. docs/reference/snapshot.md says what each field means. */
#pragma once

#include "model/model.h"

#define FRAME_FIELDS(VALUE, LINK, _)         \
    VALUE(_, Code, file, OPTIONAL)           \
    VALUE(_, MaybeInteger, line, OPTIONAL)   \
    VALUE(_, Code, function, OPTIONAL)       \
    VALUE(_, Text, source, OPTIONAL)         \
    VALUE(_, Flag, guarded, OPTIONAL)        \
    VALUE(_, Flag, native, OPTIONAL)         \
    VALUE(_, Code, module, OPTIONAL)         \
    VALUE(_, MaybeInteger, offset, OPTIONAL) \
    VALUE(_, Count, omitted, OPTIONAL)
RECORD(Frame, FRAME_FIELDS);

/* Outermost first. */
LINK_LIST(FrameList, Frame);
VALUE_LIST(StackList, FrameList);

/* Before snapshot_merge() a holder of a stack has `frames`, and afterwards an index into the snapshot's.
 */
#define STACK_FIELDS(VALUE, _)            \
    VALUE(_, FrameList, frames, OPTIONAL) \
    VALUE(_, MaybeNatural, stack, OPTIONAL)

#define SEEN_EXCEPTION_FIELDS(VALUE, LINK, _) \
    VALUE(_, Text, error, OPTIONAL)           \
    STACK_FIELDS(VALUE, _)                    \
    LINK(_, SeenException, context, OPTIONAL)
RECORD(SeenException, SEEN_EXCEPTION_FIELDS);

#define KERNEL_WAIT_KIND_WORDS(WORD)         \
    WORD(KERNEL_WAIT_NONE, NULL)             \
    WORD(KERNEL_WAIT_FILE, "file")           \
    WORD(KERNEL_WAIT_PIPE, "pipe")           \
    WORD(KERNEL_WAIT_SOCKET, "socket")       \
    WORD(KERNEL_WAIT_TERMINAL, "terminal")   \
    WORD(KERNEL_WAIT_CHILD, "child")         \
    WORD(KERNEL_WAIT_LOCK, "lock")           \
    WORD(KERNEL_WAIT_FILE_LOCK, "file_lock") \
    WORD(KERNEL_WAIT_SLEEP, "sleep")         \
    WORD(KERNEL_WAIT_POLL, "poll")
ENUM(KernelWaitKind, KERNEL_WAIT_KIND_WORDS);

#define KERNEL_WAIT_FIELDS(VALUE, LINK, _)   \
    VALUE(_, KernelWaitKind, kind, OPTIONAL) \
    VALUE(_, Text, target, OPTIONAL)         \
    VALUE(_, Int, pid, OPTIONAL)             \
    VALUE(_, Name, other_end, OPTIONAL)      \
    VALUE(_, Flag, is_long, OPTIONAL)        \
    VALUE(_, Flag, internal, OPTIONAL)
RECORD(KernelWait, KERNEL_WAIT_FIELDS);

#define SEEN_THREAD_FIELDS(VALUE, LINK, _)                                    \
    VALUE(_, Int, tid, ALWAYS)                                                \
    VALUE(_, Name, name, OPTIONAL)                                            \
    VALUE(_, Name, state, OPTIONAL)                                           \
    VALUE(_, Name, wchan, OPTIONAL)                                           \
    VALUE(_, Name, syscall, OPTIONAL)                                         \
    LINK(_, KernelWait, waits_for, OPTIONAL)                                  \
    VALUE(_, MaybeShare, cpu, OPTIONAL)                                       \
    VALUE(_, MaybeFlag, moving, OPTIONAL)                                     \
    VALUE(_, Integer, condition, OPTIONAL)                                    \
    VALUE(_, Flag, holds_gil, OPTIONAL)                                       \
    VALUE(_, Integer, variables, INTERNAL) /* a digest, of a main thread's */ \
    LINK(_, SeenException, exception, OPTIONAL)                               \
    STACK_FIELDS(VALUE, _)
RECORD(SeenThread, SEEN_THREAD_FIELDS);
LINK_LIST(SeenThreadList, SeenThread);

/* What a process's variables say of its place in a job that heeler did not start. A number that they do not
 * give is -1. */
#define CLAIM_FIELDS(VALUE, LINK, _)                                                      \
    VALUE(_, Int, rank, ALWAYS)                                                           \
    VALUE(_, Int, local_rank, ALWAYS)                                                     \
    VALUE(_, Int, world_size, ALWAYS)                                                     \
    VALUE(_, Int, scheme, ALWAYS)   /* which launcher's; the lowest is the most direct */ \
    VALUE(_, Name, run, ALWAYS)     /* torchrun's id for the job, or "" */                \
    VALUE(_, Flag, initial, ALWAYS) /* it started with them, and did not set them later */
RECORD(Claim, CLAIM_FIELDS);

#define SEEN_PROCESS_FIELDS(VALUE, LINK, _)                         \
    VALUE(_, Int, pid, ALWAYS)                                      \
    VALUE(_, Int, parent, ALWAYS)                                   \
    VALUE(_, Name, name, OPTIONAL)                                  \
    VALUE(_, Name, state, OPTIONAL)                                 \
    VALUE(_, Text, command, OPTIONAL)                               \
    VALUE(_, MaybeInteger, command_id, OPTIONAL)                    \
    VALUE(_, Flag, exiting, OPTIONAL)                               \
    VALUE(_, Byte, killed_by, OPTIONAL)                             \
    VALUE(_, Int, tracer, OPTIONAL)                                 \
    VALUE(_, Name, python, OPTIONAL)                                \
    VALUE(_, Flag, python_unknown, OPTIONAL)                        \
    VALUE(_, Text, problem, OPTIONAL)                               \
    VALUE(_, NameList, sockets, OPTIONAL)                           \
    VALUE(_, NameList, connections, OPTIONAL)                       \
    VALUE(_, SeenThreadList, threads, OPTIONAL)                     \
    VALUE(_, MaybeInteger, rank, OPTIONAL) /* in `heeler stacks` */ \
    LINK(_, Claim, claim, INTERNAL)                                 \
    VALUE(_, TextList, secrets, OPTIONAL) /* from the probe to its caller, which takes them out */
RECORD(SeenProcess, SEEN_PROCESS_FIELDS);
LINK_LIST(SeenProcessList, SeenProcess);
