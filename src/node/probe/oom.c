#include "node/probe/oom.h"

#include <string.h>

#include "base/alloc.h"
#include "node/probe/probe.h"
#include "node/probe/target.h"

/* Version 1 of cgroups writes a huge number where there is none. */
#define NO_LIMIT (INT64_C(1) << 62)

typedef struct {
    const char *mark; /* of its line in /proc/self/cgroup */
    const char *mount;
    const char *events;
    const char *limit;
    const char *used;
    const char *active; /* these two are keys in memory.stat */
    const char *inactive;
} Hierarchy;

static const Hierarchy HIERARCHIES[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes",
     "memory.usage_in_bytes", "total_active_file ", "total_inactive_file "},
    {"0::", "/sys/fs/cgroup", "memory.events", "memory.max", "memory.current", "active_file ",
     "inactive_file "},
};

static char *read_in(const char *folder, const char *file) {
    AUTO_FREE char *path = xformat("%s/%s", folder, file);
    return proc_read(path);
}

static int64_t count_in(const char *folder, const char *file) {
    AUTO_FREE char *text = read_in(folder, file);
    return proc_field_integer(text, "oom_kill ", -1);
}

static char *own_folder(const char *root, const char *cgroups, const Hierarchy *hierarchy) {
    const char *line = strstr(cgroups, hierarchy->mark);
    if (!line)
        return NULL;
    const char *cgroup = line + strlen(hierarchy->mark);
    return xformat("%s%s%.*s", root, hierarchy->mount, (int)strcspn(cgroup, "\n"), cgroup);
}

/* Turns the folder into its parent's. A cgroup without the memory controller is charged to its parent, and a
 * container may see its own cgroup at the top while /proc gives the host's path for it. */
static bool climb(char *folder, const char *root, const Hierarchy *hierarchy) {
    char *slash = strrchr(folder + strlen(root) + strlen(hierarchy->mount), '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

int64_t oom_kills_under(const char *root) {
    AUTO_FREE char *cgroups = read_in(root, "proc/self/cgroup");
    const Hierarchy *hierarchy = &HIERARCHIES[!strstr(cgroups, HIERARCHIES[0].mark)];
    AUTO_FREE char *folder = own_folder(root, cgroups, hierarchy);
    for (bool exists = folder; exists; exists = climb(folder, root, hierarchy)) {
        int64_t count = count_in(folder, hierarchy->events);
        if (count >= 0)
            return count;
    }
    return count_in(root, "proc/vmstat");
}

int64_t probe_oom_kills(void) {
    return oom_kills_under("");
}

typedef struct {
    int64_t used;
    int64_t limit;
    bool of_host;
} MemoryUse;

/* 0 for "max", as for a file that is not there. */
static int64_t number_in(const char *folder, const char *file) {
    AUTO_FREE char *text = read_in(folder, file);
    return strtoll(text, NULL, 10);
}

static MemoryUse use_of_machine(const char *root) {
    AUTO_FREE char *text = read_in(root, "proc/meminfo");
    int64_t total = proc_field_integer(text, "MemTotal:", 0);
    return (MemoryUse){(total - proc_field_integer(text, "MemAvailable:", total)) * 1024, total * 1024, true};
}

static MemoryUse fuller(MemoryUse one, MemoryUse other) {
    return other.limit > 0 && (one.limit <= 0 || other.limit - other.used < one.limit - one.used) ? other
                                                                                                  : one;
}

/* Cached files are left out, as the kernel drops them before it kills. */
static MemoryUse use_of_cgroup(const char *folder, const Hierarchy *hierarchy) {
    int64_t limit = number_in(folder, hierarchy->limit);
    if (limit <= 0 || limit > NO_LIMIT)
        return (MemoryUse){0};
    AUTO_FREE char *stat = read_in(folder, "memory.stat");
    int64_t cached =
        proc_field_integer(stat, hierarchy->active, 0) + proc_field_integer(stat, hierarchy->inactive, 0);
    return (MemoryUse){MAX(number_in(folder, hierarchy->used) - cached, 0), limit, false};
}

static MemoryGauge *gauge_under(const char *root, bool counts_machine) {
    AUTO_FREE char *cgroups = read_in(root, "proc/self/cgroup");
    MemoryUse use = {0};
    bool kills_all = false;
    for (const Hierarchy *hierarchy = HIERARCHIES; hierarchy < HIERARCHIES + COUNT_OF(HIERARCHIES);
         hierarchy++) {
        AUTO_FREE char *folder = own_folder(root, cgroups, hierarchy);
        for (bool exists = folder; exists; exists = climb(folder, root, hierarchy)) {
            use = fuller(use, use_of_cgroup(folder, hierarchy));
            kills_all = kills_all || number_in(folder, "memory.oom.group") == 1;
        }
    }
    if (kills_all || counts_machine)
        use = fuller(use, use_of_machine(root));
    if (use.limit <= 0)
        return NULL;
    MemoryGauge *gauge = MODEL_NEW(MemoryGauge);
    *gauge =
        (MemoryGauge){.used = use.used, .limit = use.limit, .of_host = use.of_host, .kills_all = kills_all};
    return gauge;
}

MemoryGauge *oom_gauge_under(const char *root) {
    return gauge_under(root, false);
}

MemoryGauge *oom_tightest_under(const char *root) {
    return gauge_under(root, true);
}
