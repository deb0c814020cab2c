/* A profile's stacks in the file format of speedscope: one sampled profile for each rank, and one for the
 * workers of its loader. */
#pragma once

#include "model/profile.h"

void profile_to_speedscope(Buffer *out, const Profile *profile);

/* For base/own_file.h: such a file that heeler wrote, or an empty one. */
bool speedscope_may_replace(const Buffer *start, bool is_whole);
