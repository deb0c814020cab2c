#include "view/newest.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/own_file.h"
#include "base/text.h"
#include "view/saved.h"
#include "view/state_folder.h"

typedef struct {
    char *path;
    struct timespec written;
} Newest;

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

static void consider(Newest *newest, const char *path) {
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (newest->path && !is_later(status.st_mtim, newest->written)) ||
        own_file_check(path, report_is_own) < 0)
        return;
    free(newest->path);
    *newest = (Newest){xstrdup(path), status.st_mtim};
}

static void search(Newest *newest, const char *folder) {
    DIR *listing = folder ? opendir(folder) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        AUTO_FREE char *path =
            xformat("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", entry->d_name);
        AUTO_FREE char *inner = xformat("%s/report.json", path);
        consider(newest, inner);
        if (text_ends_with(path, ".json"))
            consider(newest, path);
    }
    closedir(listing);
}

char *newest_report_in(const char *folder) {
    Newest newest = {0};
    search(&newest, folder);
    return newest.path;
}

char *newest_report(void) {
    AUTO_FREE char *elsewhere = state_folder_recall();
    AUTO_FREE char *folder = state_folder_path();
    Newest newest = {0};
    consider(&newest, elsewhere);
    search(&newest, folder);
    return newest.path;
}
