/* Asks the driver about each GPU that workers will see. It starts no CUDA context. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/doctor/check.h"
#include "node/launch/gpu.h"
#include "node/launch/gpu_sensors.h"

static const char RESET[] = "sudo nvidia-smi --gpu-reset  # or reboot; replace the GPU if it comes again";

static Health examine(const Nvml *nvml, const GpuSensor *sensor, Buffer *out) {
    const GpuHealth *health = &sensor->health;
    unsigned corrected, uncorrected, is_pending = 0, has_failed = 0;
    if (!sensor->device || !nvml->remapped_rows ||
        nvml->remapped_rows(sensor->device, &corrected, &uncorrected, &is_pending, &has_failed) !=
            NVML_SUCCESS)
        is_pending = has_failed = 0;
    int64_t errors = health->ecc_errors.value;
    if (health->problem || (!sensor->device && sensor->error))
        buffer_printf(out, "; GPU %d cannot be used (%s)", health->number,
                      nvml_error_text(nvml, sensor->error));
    else if (has_failed)
        buffer_printf(out, "; GPU %d has bad memory that could not be remapped", health->number);
    else if (errors > 0)
        buffer_printf(out, "; GPU %d has had %" PRId64 " uncorrected ECC error%s", health->number, errors,
                      text_plural((size_t)errors));
    else if (!is_pending)
        return HEALTH_OK;
    else {
        buffer_printf(out, "; GPU %d has bad memory that a reset will remap", health->number);
        return HEALTH_DEGRADED;
    }
    return HEALTH_BROKEN;
}

/* A GPU that is lost has no UUID, so CUDA's list ends before it. */
static const char *first_missing_uuid(const GpuList *visible) {
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    for (size_t i = 0; entry && i < visible->count; i++)
        entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : NULL;
    return entry && text_starts_with(entry, "GPU-") ? entry : NULL;
}

static void examine_all(Diagnosis *diagnosis, GpuSensors *sensors) {
    gpu_sensors_read(sensors);
    AUTO_BUFFER Buffer faults = {0};
    Health worst = HEALTH_OK;
    bool counts_errors = false;
    for (size_t i = 0; i < sensors->count; i++) {
        Health health = examine(&sensors->nvml, &sensors->items[i], &faults);
        worst = MAX(worst, health);
        counts_errors |= sensors->items[i].health.ecc_errors.known;
    }
    if (worst != HEALTH_OK)
        diagnose(diagnosis, worst, RESET, "%s", faults.data + strlen("; "));
    else
        diagnose(diagnosis, HEALTH_OK, NULL, "NVML reaches %zu GPU%s, with %s", sensors->count,
                 text_plural(sensors->count),
                 counts_errors ? "no uncorrected ECC error" : "no ECC to report on");
}

void check_gpus(Diagnosis *diagnosis) {
    static GpuList visible;
    static GpuSensors sensors;
    Nvml nvml;
    Error why_none;
    if (gpu_cuda_is_turned_off())
        diagnose(diagnosis, HEALTH_OK, NULL, "CUDA_VISIBLE_DEVICES hides them all");
    else if (!gpu_list_visible(&visible, &why_none))
        diagnose(diagnosis, nvml_load(&nvml) ? HEALTH_BROKEN : HEALTH_DEGRADED,
                 "nvidia-smi  # it must work; after an update of the driver, reboot", "%s", why_none.text);
    else if (first_missing_uuid(&visible) && nvml_load(&nvml))
        diagnose(diagnosis, HEALTH_BROKEN, "nvidia-smi -L",
                 "CUDA_VISIBLE_DEVICES names %.*s, which is not here",
                 (int)strcspn(first_missing_uuid(&visible), ","), first_missing_uuid(&visible));
    else if (gpu_sensors_open(&sensors, &visible))
        examine_all(diagnosis, &sensors);
    else if (visible.count > 0)
        diagnose(diagnosis, HEALTH_OK, NULL, "found %zu, whose health NVML cannot tell", visible.count);
    else
        diagnose(diagnosis, HEALTH_OK, NULL, "none: %s", why_none.text);
}
