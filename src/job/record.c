#include "job/record.h"

#include <string.h>

#include "pulse/sections_read.h"
#include "verdict/verdict.h"

#define REPORT_FORMAT 1
#define KEPT_SNAPSHOTS 3
#define KEPT_INCIDENTS 200
#define KEPT_EARLIEST 20 /* the first failures often explain the later ones */
#define KEPT_SURVIVORS 1000

void record_init(Record *record) {
    *record =
        (Record){.incidents = json_array(), .survivors = json_array(), .section_tallies = json_object()};
}

void record_release(Record *record) {
    json_decref(record->incidents);
    json_decref(record->survivors);
    json_decref(record->section_tallies);
}

json_t *incident_without_snapshot(json_t *incident) {
    json_t *copy = json_copy(incident);
    json_object_del(copy, "snapshot");
    return copy;
}

json_t *report_without_snapshots(json_t *report) {
    json_t *incidents = json_array();
    size_t i;
    json_t *incident;
    json_array_foreach (json_object_get(report, "incidents"), i, incident)
        json_array_append_new(incidents, incident_without_snapshot(incident));
    json_t *copy = json_copy(report);
    json_object_set_new(copy, "incidents", incidents);
    return copy;
}

void record_add_incident(Record *record, json_t *incident) {
    json_array_append(record->incidents, incident);
    size_t count = json_array_size(record->incidents);
    if (count > KEPT_SNAPSHOTS) {
        size_t old = count - KEPT_SNAPSHOTS - 1;
        json_array_set_new(record->incidents, old,
                           incident_without_snapshot(json_array_get(record->incidents, old)));
    }
    if (count > KEPT_INCIDENTS) {
        json_array_remove(record->incidents, KEPT_EARLIEST);
        record->incidents_dropped++;
    }
}

void record_adopt(Record *record, const json_t *report) {
    json_array_clear(record->incidents);
    int64_t restarts = json_get_integer(report, "restarts", 0);
    record->restarts = restarts > 0 && restarts < INT32_MAX ? (int)restarts : 0;
    record->incidents_dropped = json_get_integer(report, "incidents_dropped", 0) & INT32_MAX;
    size_t i;
    json_t *incident;
    json_array_foreach (json_object_get(report, "incidents"), i, incident)
        if (json_is_object(incident))
            record_add_incident(record, incident);
}

json_t *record_amend_last_incident(Record *record) {
    size_t last = json_array_size(record->incidents) - 1;
    json_t *copy = json_copy(json_array_get(record->incidents, last));
    json_array_set_new(record->incidents, last, copy);
    return copy;
}

void record_add_stop(Record *record, const json_t *stopped) {
    size_t i;
    json_t *survivor;
    json_array_foreach (json_object_get(stopped, "survivors"), i, survivor)
        if (json_array_size(record->survivors) < KEPT_SURVIVORS)
            json_array_append(record->survivors, survivor);
    const json_t *tallies = json_object_get(stopped, "sections");
    if (tallies)
        sections_tally_merge(record->section_tallies, tallies);
}

json_t *record_to_report(const Record *record, const char *outcome, int exit_code) {
    json_t *report = json_pack(
        "{si ss ss so si so so so}", "format", REPORT_FORMAT, "heeler", HEELER_VERSION, "outcome", outcome,
        "exit_code", strcmp(outcome, "running") == 0 ? json_null() : json_integer(exit_code), "restarts",
        record->restarts, "survivors", json_copy(record->survivors), "sections",
        sections_summarise(record->section_tallies), "incidents", json_copy(record->incidents));
    if (record->incidents_dropped)
        json_set_integer(report, "incidents_dropped", record->incidents_dropped);
    return report;
}

uint64_t incident_place(const json_t *incident) {
    uint64_t lowest = 0;
    size_t i;
    const json_t *culprit;
    json_array_foreach (json_object_get(incident, "culprits"), i, culprit) {
        uint64_t place = (uint64_t)json_get_integer(culprit, "line", 0);
        if (place == 0)
            continue;
        for (const char *at = json_get_text(culprit, "file", ""); *at; at++)
            place = place * 1099511628211U + (unsigned char)*at;
        lowest = lowest && lowest < place ? lowest : place;
    }
    return lowest;
}

json_t *incident_from_snapshot(json_t *snapshot, int attempt, double wall) {
    json_t *incident = verdict_decide(snapshot);
    json_set_integer(incident, "attempt", attempt);
    json_set_number(incident, "time", wall);
    json_set_text(incident, "action", "reported");
    json_object_set(incident, "snapshot", snapshot);
    return incident;
}
