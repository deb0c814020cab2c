/* Records as JSON, for the wire, pipes and files. Whatever is encoded can be decoded. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "model/memo.h"
#include "model/model.h"

/* On the wire, lists of ranks are ranges, so that a message does not grow with the job. And in a list that
 * folds, an item tells only how it differs from the one before. An object that begins with "^":0 has the
 * other fields of its counterpart, which is the record at the same place in that item. */
typedef enum {
    LAYOUT_WIRE,
    LAYOUT_COMPACT,
    LAYOUT_NARROW, /* indented by one */
    LAYOUT_WIDE,   /* by two */
} JsonLayout;

void value_encode(Buffer *out, const Type *type, const void *value, JsonLayout layout);

static inline void model_encode(Buffer *out, const void *record, JsonLayout layout) {
    value_encode(out, model_type(record), record, layout);
}

/* For a large job's report, whose whole text would take as much memory again. */
typedef void PieceTaker(void *context, const char *bytes, size_t length);
void value_encode_in_pieces(const Type *type, const void *value, JsonLayout layout, PieceTaker *take,
                            void *context);

/* The length that value_encode() would add. */
size_t value_encoded_size(const Type *type, const void *value, JsonLayout layout);

/* Fills `value`, which must be all zeroes, and stays so on failure. Unknown fields are skipped. Returns
 * -EINVAL for text that is not JSON, and -EPROTO for a field that is missing or wrong. `error` names it, and
 * may be NULL.
 */
int value_decode(const Type *type, void *value, const char *bytes, size_t length, Error *error);

/* The same, for a value that will not be changed. It shares what is folded, and what `memo` has met before.
 */
int value_decode_with(Memo *memo, const Type *type, void *value, const char *bytes, size_t length,
                      Error *error);

/* For evidence, of which some is better than none. A wrong field is left unset unless it is REQUIRED. A wrong
 * item of a list is left out if it is a link or a text, and is otherwise unset. Whatever follows the first
 * object or array is ignored. Returns false, with `value` all zeroes, where nothing can be had. */
bool value_salvage(const Type *type, void *value, const char *bytes, size_t length);

/* A new record, or NULL. */
#define MODEL_DECODE(Record, ...) ((Record *)model_decode(&Record##_type, __VA_ARGS__))
void *model_decode(const Type *type, const char *bytes, size_t length, Error *error);
