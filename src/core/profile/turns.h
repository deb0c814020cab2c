/* Findings that totals hide, because the slow rank changes from step to step. */
#pragma once

#include "core/profile/holdup.h"

void turns_find(const Tally *tally, HoldupList *holdups);
