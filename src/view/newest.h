/* Finds the report that was written last. These block, and return a path to free, or NULL. */
#pragma once

/* In the folder, or in a job's own log folder inside it. */
char *newest_report_in(const char *folder);

/* Of this user's jobs. */
char *newest_report(void);
