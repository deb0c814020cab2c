/* Calls to the seats at which a leader may be. Each call brings one message, and takes one back. */
#pragma once

#include "model/message.h"
#include "node/cluster/link.h"

enum {
    MAX_ENVOYS = 32 /* further seats are not called */
};

/* Runs from the loop, and only for one that has proved the secret. */
typedef void EnvoysCallback(void *context, Message *answer);

typedef struct Envoys Envoys;

/* `host` and `port` are the endpoint's. */
Envoys *envoys_new(Loop *loop, const Credentials *credentials, const char *host, int port,
                   EnvoysCallback *answered, void *context);
void envoys_free(Envoys *envoys);

/* Calls those seats that are not being called. All calls end unless this is repeated within two seconds. */
void envoys_send(Envoys *envoys, const SeatList *seats, Message *message);
