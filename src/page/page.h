/* The memory that a rank shares with its agent. The rank writes it with no system call; the agent samples it.
 * A worker can scribble on it, so readers bound everything that they take from it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/clock.h"
#include "page/evidence.h"
#include "page/faults.h"
#include "page/hash.h"
#include "page/keep.h"
#include "page/place.h"
#include "page/route.h"
#include "page/saves.h"
#include "page/sections.h"
#include "page/variables.h"
#include "page/watchdogs.h"

/* The page's path, /proc/AGENT/fd/N. It is a memfd, so no file system can fill up under it, none has to be
 * cleaned, and the worker inherits no descriptor. */
#define PULSE_PAGE_VARIABLE "HEELER_PAGE"
#define PULSE_MAGIC UINT64_C(0x68656c657200000a)    /* the low bytes count changes of layout */
#define NONFINITE_MARK UINT64_C(0x6e6f6e66696e6974) /* which a stray write does not make */

/* Who gives the steps their numbers. Each overrules those before it. */
typedef enum {
    NUMBERER_OPTIMIZER,
    NUMBERER_KEPT,
    NUMBERER_ENGINE,  /* DeepSpeed's */
    NUMBERER_TRAINER, /* Hugging Face's or Lightning's */
    NUMBERER_BEAT,
} Numberer;

/* Readers only look for change, so writers may use a plain load and store, and lose a count in a race. */
typedef struct {
    _Atomic uint64_t steps;       /* optimizer steps */
    _Atomic uint64_t beats;       /* explicit beats */
    _Atomic uint64_t batches;     /* data-loader batches */
    _Atomic uint64_t collectives; /* finished collectives, sends and receives */
    _Atomic int64_t step_number;  /* the job's own number for its last step, or -1 */
    _Atomic Nanos waiting;        /* total time inside collectives; may be estimated by sampling */
    _Atomic uint64_t nonfinite;   /* NONFINITE_MARK while the parameters were last seen NaN or infinite */
    _Atomic uint32_t numberer;    /* the Numberer of `step_number` */
} PulseProgress;

/* What only heeler.testing knows of a rank. docs/reference/snapshot.md says what each means. */
typedef struct {
    EVIDENCE_TEXT(64) entry;
    _Atomic uint32_t over;
    _Atomic uint32_t failed;
} PulseTest;

/* Python has run the script and its exit handlers, and only has to free what they built. */
typedef struct {
    _Atomic int32_t pid;
    _Atomic Nanos began; /* written last, or 0 */
} PulseWindDown;

typedef struct PulsePage {
    uint64_t magic;
    int32_t rank;
    int32_t attempt;
    _Atomic int32_t owner;    /* the pid that the hooks found to be the rank itself, or 0 */
    _Atomic Nanos resumed_at; /* when the job last came back from suspension: limits count from here */
    PulseWindDown wind_down;
    _Alignas(64) PulseProgress progress;
    _Alignas(64) PulseSections sections;
    _Alignas(64) PulseEvidence evidence;
    _Alignas(64) PulseFaults faults;
    _Alignas(64) PulseVariables variables;
    _Alignas(64) PulseSaves saves;
    _Alignas(64) PulseWatchdogs watchdogs;
    _Alignas(64) PulseTest test;
    _Alignas(64) PulsePlace place;
    _Alignas(64) PulseRoute route;
    _Alignas(64) PulseKeep keep;
} PulsePage;

/* The agent's side. Pages start zeroed, and only the parts that are written use memory. Where the
 * page cannot be shared it is the agent's alone, and `fd` is the reason as a negative errno. */
int pulse_page_create(int rank, int attempt, PulsePage **page, int *fd);
PulsePage *pulse_page_map(int fd); /* NULL on failure */
void pulse_page_unmap(PulsePage *page);

/* The worker's side: maps the page named by the environment, or returns NULL. Keep the result. */
PulsePage *pulse_page_attach(void);
PulsePage *pulse_page_open(const char *path);

static inline void pulse_count(_Atomic uint64_t *counter) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Returns false where it is overruled. */
static inline bool pulse_number_step(PulseProgress *progress, Numberer numberer, int64_t number) {
    if (numberer != NUMBERER_BEAT &&
        numberer < atomic_load_explicit(&progress->numberer, memory_order_relaxed))
        return false;
    atomic_store_explicit(&progress->step_number, number, memory_order_relaxed);
    atomic_store_explicit(&progress->numberer, numberer, memory_order_relaxed);
    return true;
}

/* Its last number stands until another is given. */
static inline void pulse_stop_numbering(PulseProgress *progress, Numberer numberer) {
    uint32_t expected = numberer;
    atomic_compare_exchange_strong(&progress->numberer, &expected, NUMBERER_OPTIMIZER);
}

/* Changes when the rank trains on. Collectives are left out, since a save has them too. */
static inline uint64_t pulse_strides(const PulseProgress *progress) {
    return progress->steps + progress->beats + progress->batches;
}
