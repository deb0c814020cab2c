/* The user's folder of reports, which every node of every job may share. */
#pragma once

#include "model/incident.h"

/* NULL for a user with no home. The caller frees it. */
char *state_folder_path(void);

/* The same for something else of heeler's, beside that folder. */
char *state_folder_beside(const char *name);

/* Leaves a link beside the folder to a report that is elsewhere, and reads that back, as a path to free or
 * NULL. These block. */
void state_folder_remember(const char *path, bool may_create);
char *state_folder_recall(void);

/* Where this node's report goes, or NULL. The name starts with the time of the job's first incident, on which
 * its nodes agree, so that names sort by age and show which belong to one job. */
char *state_folder_name_report(const Incident *first_incident, const char *host, int pid);

/* Removes the reports of all but the latest jobs, and of the one that `own_path` belongs to. Blocks. */
void state_folder_prune(const char *own_path);
