#include "node/launch/gpu_nvml.h"

#include <dlfcn.h>

bool nvml_load(Nvml *nvml) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return false;
    *nvml = (Nvml){
        .init = dlsym(library, "nvmlInit_v2"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .shutdown = dlsym(library, "nvmlShutdown"),
        .error_text = dlsym(library, "nvmlErrorString"),
        .device = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .uuid = dlsym(library, "nvmlDeviceGetUUID"),
        .pci = dlsym(library, "nvmlDeviceGetPciInfo_v3"),
        .instance_limit = dlsym(library, "nvmlDeviceGetMaxMigDeviceCount"),
        .instance = dlsym(library, "nvmlDeviceGetMigDeviceHandleByIndex"),
        .ecc_errors = dlsym(library, "nvmlDeviceGetTotalEccErrors"),
        .remapped_rows = dlsym(library, "nvmlDeviceGetRemappedRows"),
        .events_create = dlsym(library, "nvmlEventSetCreate"),
        .events_register = dlsym(library, "nvmlDeviceRegisterEvents"),
        .events_wait = dlsym(library, "nvmlEventSetWait_v2"),
    };
    return nvml->init && nvml->count;
}

const char *nvml_error_text(const Nvml *nvml, int code) {
    return nvml->error_text ? nvml->error_text(code) : "unknown";
}
