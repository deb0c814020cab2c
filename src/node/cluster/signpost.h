/* A file in ~/.heeler that says where a job's leader is, while that is not at the endpoint. Its leader writes
 * it again and again, so one that has not changed for a while means nothing. All of that happens off the
 * loop. */
#pragma once

#include "base/loop.h"
#include "model/succession.h"

/* Runs from the loop, about once a second while a leader keeps the file fresh. */
typedef void SignpostCallback(void *context, const Seat *seat);

typedef struct Signpost Signpost;

/* NULL where there is no home folder, which the others accept. It begins by reading. */
Signpost *signpost_open(Loop *loop, const char *job_name, SignpostCallback *seen, void *context);

void signpost_read(Signpost *signpost);
void signpost_write(Signpost *signpost, const Seat *seat);
void signpost_rest(Signpost *signpost);

/* Removes the file if it is still this node's, and waits a moment for that at most. */
void signpost_close(Signpost *signpost);
