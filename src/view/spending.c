#include "view/spending.h"

Spending spending_of(const TimeSpent *spent) {
    double checkpoints = MIN(spent->checkpoints_s, spent->steps_s);
    double repeated = MIN(spent->repeated_s, spent->steps_s - checkpoints);
    Spending uses = {.items = {
                         {"steps", "useful steps", spent->steps_s - checkpoints - repeated},
                         {"repeated", "repeated steps", repeated},
                         {"checkpoints", "checkpoints", checkpoints},
                         {"startup", "start-up", spent->startup_s},
                         {"stalls", "stalls", spent->stalls_s},
                         {"restarts", "restarts", spent->restarts_s},
                         {"shutdown", "shutdown", spent->shutdown_s},
                     }};
    for (size_t i = 0; i < SPENDING_ITEMS; i++)
        uses.total += uses.items[i].seconds;
    return uses;
}
