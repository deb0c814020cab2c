#include "node/cluster/scouts.h"

#include <string.h>

#include "base/alloc.h"
#include "base/say.h"

typedef struct {
    Scouts *scouts;
    const char *name;
    Lookup *lookup;
    AddressList addresses;
    bool was_looked_up;
} Host;

struct Scouts {
    Loop *loop;
    Envoys *envoys;
    char *names;
    Host hosts[MAX_OTHER_HOSTS];
    size_t count;
};

/* Each host's first address comes before any host's second. */
static void call_known_addresses(Scouts *scouts) {
    AUTO(SeatList_release) SeatList seats = {0};
    for (size_t nth = 0; nth < MAX_ADDRESSES; nth++)
        for (const Host *host = scouts->hosts; host < scouts->hosts + scouts->count; host++)
            if (nth < host->addresses.count)
                LIST_ADD(seats, {.host = text_new(address_text(&host->addresses.items[nth]).text)});
    AUTO_MODEL Message *question = message_new((Message){.type = MESSAGE_SEEK});
    envoys_send(scouts->envoys, &seats, question);
}

static void on_resolved(void *context, const AddressList *addresses) {
    Host *host = context;
    bool was_unknown = host->addresses.count == 0;
    host->lookup = NULL;
    /* Otherwise a misspelt name would show only once the first host was lost. */
    if (addresses->count == 0 && !host->was_looked_up)
        say("the endpoint '%s' has no address yet (%s); until it has, new nodes cannot find the job there",
            host->name, addresses->problem);
    host->was_looked_up = true;
    if (addresses->count == 0)
        return;
    host->addresses = *addresses;
    if (was_unknown)
        call_known_addresses(host->scouts);
}

void scouts_send(Scouts *scouts) {
    for (Host *host = scouts->hosts; host < scouts->hosts + scouts->count; host++) {
        AddressList numeric;
        if (address_parse(host->name, 0, &numeric))
            host->addresses = numeric;
        else if (!host->lookup)
            host->lookup = lookup_start(scouts->loop, host->name, 0, on_resolved, host);
    }
    call_known_addresses(scouts);
}

Scouts *scouts_new(Loop *loop, const Credentials *credentials, const ClusterConfig *config,
                   EnvoysCallback *answered, void *context) {
    Scouts *scouts = xcalloc(1, sizeof *scouts);
    scouts->loop = loop;
    scouts->envoys = envoys_new(loop, credentials, config->host, config->port, answered, context);
    scouts->names = xstrdup(config->other_hosts);
    for (char *rest = scouts->names; rest && scouts->count < MAX_OTHER_HOSTS;)
        scouts->hosts[scouts->count++] = (Host){.scouts = scouts, .name = strsep(&rest, ",")};
    return scouts;
}

void scouts_free(Scouts *scouts) {
    if (!scouts)
        return;
    for (size_t i = 0; i < scouts->count; i++)
        lookup_cancel(scouts->hosts[i].lookup);
    envoys_free(scouts->envoys);
    free(scouts->names);
    free(scouts);
}
