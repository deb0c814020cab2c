#include "core/verdict/hardware.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "core/verdict/driver.h"
#include "core/verdict/rank.h"
#include "core/verdict/words.h"

/* A job can outlive an error. One counts if the job made no progress for much longer than this after it. */
#define FRESH_SECONDS 10.0

typedef struct {
    Hardware hardware;
    const char *reason; /* to the end of its line */
    bool was_raised;
} Sighting;

static Sighting look_at(const char *text, bool was_raised) {
    FOR_EACH_BACKEND_ROW (row, hardware_errors) {
        const char *found = text ? strstr(text, row->phrase) : NULL;
        if (!found || (row->only_if_raised && !was_raised))
            continue;
        const char *line = memrchr(text, '\n', (size_t)(found - text));
        const char *net = strstr(line ? line : text, "NET/");
        return (Sighting){row->hardware, net && net < found ? net : found, was_raised};
    }
    return (Sighting){0};
}

/* A GPU that fails takes its links with it. */
static bool is_graver(Hardware found, Hardware known) {
    return found != known && (known == HARDWARE_NONE || found == HARDWARE_GPU);
}

static bool is_fresh(const Scene *scene, const SeenComplaint *complaint) {
    return complaint->age_s <= scene->snapshot->quiet_s.value + FRESH_SECONDS;
}

static const SeenComplaint *last_complaint(const Scene *scene, const Rank *rank, const char *part) {
    for (size_t i = rank->seen->complaints.count; i-- > 0;) {
        const SeenComplaint *complaint = rank->seen->complaints.items[i];
        if (is_fresh(scene, complaint) && strstr(complaint->text, part))
            return complaint;
    }
    return NULL;
}

/* A process prints "what():" as it aborts, so any but the last of a rank that has aborted is a child's. */
static bool is_a_childs(const Scene *scene, const Rank *rank, const SeenComplaint *complaint) {
    return text_starts_with(complaint->text, "what():") &&
           (rank_signal(rank) != SIGABRT || complaint != last_complaint(scene, rank, "what():"));
}

static Sighting read_complaints(const Scene *scene, Rank *rank, Sighting best) {
    FOR_EACH (complaint, rank->seen->complaints) {
        if (!is_fresh(scene, complaint) || is_a_childs(scene, rank, complaint))
            continue;
        Sighting sighting = look_at(complaint->text, false);
        if (is_graver(sighting.hardware, best.hardware))
            best = sighting;
        /* After a timeout the watchdog aborts the communicator, which the next call takes for a lost peer. */
        ErrorKind kind = error_kind_of(complaint->text);
        bool is_own_timeout = rank->fault.error_kind == ERROR_PEER_GONE && kind == ERROR_TIMEOUT;
        if (is_own_timeout || (kind != ERROR_OTHER && rank_aborted_mutely(rank)))
            fault_set_error(&rank->fault, complaint->text);
    }
    return best;
}

/* A rank whose GPU has stopped may wait for it for ever, and say nothing. */
static Sighting ask_driver(Scene *scene, const Rank *rank, Sighting best) {
    if (best.hardware == HARDWARE_GPU || !rank->uses_device || OR_EMPTY(rank->seen->gpu_health)->is_guessed ||
        driver_finding(scene, rank) != XID_FATAL)
        return best;
    Buffer report = {0};
    driver_append_report(&report, scene, rank);
    return (Sighting){HARDWARE_GPU, scene_keep_text(scene, buffer_take(&report)), false};
}

const char *hardware_reason_for_abort(const Scene *scene, const Rank *rank) {
    return rank_aborted_mutely(rank) ? OR_EMPTY(last_complaint(scene, rank, "what():"))->text : NULL;
}

