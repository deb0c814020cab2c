/* Incidents as text for a terminal. Users' text in them is made printable. */
#pragma once

#include "base/duration.h"
#include "model/incident.h"

typedef struct {
    bool colour;
    bool brief;              /* a notice of a few lines, as for a stall, in place of a screen */
    const char *report_path; /* named at the end, unless NULL */
} TextStyle;

/* Appends whole lines, the first starting with "heeler: ". */
void incident_to_text(Buffer *out, const Incident *incident, const TextStyle *style);

/* Appends a moment, in seconds since the epoch, as strftime() gives it in local time. 0 appends nothing. */
void moment_append(Buffer *out, double seconds, const char *format);

/* Whether to use colour on this descriptor: it is a terminal, and NO_COLOR is not set. */
bool terminal_wants_colour(int fd);
