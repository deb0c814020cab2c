#include "view/state_folder.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/own_file.h"
#include "base/text.h"
#include "view/saved.h"

#define KEPT_JOBS 50
#define LINK_NAME "latest"
#define PRUNED_NAME "pruned"
#define DATE_PATTERN "????????T??????Z"

char *state_folder_beside(const char *name) {
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    bool has_state = state && state[0] == '/';
    if (!has_state && (!home || !home[0]))
        return NULL;
    return xformat("%s%s/heeler/%s", has_state ? state : home, has_state ? "" : "/.local/state", name);
}

char *state_folder_path(void) {
    return state_folder_beside("reports");
}

/* It fails where another job has just done the same, or there is no folder. */
static void point_link(const char *link, const char *target) {
    struct stat status;
    if (lstat(link, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(link);
    (void)!symlink(target, link);
}

void state_folder_remember(const char *path, bool may_create) {
    AUTO_FREE char *parent = state_folder_beside("");
    AUTO_FREE char *link = state_folder_beside(LINK_NAME);
    AUTO_FREE char *target = realpath(path, NULL);
    if (link && target && (!may_create || directory_create(parent, 0700) == 0))
        point_link(link, target);
}

char *state_folder_recall(void) {
    AUTO_FREE char *link = state_folder_beside(LINK_NAME);
    return link ? realpath(link, NULL) : NULL;
}

char *state_folder_name_report(const Incident *first_incident, const char *host, int pid) {
    AUTO_FREE char *folder = state_folder_path();
    if (!folder)
        return NULL;
    time_t moment = (time_t)MIN(OR_EMPTY(first_incident)->time, UINT32_MAX);
    char date[sizeof DATE_PATTERN];
    struct tm fields;
    (void)strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&moment, &fields));
    return xformat("%s/%s-%s-%d.json", folder, date, host, pid);
}

static bool are_of_one_job(const char *a, const char *b) {
    return strncmp(path_base_name(a), path_base_name(b), strlen(DATE_PATTERN)) == 0;
}

/* A shared folder has a report from each node of each job, so only a job's first node lists it. That one
 * leaves a link to its report. */
static bool takes_turn_to_prune(const char *own_path) {
    AUTO_FREE char *link = state_folder_beside(PRUNED_NAME);
    char target[PATH_MAX] = "";
    if (!link || (readlink(link, target, sizeof target - 1) > 0 && are_of_one_job(target, own_path)))
        return false;
    point_link(link, own_path);
    return true;
}

void state_folder_prune(const char *own_path) {
    if (!takes_turn_to_prune(own_path))
        return;
    AUTO_BUFFER Buffer pattern = {0};
    for (const char *at = own_path, *end = strrchr(own_path, '/'); at < end; at++)
        buffer_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    buffer_append_text(&pattern, "/" DATE_PATTERN "-*.json");
    glob_t found;
    if (glob(pattern.data, 0, NULL, &found) != 0)
        return;
    for (size_t i = found.gl_pathc, jobs = 0; i-- > 0;) {
        const char *path = found.gl_pathv[i];
        jobs += jobs == 0 || !are_of_one_job(path, found.gl_pathv[i + 1]);
        struct stat status;
        if (jobs > KEPT_JOBS && !are_of_one_job(path, own_path) && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
            own_file_remove(path, report_may_replace);
    }
    globfree(&found);
}