void hardware_amend_fault(Scene *scene, Rank *rank) {
    Fault *fault = &rank->fault;
    bool is_unexplained = fault->kind == FAULT_NONE || rank_is_victim(rank) || rank_aborted_mutely(rank);
    Sighting best = look_at(fault->error, true);
    if (is_unexplained)
        best = ask_driver(scene, rank, read_complaints(scene, rank, best));
    if (best.hardware == HARDWARE_NONE)
        return;
    fault->hardware = best.hardware;
    fault->reason = scene_keep_text(scene, xstrndup(best.reason, strcspn(best.reason, "\n")));
    if (fault->kind == FAULT_NONE)
        fault->stack = rank->main.stack;
    fault->error_is_reason =
        is_unexplained && !(best.was_raised && failure_is(fault->record, FAILURE_EXCEPTION));
    if (fault->error_is_reason)
        fault->error = fault->reason;
    if (best.hardware == HARDWARE_LINK && (is_unexplained || fault->kind == FAULT_ERROR)) {
        fault->kind = FAULT_CONSEQUENCE;
        fault->error_kind = ERROR_PEER_GONE;
    } else if (is_unexplained) {
        fault->kind = FAULT_ERROR;
        fault->error_kind = ERROR_OTHER;
    }
}

/* Appends `label` and the word that follows `before`, if there is one. */
static bool append_word(Buffer *out, const char *label, const char *text, const char *before) {
    const char *word = strstr(text, before);
    if (word)
        buffer_printf(out, "%s%.*s", label, (int)MIN(strcspn(word + strlen(before), " <"), 60),
                      word + strlen(before));
    return word != NULL;
}

static void append_link(Buffer *out, const char *reason) {
    buffer_append_text(out, strstr(reason, "NET/") ? "its network link" : "its NVLink");
    if (!append_word(out, " from ", reason, " hca ") && strstr(reason, "async fatal"))
        append_word(out, " from ", reason, "NET/IB : ");
    append_word(out, " to ", reason, "from peer ");
    buffer_append_text(out, " failed; the fault may be at either end, or between them");
}

/* "/src/Indexing.cu:1308: kernel: block: [0,0,0], thread: [3,0,0] Assertion `i < size` failed." */
static void add_assertion(TextList *sentences, const char *line) {
    const char *assertion = strstr(line, "Assertion `"), *block = strstr(line, ": block: [");
    if (!block || block > assertion)
        return;
    const char *folder = memrchr(line, '/', strcspn(line, ":"));
    const char *place = folder ? folder + 1 : line;
    sentences_add(sentences, "%s The kernel is %.*s", assertion, (int)MIN(block - place, 100), place);
}

void hardware_add_evidence(TextList *sentences, const Scene *scene, const Rank *rank) {
    const Fault *fault = &rank->fault;
    const char *abort_reason = hardware_reason_for_abort(scene, rank);
    const SeenComplaint *said;
    AUTO_BUFFER Buffer text = {0};
    if (fault->hardware == HARDWARE_LINK)
        append_link(&text, fault->reason);
    else if (fault->hardware == HARDWARE_GPU && rank->seen->gpu)
        buffer_printf(&text, "the error came from GPU %.60s on %.80s", rank->seen->gpu,
                      text_or(rank->seen->host, "its host"));
    else if (abort_reason)
        buffer_printf(&text, "native code ended it with %s", error_text(abort_reason).text);
    if (text.length > 0)
        sentences_add(sentences, "%s", text.data);
    AUTO_BUFFER Buffer report = {0};
    bool is_relevant = fault->hardware != HARDWARE_NONE || driver_finding(scene, rank) != XID_OTHER;
    if (is_relevant && driver_append_report(&report, scene, rank) && !text_equal(report.data, fault->reason))
        sentences_add(sentences, "%s", report.data);
    if (fault->hardware != HARDWARE_NONE && !text_contains(fault->error, fault->reason))
        sentences_add(sentences, "%s", fault->reason);
    if (fault->hardware == HARDWARE_GPU && (said = last_complaint(scene, rank, "Assertion `")))
        add_assertion(sentences, said->text);
}

/* The very call that fails reports these, and no kernel is behind them. */
static const char *const PROMPT_ERRORS[] = {
    "out of memory",       "invalid device ordinal", "initialization error", "no kernel image",
    "busy or unavailable", "no CUDA-capable device", "driver version",       "invalid configuration argument",
    "ALLOC_FAILED"};

const char *hardware_advice(const Rank *rank) {
    const char *reason = rank->fault.hardware == HARDWARE_GPU ? rank->fault.reason : NULL;
    if (!reason)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(PROMPT_ERRORS); i++)
        if (strstr(reason, PROMPT_ERRORS[i]))
            return NULL;
    return "A GPU reports an error late, so the kernel at fault may be of an earlier line. "
           "CUDA_LAUNCH_BLOCKING=1 shows its own.";
}
