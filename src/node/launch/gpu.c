/* Applies CUDA_VISIBLE_DEVICES and ROCm's variables to the machine's GPUs. */
#include "node/launch/gpu.h"

#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "node/launch/gpu_vendors.h"
#include "node/launch/sysfs.h"

/* A UUID may be cut short while it stays unique. Returns the index, or -1. */
static long find_uuid(const GpuList *list, const char *start) {
    long found = -1;
    for (size_t i = 0; i < list->count; i++)
        if (strncasecmp(list->items[i].uuid, start, strlen(start)) == 0) {
            if (found >= 0)
                return -1;
            found = (long)i;
        }
    return found;
}

static long find_entry(const GpuList *list, const char *entry) {
    if (text_starts_with(entry, "GPU-"))
        return find_uuid(list, entry);
    /* CUDA ignores what follows the number. */
    char *end;
    long index = strtol(entry, &end, 10);
    return end > entry && index >= 0 && (size_t)index < list->count ? index : -1;
}

/* An instance that NVML did not list, or one in the old form MIG-GPU-UUID/1/0, is taken at its word. */
static void add_instance(GpuList *chosen, const GpuList *instances, const char *entry) {
    long index = find_uuid(instances, entry);
    gpu_list_add(chosen, index >= 0 ? &instances->items[index] : &(Gpu){0});
}

/* The list ends at the first entry that names nothing, and one that names a GPU twice is void. `instances` is
 * NULL where there is no MIG. */
static void keep_named(GpuList *gpus, const GpuList *instances, const char *variable, Error *why_none) {
    const char *names = getenv(variable);
    if (!names || gpus->count == 0)
        return;
    AUTO_FREE char *copy = xstrdup(names);
    GpuList chosen = {0};
    bool taken[MAX_GPUS] = {false};
    for (char *rest = copy, *entry; (entry = strsep(&rest, ","));) {
        entry += strspn(entry, " \t");
        entry[strcspn(entry, " \t")] = '\0';
        if (instances && text_starts_with(entry, "MIG-")) {
            add_instance(&chosen, instances, entry);
            continue;
        }
        long index = find_entry(gpus, entry);
        if (index >= 0 && taken[index])
            chosen.count = 0;
        if (index < 0 || taken[index])
            break;
        taken[index] = true;
        gpu_list_add(&chosen, &gpus->items[index]);
    }
    error_set(why_none, 0, "%s='%.200s' selects none of the %zu here", variable, names, gpus->count);
    *gpus = chosen;
}

bool gpu_cuda_is_turned_off(void) {
    const char *names = getenv("CUDA_VISIBLE_DEVICES");
    return names && (!*names || *names == '-' || text_equal(names, "NoDevFiles"));
}

bool gpu_list_visible(GpuList *gpus, Error *why_none) {
    GpuList instances;
    Error cause;
    bool trusted = gpu_list_nvidia(gpus, &instances, &cause);
    if (gpus->count > 0) {
        keep_named(gpus, &instances, "CUDA_VISIBLE_DEVICES", why_none);
        return true;
    }
    gpu_list_amd(gpus);
    if (gpus->count == 0 && !trusted && !gpu_cuda_is_turned_off()) {
        *why_none = cause;
        return false;
    }
    error_set(why_none, 0, "%s, and the kernel shows no AMD GPU", cause.text);
    /* HIP chooses among what the runtime below it has left. */
    keep_named(gpus, NULL, "ROCR_VISIBLE_DEVICES", why_none);
    keep_named(gpus, NULL, getenv("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES",
               why_none);
    return true;
}

int gpu_count(Error *why_none) {
    GpuList gpus;
    return gpu_list_visible(&gpus, why_none) ? (int)gpus.count : -1;
}
