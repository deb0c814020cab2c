#include "core/job/trace.h"

#include "model/outline.h"

static bool is_heartbeat(const Message *message) {
    return message->type == MESSAGE_PULSE || message->type == MESSAGE_ACK || message->type == MESSAGE_HOLD ||
           message->type == MESSAGE_HOLDING ||
           (message->type == MESSAGE_KEPT && message->kept.status->is_routine);
}

static bool is_routine(const JobEvent *event, const JobActions *actions) {
    FOR_EACH (action, *actions)
        if (action.type != ACTION_CALL && (action.type != ACTION_SEND || !is_heartbeat(action.send.message)))
            return false;
    return event->type == EVENT_TICK || event->type == EVENT_LINK_PROBLEM || event->type == EVENT_KEPT ||
           event->type == EVENT_RUMOUR ||
           (event->type == EVENT_MESSAGE && is_heartbeat(event->received.message));
}

static void append_line(Buffer *out, const char *prefix, const char *arrow, const Type *type,
                        const void *value) {
    buffer_printf(out, "%s %s ", prefix, arrow);
    value_outline(out, type, value);
    buffer_append_text(out, "\n");
}

void trace_step(Buffer *out, const char *prefix, const JobEvent *event, const JobActions *actions) {
    if (is_routine(event, actions))
        return;
    append_line(out, prefix, "<-", &JobEvent_type, event);
    FOR_EACH (action, *actions)
        append_line(out, prefix, "->", &JobAction_type, &action);
}
