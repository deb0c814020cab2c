/* Reports that were saved to a file. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

#define REPORT_FORMAT_NEWEST 1

/* Reads a report. A lone incident, as `heeler why --json` prints, or a lone snapshot gives a report of one
 * incident. Returns -EINVAL for anything else, and -ENOTSUP for a newer format. */
int report_parse(const char *bytes, size_t length, json_t **report, Error *error);

/* Decides each incident again from its snapshot, and keeps the fields that the job added to it. Changes
 * nothing if it fails: -ENODATA where there are incidents and none has a snapshot, and -ENOTSUP for a newer
 * one. */
int report_replay(json_t *report, Error *error);

/* Every incident, and then how the job ended. */
void report_to_text(Buffer *out, const json_t *report, bool colour);
