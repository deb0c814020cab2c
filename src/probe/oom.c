#include "probe/oom.h"

#include <string.h>

#include "base/alloc.h"
#include "probe/probe.h"
#include "probe/target.h"

static int64_t count_in(const char *folder, const char *file) {
    AUTO_FREE char *path = xformat("%s/%s", folder, file);
    AUTO_FREE char *text = proc_read(path);
    return proc_field_integer(text, "oom_kill ", -1);
}

/* The nearest cgroup that counts. One without the memory controller is charged to its parent, and a container
 * may see its own cgroup at the top while /proc gives the host's path for it. */
static int64_t count_in_cgroup(const char *root, const char *mount, const char *cgroup, const char *file) {
    if (!cgroup)
        return -1;
    AUTO_FREE char *folder = xformat("%s%s%.*s", root, mount, (int)strcspn(cgroup, "\n"), cgroup);
    char *below_mount = folder + strlen(root) + strlen(mount);
    for (;;) {
        int64_t count = count_in(folder, file);
        char *slash = strrchr(below_mount, '/');
        if (count >= 0 || !slash)
            return count;
        *slash = '\0';
    }
}

int64_t oom_kills_under(const char *root) {
    AUTO_FREE char *path = xformat("%s/proc/self/cgroup", root);
    AUTO_FREE char *cgroups = proc_read(path);
    const char *legacy = strstr(cgroups, ":memory:");
    int64_t count =
        legacy ? count_in_cgroup(root, "/sys/fs/cgroup/memory", legacy + strlen(":memory:"),
                                 "memory.oom_control")
               : count_in_cgroup(root, "/sys/fs/cgroup", proc_field(cgroups, "0::"), "memory.events");
    return count >= 0 ? count : count_in(root, "proc/vmstat");
}

int64_t probe_oom_kills(void) {
    return oom_kills_under("");
}
