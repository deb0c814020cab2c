/* A profile as one page that needs nothing else. */
#pragma once

#include "model/profile.h"

void profile_to_html(Buffer *out, const Profile *profile);

/* For base/own_file.h: such a page, or an empty file. */
bool profile_page_may_replace(const Buffer *start, bool is_whole);
