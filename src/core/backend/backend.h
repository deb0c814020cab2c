/* What heeler knows of each library through which ranks deal with each other. To add one:
 *
 *   1. Describe it in a new file here, as gloo.c does. Any field may be left out.
 *   2. Add it to EACH_BACKEND below, and its file to meson.build.
 *
 * Workers link this folder too, so it is plain data, and code that allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Where phrases or frames of two of them match, the earlier wins. */
#define EACH_BACKEND(BACKEND) \
    BACKEND(CUDA)             \
    BACKEND(GLOO)             \
    BACKEND(NCCL)             \
    BACKEND(CCL)              \
    BACKEND(TORCH)            \
    BACKEND(MPI)              \
    BACKEND(JAX)              \
    BACKEND(TENSORFLOW)       \
    BACKEND(SYSTEM)

/* A rank lists at most this many sends and receives. */
#define LISTED_TRANSFERS 128

/* heeler.testing.ErrorKind has the same order. */
typedef enum {
    ERROR_OTHER,
    ERROR_TIMEOUT,   /* the rank gave up waiting for a peer */
    ERROR_PEER_GONE, /* a peer, or the store, closed the connection */
} ErrorKind;

/* A phrase that any network code might use needs a second one, which ties it to the backend. */
typedef struct {
    ErrorKind kind;
    const char *phrase;
    const char *also;
} ErrorPhrase;

typedef enum {
    HARDWARE_NONE,
    HARDWARE_LINK,
    HARDWARE_GPU,
} Hardware;

typedef struct {
    const char *phrase;
    Hardware hardware;
    bool only_if_raised; /* and not if it was merely printed */
} HardwarePhrase;

/* What a failure comes down to. core/verdict/ailment.c gives each its cause and its words. */
typedef enum {
    AILMENT_NONE,
    AILMENT_UNKNOWN,
    AILMENT_BUG,
    AILMENT_FITFUL_BUG, /* it may not come again */
    AILMENT_KERNEL,     /* a bug in what the program asked of a GPU */
    AILMENT_NONFINITE,
    AILMENT_GPU_MEMORY,
    AILMENT_HOST_MEMORY,
    AILMENT_SHARED_MEMORY,
    AILMENT_DISK_FULL,
    AILMENT_DISK_REFUSES,
    AILMENT_STORAGE,
    AILMENT_GPU, /* this, AILMENT_DRIVER and AILMENT_NODE cost a node its place, so no bug may give them */
    AILMENT_GPU_OR_KERNEL,
    AILMENT_GPU_UNAVAILABLE,
    AILMENT_DRIVER,
    AILMENT_NODE,
    AILMENT_NETWORK,
    AILMENT_PORT,
    AILMENT_INTERRUPT,
    AILMENT_BUS_ERROR,
    AILMENT_CHILD_KILLED,
    AILMENT_CHILD_LOST,
    AILMENT_COUNT
} Ailment;

typedef struct {
    Ailment ailment;
    const char *phrase;
} AilmentPhrase;

/* What a stack says that its thread is doing. */
typedef enum {
    DOING_OWN_WORK,
    DOING_COLLECTIVE,   /* a call that returns when a collective has finished */
    DOING_TRANSFER,     /* the same for a send or a receive */
    DOING_JOIN,         /* creating a process group */
    DOING_BACKWARD,     /* computing, or waiting for the gradients' collective */
    DOING_WORK_WAIT,    /* waiting for an asynchronous operation */
    DOING_PEER_CALL,    /* some other call that may be waiting for ranks, such as a poll or a store's wait */
    DOING_DEVICE_WAIT,  /* waiting for the accelerator, which is where NCCL's victims block */
    DOING_TEARDOWN,     /* destroying its groups */
    DOING_LOADER_WAIT,  /* waiting for a DataLoader's workers */
    DOING_COMMAND_WAIT, /* waiting for a command that it ran */
    DOING_PROCESS_WAIT, /* waiting for another process */
    DOING_THREAD_JOIN,  /* waiting for the end of a thread or a task */
    DOING_THREAD_WAIT,  /* waiting on a queue, an event or a condition */
} Doing;

