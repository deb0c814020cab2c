#include "node/agent/metrics.h"

#include <netdb.h>
#include <string.h>

#include "base/alloc.h"
#include "base/say.h"
#include "base/text.h"
#include "node/cluster/address.h"
#include "view/exposition.h"

static const char *respond(const StatusSource *source, const char *request, Buffer *body) {
    if (!text_starts_with(request, "GET ") && !text_starts_with(request, "HEAD "))
        return "405 Method Not Allowed\r\nAllow: GET, HEAD";
    const char *target = strchr(request, ' ') + 1;
    AUTO_FREE char *path = xstrndup(target, strcspn(target, " ?\r"));
    if (!text_equal(path, "/metrics")) {
        buffer_append_text(body, "The metrics are at /metrics.\n");
        return "404 Not Found";
    }
    AUTO_MODEL JobStatus *status = status_describe(source);
    /* The report's books are as old as its last incident, and only the leader has newer ones. */
    AUTO_MODEL Report *report = model_copy(source->report->latest);
    MODEL_REPLACE(report->time_spent, machines_describe_time(source->machines));
    exposition_append(body, status, report);
    return "200 OK";
}

static void serve(void *context, int client, const char *request) {
    Metrics *metrics = context;
    AUTO_BUFFER Buffer body = {0};
    AUTO_BUFFER Buffer reply = {0};
    const char *status = respond(metrics->source, request, &body);
    buffer_printf(&reply,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status, body.length, text_starts_with(request, "HEAD ") ? "" : buffer_text(&body));
    server_reply(metrics->server, client, &reply);
}

/* Returns a socket on the host's first address, or a negative number and the reason. */
static int listen_at(const char *host, int port, const char **problem) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    AUTO_FREE char *service = xformat("%d", port);
    int status = getaddrinfo(text_equal(host, "localhost") ? "127.0.0.1" : host, service, &hints, &found);
    if (status != 0) {
        *problem = gai_strerror(status);
        return -1;
    }
    Address address = {.v6 = {0}};
    memcpy(&address, found->ai_addr, MIN(found->ai_addrlen, sizeof address));
    freeaddrinfo(found);
    int fd = address_listen(&address, port);
    *problem = strerror(-fd);
    return fd;
}

bool metrics_open(Metrics *metrics, Loop *loop, const StatusSource *source) {
    static const Service SERVICE = {"\r\n\r\n", 30 * SECOND, NULL, serve, NULL};
    const AgentConfig *config = source->config;
    if (!config->metrics_host)
        return true;
    const char *problem;
    int fd = listen_at(config->metrics_host, config->metrics_port, &problem);
    if (fd < 0) {
        say("cannot serve --metrics on %s: %s",
            endpoint_text(config->metrics_host, config->metrics_port).text, problem);
        return false;
    }
    if (config->metrics_port == 0)
        say("metrics are at http://%s/metrics", endpoint_text(config->metrics_host, socket_port(fd)).text);
    *metrics = (Metrics){.source = source, .server = server_new(loop, fd, &SERVICE, metrics)};
    return true;
}

void metrics_close(Metrics *metrics) {
    server_free(metrics->server);
    metrics->server = NULL;
}
