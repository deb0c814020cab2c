#include "core/verdict/driver.h"

#include <inttypes.h>

#include "base/text.h"

/* An Xid counts if the job made no progress for much longer than this after it. */
#define FRESH_SECONDS 60.0
#define SHOWN_XIDS 3

static bool is_fresh(const Scene *scene, SeenXid seen) {
    return seen.age_s <= scene->snapshot->quiet_s.value + FRESH_SECONDS;
}

XidKind driver_finding(const Scene *scene, const Rank *rank) {
    const GpuHealth *health = OR_EMPTY(rank->seen->gpu_health);
    XidKind gravest = health->problem ? XID_FATAL : XID_OTHER;
    bool is_ecc_dated = false;
    FOR_EACH (seen, health->xids) {
        XidKind kind = xid_describe(seen.xid).kind;
        is_ecc_dated |= kind >= XID_HARDWARE;
        if (is_fresh(scene, seen))
            gravest = MAX(gravest, kind);
    }
    return health->new_ecc_errors > 0 && !is_ecc_dated ? MAX(gravest, XID_HARDWARE) : gravest;
}

static void append_xids(Buffer *out, const Scene *scene, const GpuHealth *health) {
    int shown = 0;
    for (int kind = XID_FATAL; kind >= XID_OTHER; kind--) {
        FOR_EACH (seen, health->xids) {
            Xid xid = xid_describe(seen.xid);
            if ((int)xid.kind != kind || !is_fresh(scene, seen) || shown++ >= SHOWN_XIDS)
                continue;
            buffer_printf(out, ", Xid %d", xid.number);
            if (xid.meaning)
                buffer_printf(out, " (%s)", xid.meaning);
        }
    }
}

bool driver_append_report(Buffer *out, const Scene *scene, const Rank *rank) {
    const GpuHealth *health = OR_EMPTY(rank->seen->gpu_health);
    AUTO_BUFFER Buffer facts = {0};
    if (health->problem)
        buffer_printf(&facts, ", \"%.80s\"", health->problem);
    append_xids(&facts, scene, health);
    int64_t errors = health->ecc_errors.value;
    if (errors > 0)
        buffer_printf(&facts, ", %" PRId64 " uncorrected ECC error%s (%" PRId64 " in this attempt)", errors,
                      text_plural((size_t)errors), health->new_ecc_errors);
    if (facts.length > 0)
        buffer_printf(out, "the driver reports for GPU %d on %.80s:%s", health->number,
                      text_or(rank->seen->host, "its host"), facts.data + 1);
    return facts.length > 0;
}
