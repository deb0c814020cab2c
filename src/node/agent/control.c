#include "node/agent/control.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/say.h"
#include "base/text.h"
#include "core/job/step.h"
#include "model/codec.h"
#include "node/agent/status.h"

#include "model/define.h"

#define BACKLOG 32

#define CONTROL_REQUEST_FIELDS(VALUE, LINK, _) VALUE(_, Name, ask, REQUIRED)
RECORD(ControlRequest, CONTROL_REQUEST_FIELDS);

bool control_peer_is_own(int fd) {
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

void control_answer(Control *control, int id, const Answer *answer) {
    AUTO_BUFFER Buffer reply = {0};
    if (answer->incident)
        model_encode(&reply, answer->incident, LAYOUT_COMPACT);
    else if (answer->profile)
        model_encode(&reply, answer->profile, LAYOUT_COMPACT);
    else if (answer->status)
        model_encode(&reply, answer->status, LAYOUT_COMPACT);
    else
        value_encode(&reply, &Answer_type, answer, LAYOUT_COMPACT);
    if (id == EVERY_QUESTION)
        server_reply_to_all(control->server, &reply);
    else
        server_reply(control->server, id, &reply);
}

/* False unless it is one for the leader. */
static bool read_question(const char *ask, QuestionMessage *question) {
    question->insists = text_starts_with(ask, "force-");
    ask += question->insists ? strlen("force-") : 0;
    for (question->request = 0; question->request < REQUEST_NOTHING; question->request++) {
        const char *word = ENUM_WORD_OF(UserRequest, question->request);
        if (!text_starts_with(ask, word))
            continue;
        const char *rest = ask + strlen(word);
        return question->request == REQUEST_PROFILE
                   ? *rest == ' ' &&
                         text_parse_integer(rest + 1, 1, RECORDING_TIME_MAX, &question->duration) == 0
                   : !*rest;
    }
    return false;
}

static void withdraw(void *context, int client) {
    Control *control = context;
    control->ask_leader(control->context, (QuestionMessage){.id = client, .request = REQUEST_NOTHING});
}

static void serve(void *context, int client, const char *text) {
    Control *control = context;
    AUTO(ControlRequest_release) ControlRequest request = {0};
    (void)value_decode(&ControlRequest_type, &request, text, strlen(text), NULL);
    QuestionMessage question = {.id = client};
    if (read_question(text_or(request.ask, ""), &question)) {
        control->ask_leader(control->context, question);
        return;
    }
    AUTO(Answer_release) Answer answer = {0};
    if (text_equal(request.ask, "status"))
        answer.status = status_describe(control->source);
    else
        text_set(&answer.error, "this job's heeler does not know that question");
    control_answer(control, client, &answer);
}

int control_new_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

void control_open(Control *control, Loop *loop, const StatusSource *source, ControlQuestion *ask_leader,
                  void *context) {
    static const Service SERVICE = {"\n", RECORDING_TIME_MAX + 2 * MINUTE, control_peer_is_own, serve,
                                    withdraw};
    *control = (Control){.source = source, .ask_leader = ask_leader, .context = context};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    /* The last part tells apart containers that share a network namespace, and so can have equal pids. */
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, CONTROL_NAME_PREFIX "%u/%d/%llx",
                          geteuid(), source->guardian, (unsigned long long)clock_now());
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    AUTO_CLOSE int fd =
        source->config->control_socket ? source->config->control_socket : control_new_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, BACKLOG) < 0)
        say("warning: `heeler status` and `heeler why` will not reach this job: %s", strerror(errno));
    else
        control->server = server_new(loop, fd_take(&fd), &SERVICE, control);
}

void control_close(Control *control) {
    server_free(control->server);
    control->server = NULL;
}
