#include "base/buffer.h"
#include "model/message.h"

#include "model/define.h"

#include "core/job/step.h"

void actions_add(JobActions *actions, JobAction action) {
    LIST_ADD(*actions, action);
}

void actions_send(JobActions *actions, int peer, Message message) {
    JobAction action = {ACTION_SEND, .send.message = message_new(message)};
    numbers_add(&action.send.peers, peer);
    actions_add(actions, action);
}

void actions_drop(JobActions *actions, int peer) {
    actions_add(actions, (JobAction){ACTION_DROP, .drop = peer});
}

void actions_say(JobActions *actions, const char *format, ...) {
    AUTO_BUFFER Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    actions_add(actions, (JobAction){ACTION_SAY, .say = text_new(buffer_text(&text))});
}

Answer *answer_of_error(const char *text) {
    Answer *answer = MODEL_NEW(Answer);
    answer->error = text_new(text);
    return answer;
}

Answer *answer_of_deed(const char *text) {
    Answer *answer = MODEL_NEW(Answer);
    answer->done = text_new(text);
    return answer;
}
