#include "report/text.h"

#include "base/text.h"

void incident_to_text(Buffer *out, const json_t *incident, const TextStyle *style) {
    buffer_append_text(out, "heeler: ");
    text_append_printable(out, json_get_text(incident, "kind", "incident"));
    buffer_append_text(out, ": ");
    text_append_printable(out, json_get_text(incident, "summary", ""));
    if (style->report_path) {
        buffer_append_text(out, ". Full report: ");
        text_append_printable(out, style->report_path);
    }
    buffer_append_text(out, "\n");
}

bool terminal_wants_colour(int fd) {
    const char *no_colour = getenv("NO_COLOR");
    return isatty(fd) && !(no_colour && *no_colour) && !text_equal(getenv("TERM"), "dumb");
}