/* Matches a frame whose file contains `file`, and whose function is one of the words in `functions`. A word
 * that ends in "*" is a prefix. */
typedef struct {
    const char *file;
    const char *functions;
} Pattern;

/* Applied to the Python frames below the user's last. DOING_OWN_WORK is for a call that only looks like a
 * wait. */
typedef struct {
    Doing doing;
    Pattern pattern;
    bool innermost_only;
} PythonCall;

/* A call into native code leaves no Python frame, so this looks for `text` in the innermost line. */
typedef struct {
    Doing doing;
    const char *text;
} SourceCall;

/* Matches a native frame that meets every condition that is given. */
typedef struct {
    Doing doing;
    const char *prefix;   /* of its function */
    const char *parts[2]; /* of its function */
    const char *module;   /* a part of its library's path */
    bool is_named;        /* its function is one that scripts call, so a verdict may name it */
} NativeCall;

/* The page's slots for PyTorch's flight recorders. */
typedef enum {
    RECORDER_GLOO,
    RECORDER_NCCL,
    RECORDERS
} Recorder;

typedef struct {
    Recorder slot;
    bool lists_transfers; /* its entries include sends and receives */
    bool has_sites;       /* the lines that issued its unfinished entries are looked up */
    bool counters_lag;    /* behind the operations, by its watchdog's period */
} BackendRecorder;

#define ROWS_OF(Row)      \
    struct {              \
        const Row *items; \
        size_t count;     \
    }
#define ROWS(array) {array, sizeof(array) / sizeof *(array)}

/* In each list, the first row that matches wins. */
typedef struct {
    const char *name;     /* a part of the "backend" of its groups; NULL for a layer that several share */
    bool is_asynchronous; /* a call only queues the operation on a device, which works in order */
    bool ends_together;   /* its teardown waits for every rank, also in one that has failed */
    const BackendRecorder *recorder; /* NULL where nothing lists its operations */
    const char *own_error;           /* a part of any error that it raises, as it does at a bad message */
    ROWS_OF(ErrorPhrase) errors;
    ROWS_OF(HardwarePhrase) hardware_errors;
    ROWS_OF(AilmentPhrase) ailments;
    ROWS_OF(PythonCall) python_calls;
    ROWS_OF(SourceCall) source_calls;
    ROWS_OF(NativeCall) native_calls;
    ROWS_OF(char *const) libraries; /* parts of their paths */
    /* The starts of the names of its threads that wake by themselves, and call the script only to end one of
     * the operations that a snapshot lists. */
    ROWS_OF(char *const) threads;
    /* The same for the threads that do its work, if the script's can wait for them on any line, with no
     * Python frame to show it. */
    ROWS_OF(char *const) pools;
} Backend;

#define DECLARE_BACKEND(NAME) extern const Backend BACKEND_##NAME;
EACH_BACKEND(DECLARE_BACKEND)

/* Ends with NULL. */
extern const Backend *const BACKENDS[];

/* Two loops, so `break` does not leave it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names */
#define FOR_EACH_BACKEND_ROW(row, list)                                       \
    for (const Backend *const *row##_of = BACKENDS; *row##_of; row##_of++)    \
        for (typeof(&*(*row##_of)->list.items) row = (*row##_of)->list.items; \
             row && row < (*row##_of)->list.items + (*row##_of)->list.count; row++)
/* NOLINTEND(bugprone-macro-parentheses) */

const Backend *backend_of_recorder(Recorder slot);

/* These two take a group's "backend", which may name several, as "cpu:gloo,cuda:nccl" does. */
bool backend_is_asynchronous(const char *names);
bool backend_is_recorded(const char *names);

/* Whether the error is a backend's own. */
bool backend_raised(const char *error);

/* `text` is an exception's type and message, or a line of output. A timeout or a lost connection that is not
 * between ranks, as in a download, is ERROR_OTHER. So is NULL. */
ErrorKind error_kind_of(const char *text);

/* What such a text names as its reason, if anything. NULL names none. */
Ailment ailment_of_text(const char *text);
