#include <poll.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/exit_code.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "page/faults_fire.h"
#include "worker/lib/own_page.h"
#include "worker/strike/strike.h"

#define MOST_WAITS 30000

/* A signal is meant for the script that ran this command. Only the agent knows which process that is. */
static void leave_to_agent(FaultSlot *slot) {
    slot->stage = STAGE_CALLED;
    for (int i = 0; i < MOST_WAITS && !slot->signalled; i++)
        poll(NULL, 0, 1);
}

static void strike_for_script(PulsePage *page) {
    faults_advance(page, NULL, STAGE_DUE);
    for (uint32_t i = 0; i < MIN(page->faults.count, MAX_FAULTS); i++) {
        FaultSlot *slot = &page->faults.slots[i];
        if (fault_signal(&slot->fault) && slot->stage >= STAGE_DUE && !slot->strikes)
            leave_to_agent(slot);
    }
    faults_strike_armed(page, NULL);
}

int command_beat(int argc, char **argv) {
    if (argc > 1 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")))
        return help_print(command_find("beat"), argv);
    if (argc > 2) {
        say("`heeler beat` takes at most one argument, the step's number");
        return EXIT_USAGE;
    }
    int64_t step = -1;
    if (argc == 2 && text_parse_integer(argv[1], 0, INT64_MAX, &step) < 0) {
        say("the step is a whole number from 0, not '%s'", argv[1]);
        return EXIT_USAGE;
    }
    PulsePage *page = own_page_beat(step);
    if (page && faults_are_armed(&page->faults))
        strike_for_script(page);
    return 0;
}
