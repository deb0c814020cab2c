#include "verdict/finding.h"

#include "base/alloc.h"

#define SENTENCE_LIMIT 12

void finding_init(Finding *finding, const Scene *scene) {
    *finding = (Finding){.evidence = json_array(),
                         .stand_in = xcalloc((size_t)scene->size + 1, sizeof(const Stack *))};
}

void finding_release(Finding *finding) {
    numbers_release(&finding->culprits);
    json_decref(finding->evidence);
    free(finding->stand_in);
}

void finding_blame(Finding *finding, Cause cause, Confidence confidence, const Numbers *ranks) {
    if (finding->cause == CAUSE_NONE) {
        finding->cause = cause;
        finding->confidence = confidence;
    }
    finding->confidence = MIN(finding->confidence, confidence);
    numbers_add_all(&finding->culprits, ranks);
}

bool finding_has_room(const Finding *finding) {
    return json_array_size(finding->evidence) < SENTENCE_LIMIT;
}

void finding_say(Finding *finding, const char *format, ...) {
    if (!finding_has_room(finding))
        return;
    AUTO_BUFFER Buffer sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&sentence, format, arguments);
    va_end(arguments);
    json_array_append_new(finding->evidence, json_text(buffer_text(&sentence)));
}

const Stack *finding_stack(const Finding *finding, const Rank *culprit) {
    const Fault *fault = &culprit->fault;
    const Stack *now = culprit->focus.stack->place ? culprit->focus.stack : culprit->main.stack;
    if (finding->stand_in[culprit->number])
        return finding->stand_in[culprit->number];
    if (fault->kind == FAULT_FINISHED && now->has_user_code)
        return now;
    return fault->stack->has_user_code || (fault->stack->place && !now->has_user_code) ? fault->stack : now;
}
