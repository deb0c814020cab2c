/* Keeps secrets out of what leaves a node: the token, the values of variables and of the program's flags that
 * are named like secrets, and the passwords in URLs among them. */
#pragma once

#include "base/json.h"
#include "base/string_list.h"

#define REDACTED "[redacted]"

typedef struct {
    StringList values;
    uint64_t *filter; /* a bit for each run of bytes that is in a value; NULL while there is none */
} Secrets;

/* `environment` and `arguments` end with NULL. `token` may be NULL. */
void secrets_collect(Secrets *secrets, char *const *environment, char *const *arguments, const char *token);
void secrets_release(Secrets *secrets);

/* Changes the document's strings in place. Flags on the command lines in it count as secrets too. */
void secrets_redact(const Secrets *secrets, json_t *document);

/* The same for the keys of one object. */
void secrets_redact_keys(const Secrets *secrets, json_t *object);
