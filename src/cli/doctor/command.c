#include "cli/doctor/doctor.h"

#include "base/text.h"
#include "cli/commands.h"
#include "model/codec.h"
#include "view/text.h"

/* The agent sets it for a --node-check command, which every attempt waits for. */
#define NODE_CHECK_VARIABLE "HEELER_CHECKING_NODE"

static void append_finding(Buffer *out, const CheckResult *finding, bool colour) {
    static const char *const COLOURS[] = {
        [HEALTH_OK] = "\033[32m", [HEALTH_DEGRADED] = "\033[1;33m", [HEALTH_BROKEN] = "\033[1;31m"};
    buffer_printf(out, "%s%-9s%s %-14s ", colour ? COLOURS[finding->health] : "",
                  ENUM_WORD_OF(Health, finding->health), colour ? "\033[0m" : "", finding->check);
    text_append_printable(out, finding->detail);
    if (finding->fix) {
        buffer_printf(out, "\n%-24s fix: ", "");
        text_append_printable(out, finding->fix);
    }
    buffer_append_text(out, "\n");
}

static bool any_is_broken(const CheckResultList *findings) {
    FOR_EACH (finding, *findings)
        if (finding.health == HEALTH_BROKEN)
            return true;
    return false;
}

int command_doctor(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    AUTO(CheckResultList_release)
    CheckResultList findings = doctor_examine(getenv(NODE_CHECK_VARIABLE) != NULL);
    AUTO_BUFFER Buffer text = {0};
    if (arguments.json) {
        value_encode(&text, &CheckResultList_type, &findings, LAYOUT_NARROW);
        buffer_append_text(&text, "\n");
    } else {
        FOR_EACH (finding, findings)
            append_finding(&text, &finding, terminal_wants_colour(STDOUT_FILENO));
    }
    return command_print(&text) || any_is_broken(&findings) ? EXIT_FAILURE : 0;
}
