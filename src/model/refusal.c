#include "model/refusal.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "model/model.h"

#define LONGEST_KEY_SHOWN 80
#define LONGEST_TRAIL_SHOWN 600
#define LONGEST_EXCERPT 20

static void append_trail(Buffer *out, const Trail *trail) {
    if (!trail)
        return;
    append_trail(out, trail->outer);
    if (!trail->name) {
        buffer_printf(out, "[%zu]", trail->index);
        return;
    }
    /* A key comes from the input. */
    AUTO_FREE char *name = xstrndup(trail->name, LONGEST_KEY_SHOWN);
    buffer_append_text(out, trail->outer ? "." : "");
    text_append_printable(out, name);
}

static void append_wanted(Buffer *out, const Type *type) {
    switch (type->kind) {
    case TYPE_FLAG:
        buffer_append_text(out, "true or false");
        break;
    case TYPE_INTEGER:
    case TYPE_REAL:
        buffer_append_text(out, type->kind == TYPE_REAL ? "a number" : "a whole number");
        buffer_printf(out, " from %" PRId64 " to %" PRId64, type->min, type->max);
        break;
    case TYPE_TEXT:
        buffer_append_text(out, "a string");
        break;
    case TYPE_ENUM:
        buffer_append_text(out, "one of");
        for (size_t i = 0; i < type->count; i++)
            if (type->words[i])
                buffer_printf(out, " \"%s\"", type->words[i]);
        break;
    case TYPE_LIST:
    case TYPE_RANKS:
    case TYPE_ROW:
        buffer_append_text(out, "a list");
        break;
    default:
        buffer_append_text(out, "an object");
    }
}

int refuse(Error *error, const Trail *trail, const char *problem) {
    if (!error)
        return -EPROTO;
    if (!trail)
        return error_set(error, -EPROTO, "it %s", problem);
    AUTO_BUFFER Buffer path = {0};
    append_trail(&path, trail);
    AUTO_FREE char *end = text_new(buffer_text(&path) + path.length - MIN(path.length, LONGEST_TRAIL_SHOWN));
    return error_set(error, -EPROTO, "\"%s\" %s", end, problem);
}

int refuse_as_not(Error *error, const Trail *trail, const Type *type) {
    AUTO_BUFFER Buffer problem = {0};
    buffer_append_text(&problem, "must be ");
    append_wanted(&problem, type);
    return refuse(error, trail, problem.data);
}

int refuse_syntax(Error *error, const Scanner *scanner, const char *start) {
    if (!error)
        return -EINVAL;
    size_t line = 1, left = (size_t)(scanner->end - scanner->broken_at);
    for (const char *at = start; at < scanner->broken_at; at++)
        line += *at == '\n';
    if (left == 0)
        return error_set(error, -EINVAL, "it is not JSON: it ends too soon, at line %zu", line);
    AUTO_FREE char *excerpt = text_new_sized(scanner->broken_at, MIN(left, LONGEST_EXCERPT));
    AUTO_BUFFER Buffer shown = {0};
    text_append_printable(&shown, excerpt);
    return error_set(error, -EINVAL, "it is not JSON from '%s' on, at line %zu", buffer_text(&shown), line);
}
