/* The socket through which `heeler why` and its kin reach a running job. It is abstract, so a dead job leaves
 * no file, and both ends check that the other belongs to the same user. A client sends one line,
 * {"ask": QUESTION}, and reads one JSON document up to end of file: a bare incident, status or profile,
 * or {"done"} or {"error"}. The node itself answers "status". The leader answers "ranks", "why", "profile
 * NANOS", "restart" and "stop", the last two also after "force-". */
#pragma once

#include "model/message.h"
#include "node/agent/server.h"

/* The socket's name: this, then the user's id, the guardian's pid and the time, joined by "/". */
#define CONTROL_NAME_PREFIX "heeler/"

typedef struct StatusSource StatusSource;

/* Must lead to control_answer(), at once or later. */
typedef void ControlQuestion(void *context, QuestionMessage question);

typedef struct {
    const StatusSource *source;
    ControlQuestion *ask_leader;
    void *context;
    Server *server; /* NULL while closed */
} Control;

/* An unbound one. It stays in the network namespace in which it was made. */
int control_new_socket(void);

/* The job goes on without it where it cannot be opened. */
void control_open(Control *control, Loop *loop, const StatusSource *source, ControlQuestion *ask_leader,
                  void *context);
void control_close(Control *control);
void control_answer(Control *control, int id, const Answer *answer);

/* Whether the process at the other end of a connected socket is this user's. */
bool control_peer_is_own(int fd);
