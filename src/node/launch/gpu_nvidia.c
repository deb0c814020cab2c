#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "node/launch/gpu_nvml.h"
#include "node/launch/gpu_vendors.h"
#include "node/launch/sysfs.h"

static void read_uuid(const Nvml *nvml, NvmlDevice *device, Gpu *gpu) {
    if (!nvml->uuid || nvml->uuid(device, gpu->uuid, sizeof gpu->uuid) != NVML_SUCCESS)
        gpu->uuid[0] = '\0';
}

static void describe(const Nvml *nvml, NvmlDevice *device, Gpu *gpu) {
    read_uuid(nvml, device, gpu);
    NvmlPciInfo pci;
    if (!nvml->pci || nvml->pci(device, &pci) != NVML_SUCCESS)
        return;
    gpu->model = pci.device_id;
    (void)snprintf(gpu->pci_address, sizeof gpu->pci_address, "%04x:%02x:%02x.0", pci.domain, pci.bus,
                   pci.device);
}

static void add_instances(const Nvml *nvml, NvmlDevice *device, Gpu gpu, GpuList *instances) {
    unsigned limit;
    if (!nvml->instance_limit || !nvml->instance || nvml->instance_limit(device, &limit) != NVML_SUCCESS)
        return;
    for (unsigned i = 0; i < MIN(limit, MAX_GPUS); i++) {
        NvmlDevice *instance;
        if (nvml->instance(device, i, &instance) != NVML_SUCCESS)
            continue;
        read_uuid(nvml, instance, &gpu);
        gpu_list_add(instances, &gpu);
    }
}

/* NVML goes by the bus, and so does CUDA among equals, but it puts faster GPUs first. */
static void doubt_numbers(GpuList *gpus) {
    bool are_alike = true;
    for (size_t i = 0; i < gpus->count; i++)
        are_alike &= gpus->items[i].model == gpus->items[0].model;
    for (size_t i = 0; i < gpus->count; i++)
        gpus->items[i].is_number_doubtful =
            !are_alike && !text_equal(getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID");
}

static int list_devices(const Nvml *nvml, GpuList *gpus, GpuList *instances) {
    unsigned count = 0;
    int code = nvml->count(&count);
    for (unsigned i = 0; code == NVML_SUCCESS && i < MIN(count, MAX_GPUS); i++) {
        Gpu gpu = {.is_in_nvml = true, .nvml_index = i, .number = (int)gpus->count};
        NvmlDevice *device;
        int opened = nvml->device ? nvml->device(i, &device) : -1;
        /* NVML counts the GPUs that a cgroup hides, and CUDA does not. A broken one keeps its place. */
        if (opened == NVML_ERROR_NO_PERMISSION)
            continue;
        if (opened == NVML_SUCCESS) {
            describe(nvml, device, &gpu);
            add_instances(nvml, device, gpu, instances);
        }
        gpu_list_add(gpus, &gpu);
    }
    doubt_numbers(gpus);
    return code;
}

/* A container is given GPUs by being given these. */
static bool has_device_files(void) {
    AUTO_FREE char *pattern = sysfs_path("/dev/nvidia[0-9]*");
    AUTO(globfree) glob_t files = {0};
    return glob(pattern, 0, NULL, &files) == 0;
}

static bool bus_has_gpu(void) {
    AUTO_FREE char *pattern = sysfs_path("/sys/bus/pci/devices/*");
    AUTO(globfree) glob_t devices = {0};
    (void)glob(pattern, 0, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        AUTO_BUFFER Buffer alias = {0};
        (void)sysfs_read(&alias, "/sys/bus/pci/devices/%s/modalias", path_base_name(devices.gl_pathv[i]));
        /* NVIDIA's, of the class of display controllers. */
        if (text_starts_with(buffer_text(&alias), "pci:v000010DE") && strstr(buffer_text(&alias), "bc03"))
            return true;
    }
    return false;
}

bool gpu_list_nvidia(GpuList *gpus, GpuList *instances, Error *why_none) {
    gpus->count = instances->count = 0;
    Nvml nvml;
    if (!nvml_load(&nvml)) {
        error_set(why_none, 0, "NVIDIA's libnvidia-ml.so.1 is not installed");
        return !has_device_files();
    }
    int code = nvml.init();
    if (code == NVML_SUCCESS) {
        code = list_devices(&nvml, gpus, instances);
        if (nvml.shutdown)
            nvml.shutdown();
    }
    if (code == NVML_SUCCESS)
        error_set(why_none, 0, "NVML lists none");
    else
        error_set(why_none, 0, "NVML fails with error %d (%s)", code, nvml_error_text(&nvml, code));
    /* A cluster's nodes with no GPU often have the library all the same. */
    if (code == NVML_ERROR_DRIVER_NOT_LOADED)
        return !has_device_files() && !bus_has_gpu();
    return code == NVML_SUCCESS;
}
