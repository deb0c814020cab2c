/* A report as one page that needs nothing else. Its markup, style and scripts are in html/. */
#pragma once

#include "base/json.h"

void report_to_html(Buffer *out, const json_t *report);
