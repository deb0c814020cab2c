#include "view/html.h"

#include "base/text.h"
#include "core/verdict/origin.h"
#include "html_assets.h"
#include "model/codec.h"
#include "view/page.h"
#include "view/report_text.h"

#include "model/define.h"

/* Ranks from `first` on are on this host, up to the next run. */
#define HOST_RUN_FIELDS(VALUE, LINK, _) \
    VALUE(_, Count, first, REQUIRED)    \
    VALUE(_, Name, host, REQUIRED)
ROW(HostRun, HOST_RUN_FIELDS);
VALUE_LIST(HostRunList, HostRun);

/* What the scripts cannot work out from an incident that has no snapshot. */
#define INCIDENT_NOTES_FIELDS(VALUE, LINK, _) \
    VALUE(_, HostRunList, hosts, ALWAYS)      \
    VALUE(_, Numbers, own, ALWAYS) /* the user's frames, counting the groups' and then the culprits' */
RECORD(IncidentNotes, INCIDENT_NOTES_FIELDS);
VALUE_LIST(IncidentNotesList, IncidentNotes);

#define PAGE_DATA_FIELDS(VALUE, LINK, _) \
    LINK(_, Report, report, REQUIRED)    \
    VALUE(_, IncidentNotesList, notes, ALWAYS)
RECORD(PageData, PAGE_DATA_FIELDS);

static void note_own_frames(Numbers *own, const FrameList *frames, int *counted) {
    FOR_EACH (frame, *frames) {
        if (frame_origin(frame) == ORIGIN_USER)
            numbers_add(own, *counted);
        ++*counted;
    }
}

static void note_hosts(HostRunList *hosts, const Snapshot *snapshot) {
    const char *previous = NULL;
    int64_t next = 0;
    FOR_EACH (rank, snapshot->ranks) {
        if (rank->rank != next)
            LIST_ADD(*hosts, {next, NULL});
        if (rank->rank != next || !text_equal(rank->host, previous))
            LIST_ADD(*hosts, {rank->rank, text_new(rank->host)});
        previous = rank->host;
        next = (int64_t)rank->rank + 1;
    }
    LIST_ADD(*hosts, {next, NULL});
}

static IncidentNotes notes_on(const Incident *incident) {
    IncidentNotes notes = {0};
    int counted = 0;
    FOR_EACH (group, incident->groups)
        note_own_frames(&notes.own, &group->frames, &counted);
    FOR_EACH (culprit, incident->culprits)
        note_own_frames(&notes.own, &culprit->frames, &counted);
    note_hosts(&notes.hosts, OR_EMPTY(incident->snapshot));
    return notes;
}

static void append_data(Buffer *out, const Report *report) {
    AUTO(PageData_release) PageData data = {.report = model_copy(report)};
    IncidentList_release(&data.report->incidents);
    FOR_EACH (incident, report->incidents) {
        Incident *shown = model_copy(incident);
        MODEL_REPLACE(shown->snapshot, NULL);
        LIST_ADD(data.report->incidents, shown);
        LIST_ADD(data.notes, notes_on(incident));
    }
    value_encode(out, &PageData_type, &data, LAYOUT_COMPACT);
}

void report_to_html(Buffer *out, const Report *report) {
    AUTO_BUFFER Buffer data = {0};
    AUTO_BUFFER Buffer text = {0};
    append_data(&data, report);
    report_to_text(&text, report, false);
    page_fill(out, &(Page){(const char *)PAGE_MARKUP, (const char *)PAGE_STYLE, (const char *)PAGE_SCRIPT,
                           buffer_text(&data), buffer_text(&text)});
}

bool report_page_may_replace(const Buffer *start, bool is_whole) {
    (void)is_whole;
    return page_may_replace(start, "heeler report");
}
