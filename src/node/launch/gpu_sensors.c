#include "node/launch/gpu_sensors.h"

#define KEPT_XIDS 8
/* A kernel that faults in each of its threads gives a storm of them. */
#define EVENTS_AT_ONCE 1024

static bool is_out_of_order(int code) {
    return code == NVML_ERROR_GPU_IS_LOST || code == NVML_ERROR_RESET_REQUIRED ||
           code == NVML_ERROR_INSUFFICIENT_POWER || code == NVML_ERROR_IRQ_ISSUE;
}

static bool succeeds(const GpuSensors *sensors, GpuSensor *sensor, int code) {
    if (is_out_of_order(code))
        text_set(&sensor->health.problem, nvml_error_text(&sensors->nvml, code));
    if (!is_out_of_order(sensor->error))
        sensor->error = code;
    return code == NVML_SUCCESS;
}

bool gpu_sensors_open(GpuSensors *sensors, const GpuList *visible) {
    *sensors = (GpuSensors){.aged_at = clock_now()};
    bool has_any = false;
    for (size_t i = 0; i < visible->count; i++)
        has_any |= visible->items[i].is_in_nvml;
    if (!has_any || !nvml_load(&sensors->nvml) || !sensors->nvml.device ||
        sensors->nvml.init() != NVML_SUCCESS)
        return false;
    for (; sensors->count < visible->count; sensors->count++) {
        const Gpu *gpu = &visible->items[sensors->count];
        GpuSensor *sensor = &sensors->items[sensors->count];
        sensor->health = (GpuHealth){.number = gpu->number,
                                     .uuid = text_new(*gpu->uuid ? gpu->uuid : NULL),
                                     .is_guessed = gpu->is_number_doubtful};
        if (gpu->is_in_nvml &&
            !succeeds(sensors, sensor, sensors->nvml.device(gpu->nvml_index, &sensor->device)))
            sensor->device = NULL;
    }
    return true;
}

void gpu_sensors_follow_xids(GpuSensors *sensors) {
    const Nvml *nvml = &sensors->nvml;
    NvmlEventSet *events;
    if (!nvml->events_create || !nvml->events_register || !nvml->events_wait ||
        nvml->events_create(&events) != NVML_SUCCESS)
        return;
    for (size_t i = 0; i < sensors->count; i++) {
        GpuSensor *sensor = &sensors->items[i];
        if (sensor->device)
            succeeds(sensors, sensor, nvml->events_register(sensor->device, NVML_EVENT_XID, events));
        /* That leaves the set in no known state. */
        if (sensor->device && sensor->error == NVML_ERROR_UNKNOWN)
            return;
    }
    sensors->events = events;
}

static void advance_ages(GpuSensors *sensors) {
    Nanos now = clock_now();
    for (size_t i = 0; i < sensors->count; i++) {
        SeenXidList *xids = &sensors->items[i].health.xids;
        for (size_t at = 0; at < xids->count; at++)
            xids->items[at].age_s += nanos_to_seconds(now - sensors->aged_at);
    }
    sensors->aged_at = now;
}

static void note_xid(SeenXidList *xids, int xid) {
    LIST_DROP_IF(*xids, earlier, earlier.xid == xid);
    if (xids->count == KEPT_XIDS)
        list_remove(&SeenXidList_type, xids, 0, 1);
    LIST_ADD(*xids, {.xid = xid});
}

bool gpu_sensors_take_xids(GpuSensors *sensors) {
    int taken = 0;
    NvmlEvent event = {0};
    advance_ages(sensors);
    for (; sensors->events && taken < EVENTS_AT_ONCE &&
           sensors->nvml.events_wait(sensors->events, &event, 0) == NVML_SUCCESS;
         taken++)
        for (size_t i = 0; i < sensors->count; i++)
            if (event.type == NVML_EVENT_XID && event.device && event.device == sensors->items[i].device)
                note_xid(&sensors->items[i].health.xids, (int)MIN(event.xid, INT32_MAX));
    return taken > 0;
}

void gpu_sensors_read(GpuSensors *sensors) {
    for (size_t i = 0; i < sensors->count && sensors->nvml.ecc_errors; i++) {
        GpuSensor *sensor = &sensors->items[i];
        GpuHealth *health = &sensor->health;
        unsigned long long count;
        if (!sensor->device ||
            !succeeds(sensors, sensor,
                      sensors->nvml.ecc_errors(sensor->device, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                               NVML_VOLATILE_ECC, &count)))
            continue;
        SET_KNOWN(health->ecc_errors, (int64_t)MIN(count, (unsigned long long)LARGEST_COUNT));
        if (!sensor->first_ecc_errors.known)
            sensor->first_ecc_errors = health->ecc_errors;
        health->new_ecc_errors = MAX(health->ecc_errors.value - sensor->first_ecc_errors.value, 0);
    }
}

GpuSurvey *gpu_sensors_survey(GpuSensors *sensors) {
    advance_ages(sensors);
    GpuSurvey *survey = MODEL_NEW(GpuSurvey);
    survey->time = sensors->aged_at;
    for (size_t i = 0; i < sensors->count; i++) {
        GpuHealth *health = MODEL_NEW(GpuHealth);
        value_assign(&GpuHealth_type, health, &sensors->items[i].health);
        LIST_ADD(survey->gpus, health);
    }
    return survey;
}
