/* Quicker allocation for a command that reads one large JSON document and then exits. */
#pragma once

#include <stddef.h>

/* Jansson's next values lie side by side, in huge pages if it can be, and are never freed. Once about as many
 * have been made as a text of this length holds, it uses malloc again. Call it once, with no other thread. */
void json_arena_begin(size_t text_length);
