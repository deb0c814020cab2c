#include "node/cluster/envoys.h"

#include "base/alloc.h"
#include "node/cluster/dialer.h"

#define LAPSE (2 * SECOND)
/* An answer that was lost on the way must not keep a seat from being called again. */
#define ANSWER_PATIENCE (4 * SECOND)

typedef struct {
    Envoys *envoys;
    Seat seat;
    Dialer *dialer; /* NULL for one that is not in use */
    bool is_calling;
    Link *link;
} Envoy;

struct Envoys {
    Links links;
    const char *host;
    int port;
    EnvoysCallback *answered;
    void *context;
    Message *message;
    Timer lapse;
    Envoy items[MAX_ENVOYS];
};

static void hang_up(Envoy *envoy) {
    if (envoy->dialer)
        dialer_stop(envoy->dialer);
    if (envoy->link)
        link_drop(envoy->link);
    envoy->link = NULL;
    envoy->is_calling = false;
}

static void recall(Envoy *envoy) {
    hang_up(envoy);
    dialer_free(envoy->dialer);
    Seat_release(&envoy->seat);
    *envoy = (Envoy){0};
}

static void recall_all(void *context) {
    Envoys *envoys = context;
    for (size_t i = 0; i < MAX_ENVOYS; i++)
        recall(&envoys->items[i]);
}

static void on_opened(void *context, Link *link) {
    Envoys *envoys = context;
    dialer_stop(envoys->items[link->peer].dialer);
    Payload *payload = payload_new(envoys->message);
    link_send(link, payload);
    payload_release(payload);
}

static void on_received(void *context, Link *link, Message *message) {
    Envoys *envoys = context;
    hang_up(&envoys->items[link->peer]);
    envoys->answered(envoys->context, message);
}

static void on_ended(void *context, Link *link, const char *reason) {
    (void)reason;
    hang_up(&((Envoys *)context)->items[link->peer]);
}

static void on_dialed(void *context, int fd) {
    Envoy *envoy = context;
    envoy->link = link_to_leader(&envoy->envoys->links, fd);
    envoy->link->peer = (int)(envoy - envoy->envoys->items);
}

static bool on_unanswered(void *context) {
    hang_up(context);
    return false;
}

static void on_failed(void *context, const char *reason) {
    (void)reason;
    hang_up(context);
}

static void call(Envoys *envoys, Envoy *envoy, const Seat *seat) {
    static const DialerCallbacks callbacks = {on_dialed, on_unanswered, on_failed};
    if (!envoy->dialer || !value_equal(&Seat_type, &envoy->seat, seat)) {
        recall(envoy);
        *envoy = (Envoy){.envoys = envoys, .seat = seat_copy(seat)};
        envoy->dialer = dialer_new(envoys->links.loop, text_or(envoy->seat.host, envoys->host),
                                   seat->port ? seat->port : envoys->port, &callbacks, envoy);
    }
    if (envoy->link && clock_now() - envoy->link->since > ANSWER_PATIENCE)
        hang_up(envoy);
    if (!envoy->is_calling)
        dialer_start(envoy->dialer);
    envoy->is_calling = true;
}

void envoys_send(Envoys *envoys, const SeatList *seats, Message *message) {
    MODEL_REPLACE(envoys->message, model_ref(message));
    for (size_t i = 0; i < MAX_ENVOYS; i++) {
        if (i < seats->count)
            call(envoys, &envoys->items[i], &seats->items[i]);
        else
            recall(&envoys->items[i]);
    }
    loop_set_timer(envoys->links.loop, &envoys->lapse, clock_now() + LAPSE, recall_all, envoys);
}

Envoys *envoys_new(Loop *loop, const Credentials *credentials, const char *host, int port,
                   EnvoysCallback *answered, void *context) {
    static const LinkCallbacks callbacks = {.opened = on_opened, .received = on_received, .ended = on_ended};
    Envoys *envoys = xmalloc(sizeof *envoys);
    *envoys = (Envoys){.host = host, .port = port, .answered = answered, .context = context};
    links_init(&envoys->links, loop, &callbacks, envoys);
    envoys->links.credentials = *credentials;
    envoys->links.credentials.has_met_leader = true; /* so a stranger at one of those seats is told nothing */
    return envoys;
}

void envoys_free(Envoys *envoys) {
    if (!envoys)
        return;
    recall_all(envoys);
    loop_cancel_timer(envoys->links.loop, &envoys->lapse);
    links_close(&envoys->links);
    model_unref(envoys->message);
    free(envoys);
}
