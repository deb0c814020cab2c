/* How a link is ended so that the other side can tell an agent that has gone from one that lives on. A living
 * agent never closes one in good order without a word, so such an end is its kernel's doing. */
#pragma once

#include "model/message.h"
#include "node/cluster/link.h"

/* Says so, and gives the link up. */
void parting_say(Link *link, bool exits);

/* For a link that has ended with no such word. Where it was this side that ended it, it tells the other so.
 */
Departure parting_read_end(Link *link);
