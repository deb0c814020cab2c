/* Serves one request on each connection, with a bound on clients, on a request's size and on its time. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

typedef struct {
    const char *request_end; /* the bytes that end a request */
    Nanos patience;          /* for the whole exchange */
    bool (*admits)(int fd);  /* NULL admits everyone */
    /* Must lead to server_reply() with `client`, at once or later. */
    void (*serve)(void *context, int client, const char *request);
    void (*withdraw)(void *context, int client); /* it has hung up before the reply; may be NULL */
} Service;

typedef struct Server Server;

/* Takes over a listening, non-blocking socket. */
Server *server_new(Loop *loop, int fd, const Service *service, void *context);
void server_free(Server *server);

/* Takes the buffer's contents, sends them and closes. Does nothing for a client that has gone. */
void server_reply(Server *server, int client, Buffer *reply);

void server_reply_to_all(Server *server, const Buffer *reply);
