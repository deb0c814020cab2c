#include "verdict/verdict.h"

#include "base/alloc.h"
#include "base/exit_code.h"
#include "base/text.h"

/* The rank that failed first, or NULL. */
static const json_t *first_failed(const json_t *snapshot) {
    const json_t *first = NULL, *rank;
    int64_t earliest = INT64_MAX;
    size_t i;
    json_array_foreach (json_object_get(snapshot, "ranks"), i, rank) {
        const json_t *end = json_object_get(rank, "exit");
        int64_t time = json_get_integer(end, "time", 0);
        if ((json_get_integer(end, "code", 0) || json_get_integer(end, "signal", 0)) && time < earliest) {
            first = rank;
            earliest = time;
        }
    }
    return first;
}

json_t *verdict_decide(const json_t *snapshot) {
    const char *kind = json_get_text(snapshot, "trigger", "stall");
    if (text_equal(kind, "why"))
        kind = "stall";
    json_t *incident =
        json_pack("{ss ss ss s[] s[] si sb sb}", "kind", kind, "summary", "no progress", "confidence",
                  "unsure", "culprits", "groups", "exit_code",
                  text_equal(kind, "node_lost") ? EXIT_SUPERVISOR : EXIT_HANG, "proven", 0, "debugger", 0);
    const json_t *rank = text_equal(kind, "crash") ? first_failed(snapshot) : NULL;
    if (rank) {
        const json_t *end = json_object_get(rank, "exit");
        int number = (int)json_get_integer(rank, "rank", 0);
        AUTO_FREE char *summary = xformat("rank %d failed first", number);
        json_set_text(incident, "summary", summary);
        json_set_integer(
            incident, "exit_code",
            json_get_integer(end, "code", EXIT_SIGNAL_BASE + json_get_integer(end, "signal", 0)));
        json_array_append_new(json_object_get(incident, "culprits"), json_pack("{si}", "rank", number));
    }
    return incident;
}
