/* The socket through which `heeler why` and its kin reach a running job. It is abstract, so a dead job leaves
 * no file, and both ends check that the other belongs to the same user. A client sends one line,
 * {"ask": "status"} or {"ask": "why"}, and reads one JSON document up to end of file. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

/* The socket's name: this, then the user's id, the guardian's pid and the time, joined by "/". */
#define CONTROL_NAME_PREFIX "heeler/"

typedef struct Agent Agent;
typedef struct ControlClient ControlClient;

typedef struct {
    Agent *agent;
    Watch listener;
    Timer pause; /* after running out of descriptors */
    bool open;
    ControlClient *clients;
    int client_count;
    int last_id;
} Control;

/* The job goes on without it where it cannot be opened. */
void control_open(Agent *agent);
void control_close(Control *control);
void control_answer(Control *control, int id, const json_t *answer);

/* Whether the process at the other end of a connected socket is this user's. */
bool control_peer_is_own(int fd);
