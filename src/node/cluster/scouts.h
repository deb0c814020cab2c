/* Asks every address of the job's other endpoints where the leader is. */
#pragma once

#include "node/cluster/config.h"
#include "node/cluster/envoys.h"

typedef struct Scouts Scouts;

Scouts *scouts_new(Loop *loop, const Credentials *credentials, const ClusterConfig *config,
                   EnvoysCallback *answered, void *context);
void scouts_free(Scouts *scouts);

/* Asks once, and looks the names up again, since the machines behind them come and go. */
void scouts_send(Scouts *scouts);
