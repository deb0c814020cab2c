#include "core/verdict/words.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/verdict/collective.h"
#include "core/verdict/error_point.h"

#define ERROR_WIDTH 160

void sentences_vadd(TextList *sentences, const char *format, va_list arguments) {
    AUTO_BUFFER Buffer text = {0};
    buffer_vprintf(&text, format, arguments);
    LIST_ADD(*sentences, text_new(buffer_text(&text)));
}

void sentences_add(TextList *sentences, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sentences_vadd(sentences, format, arguments);
    va_end(arguments);
}

Phrase place_text(const Frame *frame) {
    Phrase out;
    if (frame && frame->file)
        (void)snprintf(out.text, sizeof out.text, "%.150s:%lld", path_base_name(frame->file),
                       (long long)frame->line.value);
    else
        (void)snprintf(out.text, sizeof out.text, "%.80s",
                       text_or(OR_EMPTY(frame)->function, "an unknown place"));
    return out;
}

Phrase error_text(const char *error) {
    Phrase out = {""};
    if (!error)
        return out;
    error = text_or(error_find_point(error), error);
    size_t length = strcspn(error, "\n"), kept = MIN(length, ERROR_WIDTH);
    while (kept > 0 && (error[kept] & 0xC0) == 0x80)
        kept--;
    (void)snprintf(out.text, sizeof out.text, "%.*s%s", (int)kept, error, kept < length ? "..." : "");
    return out;
}

const char *words_call(const Stack *stack) {
    if (stack->doing == DOING_BACKWARD)
        return "backward";
    if (stack->call && *stack->call == '_' && stack->doing == DOING_COLLECTIVE)
        return "a collective of DDP's";
    return stack->call && (*stack->call != '_' || stack->doing != DOING_DEVICE_WAIT)
               ? stack->call
               : "a call to other ranks";
}

const char *words_entered(const SeenGroup *group) {
    return group_is_on_device(group) ? "issued" : "entered";
}

void words_append_group(Buffer *out, const Scene *scene, const SeenGroup *group) {
    AUTO_NUMBERS Numbers members = {0};
    numbers_parse(&members, text_or(group->members, ""), scene->size);
    const char *name = text_or(group->name, "0");
    if (members.count > 0 && members.count < (size_t)scene->size)
        buffer_printf(out, " in the group of %s", ranks_text(&members).text);
    else if (!text_equal(name, "0"))
        buffer_printf(out, " in group '%.40s'", name);
}

void words_append_steps(Buffer *out, const Scene *scene, const Numbers *ranks) {
    long long fewest = INT64_MAX, most = 0;
    for (size_t i = 0; i < ranks->count; i++) {
        const Rank *rank = &scene->ranks[ranks->items[i]];
        long long steps = rank_steps(rank);
        /* A beat's number may be anything, but the others count finished steps over all attempts. */
        if (rank->seen->beats.value == 0)
            steps = KNOWN_OR(rank->seen->step_number, steps);
        fewest = MIN(fewest, steps);
        most = MAX(most, steps);
    }
    if (most > fewest)
        buffer_printf(out, ", after %lld to %lld steps", fewest, most);
    else if (most > 0)
        buffer_printf(out, ", after %lld step%s", most, text_plural((size_t)most));
}
