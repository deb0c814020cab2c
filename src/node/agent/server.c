#include "node/agent/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define MAX_CLIENTS 32
#define MAX_REQUEST 8192
#define ACCEPT_PAUSE (1 * SECOND)

typedef struct Client Client;

struct Client {
    Server *server;
    Client *next; /* an older one */
    int id;
    int fd;
    Watch watch;
    Timer timer;
    Buffer request;
    bool awaits_reply;
    Buffer reply;
    size_t sent;
};

struct Server {
    Loop *loop;
    const Service *service;
    void *context;
    int fd;
    Watch watch;
    Timer pause; /* after running out of descriptors */
    Client *clients;
    int client_count;
    int last_id;
};

static void drop(void *context) {
    Client *client = context;
    Server *server = client->server;
    Client **link = &server->clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    server->client_count--;
    loop_unwatch(server->loop, &client->watch);
    loop_cancel_timer(server->loop, &client->timer);
    close(client->fd);
    buffer_release(&client->request);
    buffer_release(&client->reply);
    free(client);
}

static void on_writable(void *context, uint32_t events) {
    Client *client = context;
    (void)events;
    ssize_t sent = send(client->fd, buffer_text(&client->reply) + client->sent,
                        client->reply.length - client->sent, MSG_NOSIGNAL);
    client->sent += (size_t)MAX(sent, 0);
    if ((sent < 0 && errno != EAGAIN) || client->sent == client->reply.length ||
        loop_watch(client->server->loop, &client->watch, client->fd, EPOLLOUT, on_writable, client) < 0)
        drop(client);
}

void server_reply(Server *server, int client, Buffer *reply) {
    Client *found = server ? server->clients : NULL;
    while (found && found->id != client)
        found = found->next;
    if (!found || !found->awaits_reply)
        return;
    found->awaits_reply = false;
    found->reply = *reply;
    *reply = (Buffer){0};
    on_writable(found, EPOLLOUT);
}

void server_reply_to_all(Server *server, const Buffer *reply) {
    for (Client *client = server ? server->clients : NULL, *next; client; client = next) {
        next = client->next;
        AUTO_BUFFER Buffer copy = {0};
        buffer_append(&copy, reply->data, reply->length);
        server_reply(server, client->id, &copy);
    }
}

static void on_hung_up(void *context, uint32_t events) {
    Client *client = context;
    Server *server = client->server;
    int id = client->id;
    (void)events;
    drop(client);
    server->service->withdraw(server->context, id);
}

static void on_readable(void *context, uint32_t events) {
    Client *client = context;
    Server *server = client->server;
    (void)events;
    ssize_t got = read(client->fd, buffer_reserve(&client->request, MAX_REQUEST), MAX_REQUEST);
    if (got < 0 && errno == EAGAIN)
        return;
    buffer_commit(&client->request, (size_t)MAX(got, 0));
    if (got <= 0 || client->request.length > MAX_REQUEST) {
        drop(client);
    } else if (strstr(client->request.data, server->service->request_end)) {
        /* The reply may free the client before serve() returns. */
        AUTO_FREE char *request = buffer_take(&client->request);
        loop_unwatch(server->loop, &client->watch);
        if (server->service->withdraw)
            (void)loop_watch(server->loop, &client->watch, client->fd, EPOLLHUP, on_hung_up, client);
        client->awaits_reply = true;
        server->service->serve(server->context, client->id, request);
    }
}

/* The oldest client that is slow to write or to read gives way, so that idle ones cannot shut others out. */
static bool make_room(Server *server) {
    if (server->client_count < MAX_CLIENTS)
        return true;
    Client *oldest = NULL;
    for (Client *client = server->clients; client; client = client->next)
        if (!client->awaits_reply)
            oldest = client;
    if (oldest)
        drop(oldest);
    return oldest != NULL;
}

static void listen_for_clients(void *context);

static void pause_listening(Server *server) {
    loop_unwatch(server->loop, &server->watch);
    loop_set_timer(server->loop, &server->pause, clock_now() + ACCEPT_PAUSE, listen_for_clients, server);
}

static void on_connection(void *context, uint32_t events) {
    Server *server = context;
    (void)events;
    AUTO_CLOSE int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
        pause_listening(server);
    if (fd < 0 || (server->service->admits && !server->service->admits(fd)) || !make_room(server))
        return;
    Client *client = xcalloc(1, sizeof *client);
    server->last_id = server->last_id % INT32_MAX + 1;
    *client = (Client){.server = server, .next = server->clients, .id = server->last_id, .fd = fd_take(&fd)};
    server->clients = client;
    server->client_count++;
    loop_set_timer(server->loop, &client->timer, clock_now() + server->service->patience, drop, client);
    if (loop_watch(server->loop, &client->watch, client->fd, EPOLLIN, on_readable, client) < 0)
        drop(client);
}

static void listen_for_clients(void *context) {
    Server *server = context;
    if (loop_watch(server->loop, &server->watch, server->fd, EPOLLIN, on_connection, server) < 0)
        pause_listening(server);
}

Server *server_new(Loop *loop, int fd, const Service *service, void *context) {
    Server *server = xmalloc(sizeof *server);
    *server = (Server){.loop = loop, .service = service, .context = context, .fd = fd};
    listen_for_clients(server);
    return server;
}

void server_free(Server *server) {
    if (!server)
        return;
    while (server->clients)
        drop(server->clients);
    loop_unwatch(server->loop, &server->watch);
    loop_cancel_timer(server->loop, &server->pause);
    close(server->fd);
    free(server);
}
