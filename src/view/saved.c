#include "view/saved.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/verdict/ailment.h"
#include "core/verdict/verdict.h"
#include "model/codec.h"
#include "view/raw_json.h"

#include "model/define.h"

#define NOT_A_REPORT "it is not a heeler report, which has a \"format\" and a list of \"incidents\""

/* Any object decodes as this, whichever version wrote it. */
#define ANY_OBJECT_FIELDS(VALUE, LINK, _) VALUE(_, Flag, unused, INTERNAL)
RECORD(AnyObject, ANY_OBJECT_FIELDS);

static int check_format(long long format, const char *what, int newest, Error *error) {
    if (format <= newest)
        return 0;
    return error_set(error, -ENOTSUP,
                     "%s has format %lld, and this heeler reads up to %d: use a newer heeler", what, format,
                     newest);
}

static int check_snapshot_format(long long format, Error *error) {
    return check_format(format, "its snapshot", SNAPSHOT_FORMAT, error);
}

static long long format_of(const char *object) {
    return strtoll(text_or(raw_json_member(object, "format"), ""), NULL, 10);
}

/* A field that was refused may be right in a newer snapshot. */
static int check_snapshots(const char *incident, Error *error) {
    int result = 0;
    for (; incident && result == 0; incident = raw_json_next(incident))
        result = check_snapshot_format(format_of(raw_json_member(incident, "snapshot")), error);
    return result;
}

static int decode(Saved *saved, const Buffer *text, Error *error) {
    static const char *const TELLTALES[] = {
        [SAVED_REPORT] = "incidents", [SAVED_INCIDENT] = "culprits", [SAVED_SNAPSHOT] = "ranks", NULL};
    size_t kind = SAVED_REPORT;
    const char *list = raw_json_find(text->data, TELLTALES, &kind);
    saved->kind = (SavedKind)kind;
    long long format = format_of(text->data);
    int result = kind == SAVED_SNAPSHOT ? check_snapshot_format(format, error)
                                        : check_format(format, "it", REPORT_FORMAT, error);
    if (result < 0)
        return result;
    void *record = saved->report;
    if (kind != SAVED_REPORT) {
        Incident *incident = record = MODEL_NEW(Incident);
        LIST_ADD(saved->report->incidents, incident);
        if (kind == SAVED_SNAPSHOT)
            record = incident->snapshot = MODEL_NEW(Snapshot);
    }
    result = value_decode_large(model_type(record), record, text->data, text->length, error);
    if (result != -EPROTO)
        return result;
    if (!list || *list != '[')
        return error_set(error, -EINVAL, NOT_A_REPORT);
    return check_snapshots(kind == SAVED_REPORT ? list + 1 : text->data, error) < 0 ? -ENOTSUP : result;
}

static int decide_again(Report *report, Error *error) {
    size_t snapshots = 0;
    FOR_EACH (incident, report->incidents) {
        if (!incident->snapshot)
            continue;
        if (check_snapshot_format(incident->snapshot->format, error) < 0)
            return -ENOTSUP;
        snapshots++;
        AUTO_MODEL Incident *verdict = verdict_decide(incident->snapshot);
        verdict->time = incident->time;
        verdict_note_action(verdict, incident->action);
        /* The fields that a verdict may no longer have. */
        text_set(&incident->advice, NULL);
        ailment_record(incident, AILMENT_NONE);
        PartingList_release(&incident->parted);
        model_update(incident, verdict);
    }
    if (snapshots == 0 && report->incidents.count > 0)
        return error_set(error, -ENODATA, "it holds no snapshot to replay");
    return 0;
}

int saved_open(Saved *saved, const Buffer *text, bool replay, Error *error) {
    *saved = (Saved){.report = MODEL_NEW(Report), .is_replayed = replay};
    int result = text->length ? decode(saved, text, error) : error_set(error, -EINVAL, "it is empty");
    return result == 0 && (replay || saved->kind == SAVED_SNAPSHOT) ? decide_again(saved->report, error)
                                                                    : result;
}

void saved_release(Saved *saved) {
    MODEL_REPLACE(saved->report, NULL);
}

static void append_document(Buffer *out, const Saved *saved, const Buffer *text) {
    const Incident *lone = saved->kind == SAVED_REPORT ? NULL : saved->report->incidents.items[0];
    if (saved->is_replayed) {
        model_encode(out, lone ? (const void *)lone : saved->report, LAYOUT_COMPACT);
    } else if (saved->kind == SAVED_SNAPSHOT) {
        AUTO_MODEL Incident *verdict = model_copy(lone);
        MODEL_REPLACE(verdict->snapshot, NULL);
        model_encode(out, verdict, LAYOUT_COMPACT);
        out->length -= strlen("}");
        buffer_printf(out, ",\"snapshot\":%s}", text->data);
    } else {
        buffer_append(out, text->data, text->length);
    }
}

void saved_to_json(Buffer *out, const Saved *saved, const Buffer *text) {
    AUTO_BUFFER Buffer whole = {0};
    if (saved->kind != SAVED_REPORT)
        buffer_printf(&whole, "{\"format\":%d,\"incidents\":[", REPORT_FORMAT);
    append_document(&whole, saved, text);
    buffer_append_text(&whole, saved->kind != SAVED_REPORT ? "]}" : "");
    raw_json_indent(out, whole.data);
}

int report_check_start(const char *start, size_t length, Error *error) {
    static const char *const EARLY_KEYS[] = {"\"heeler\"", "\"incidents\"", "\"culprits\"", "\"ranks\""};
    for (size_t i = 0; start[strspn(start, " \t\r\n")] == '{' && i < COUNT_OF(EARLY_KEYS); i++)
        if (memmem(start, length, EARLY_KEYS[i], strlen(EARLY_KEYS[i])))
            return 0;
    return error_set(error, -EINVAL, NOT_A_REPORT);
}

bool report_is_own(const Buffer *start, bool is_whole) {
    int matched = 0;
    (void)sscanf(buffer_text(start), " { \"format\" : %*[0-9] , \"heeler\" :%n", &matched);
    /* Someone may have added to it. */
    return matched && (!is_whole ||
                       value_decode(&AnyObject_type, &(AnyObject){0}, start->data, start->length, NULL) == 0);
}

bool report_may_replace(const Buffer *start, bool is_whole) {
    return start->length == 0 || report_is_own(start, is_whole);
}
