#include "agent/control.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/state.h"
#include "agent/status.h"
#include "base/alloc.h"
#include "base/say.h"
#include "base/text.h"

#define MAX_CLIENTS 32
#define MAX_REQUEST 1024
#define CLIENT_PATIENCE (2 * MINUTE)

struct ControlClient {
    Control *control;
    ControlClient *next;
    int id;
    int fd;
    Watch watch;
    Timer timer;
    Buffer request;
    Buffer reply;
    size_t sent;
};

bool control_peer_is_own(int fd) {
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

static void drop(void *context) {
    ControlClient *client = context;
    Control *control = client->control;
    ControlClient **link = &control->clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    control->client_count--;
    loop_unwatch(control->agent->loop, &client->watch);
    loop_cancel_timer(control->agent->loop, &client->timer);
    close(client->fd);
    buffer_release(&client->request);
    buffer_release(&client->reply);
    free(client);
}

static void on_writable(void *context, uint32_t events) {
    ControlClient *client = context;
    (void)events;
    ssize_t sent = send(client->fd, client->reply.data + client->sent, client->reply.length - client->sent,
                        MSG_NOSIGNAL);
    client->sent += (size_t)MAX(sent, 0);
    if ((sent < 0 && errno != EAGAIN) || client->sent == client->reply.length ||
        loop_watch(client->control->agent->loop, &client->watch, client->fd, EPOLLOUT, on_writable, client) <
            0)
        drop(client);
}

static void reply(ControlClient *client, const json_t *answer) {
    json_append_to(&client->reply, answer ? answer : json_null(), JSON_COMPACT);
    on_writable(client, EPOLLOUT);
}

void control_answer(Control *control, int id, const json_t *answer) {
    ControlClient *client = control->clients;
    while (client && client->id != id)
        client = client->next;
    if (client && !client->reply.length)
        reply(client, answer);
}

static void serve(ControlClient *client) {
    Agent *agent = client->control->agent;
    json_auto_t *request = json_loadb(client->request.data, client->request.length, 0, NULL);
    const char *ask = json_get_text(request, "ask", "");
    loop_unwatch(agent->loop, &client->watch);
    if (text_equal(ask, "why")) {
        member_post(agent, (JobEvent){.kind = EVENT_QUESTION, .number = client->id});
        return;
    }
    json_auto_t *answer = text_equal(ask, "status")
                              ? status_describe(agent)
                              : json_pack("{ss}", "error", "this job's heeler does not know that question");
    reply(client, answer);
}

static void on_readable(void *context, uint32_t events) {
    ControlClient *client = context;
    (void)events;
    ssize_t got = read(client->fd, buffer_reserve(&client->request, MAX_REQUEST), MAX_REQUEST);
    if (got < 0 && errno == EAGAIN)
        return;
    buffer_commit(&client->request, (size_t)MAX(got, 0));
    if (got <= 0 || client->request.length > MAX_REQUEST)
        drop(client);
    else if (memchr(client->request.data, '\n', client->request.length))
        serve(client);
}

static void on_connection(void *context, uint32_t events);

static void listen_again(void *context) {
    Control *control = context;
    (void)loop_watch(control->agent->loop, &control->listener, control->listener.fd, EPOLLIN, on_connection,
                     control);
}

static void on_connection(void *context, uint32_t events) {
    Control *control = context;
    Loop *loop = control->agent->loop;
    (void)events;
    AUTO_CLOSE int fd = accept4(control->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN) {
        loop_unwatch(loop, &control->listener);
        loop_set_timer(loop, &control->pause, clock_now() + SECOND, listen_again, control);
    }
    if (fd < 0 || !control_peer_is_own(fd) || control->client_count >= MAX_CLIENTS)
        return;
    ControlClient *client = xcalloc(1, sizeof *client);
    control->last_id = control->last_id % INT32_MAX + 1;
    *client = (ControlClient){
        .control = control, .next = control->clients, .id = control->last_id, .fd = fd_take(&fd)};
    control->clients = client;
    control->client_count++;
    loop_set_timer(loop, &client->timer, clock_now() + CLIENT_PATIENCE, drop, client);
    if (loop_watch(loop, &client->watch, client->fd, EPOLLIN, on_readable, client) < 0)
        drop(client);
}

void control_open(Agent *agent) {
    Control *control = &agent->control;
    control->agent = agent;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    /* The last part tells apart containers that share a network namespace, and so can have equal pids. */
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, CONTROL_NAME_PREFIX "%u/%d/%llx",
                          geteuid(), agent->guardian, (unsigned long long)clock_now());
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    control->open = fd >= 0 &&
                    bind(fd, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) == 0 &&
                    listen(fd, MAX_CLIENTS) == 0 &&
                    loop_watch(agent->loop, &control->listener, fd, EPOLLIN, on_connection, control) == 0;
    if (control->open)
        fd_take(&fd);
    else
        say("warning: `heeler why` will not reach this job: %s", strerror(errno));
}

void control_close(Control *control) {
    if (!control->open)
        return;
    while (control->clients)
        drop(control->clients);
    loop_unwatch(control->agent->loop, &control->listener);
    loop_cancel_timer(control->agent->loop, &control->pause);
    close(control->listener.fd);
    control->open = false;
}
