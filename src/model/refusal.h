/* Says why a text cannot be decoded. For the files of model/ alone. `error` may be NULL. */
#pragma once

#include "base/error.h"
#include "model/scanner.h"
#include "model/type.h"

/* The way from the document to a value, innermost first. */
typedef struct Trail {
    const struct Trail *outer;
    const char *name; /* NULL for an item of a list */
    size_t index;
} Trail;

/* These return -EPROTO. */
int refuse(Error *error, const Trail *trail, const char *problem);
int refuse_as_not(Error *error, const Trail *trail, const Type *type);

/* For a broken scanner that began at `start`. Returns -EINVAL. */
int refuse_syntax(Error *error, const Scanner *scanner, const char *start);
