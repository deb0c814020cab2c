/* A profile as a few lines for a terminal. */
#pragma once

#include "model/profile.h"

void profile_to_text(Buffer *out, const Profile *profile);
