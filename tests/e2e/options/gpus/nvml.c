/* A stand-in for libnvidia-ml.so.1, with the signatures and return codes of NVIDIA's nvml.h.
 * STAND_IN_GPUS has a letter for each GPU: "g" is an ordinary one, "m" has MIG instances in two of its slots,
 * and "x" may not be opened. "!" is a machine with no driver, and "?" one whose driver is of another version.
 * "l" has fallen off the bus, "e" has had ECC errors, "p" has rows that wait to be remapped, "f" has some
 * that could not be, and "n" has no ECC.
 *
 * Events are lines that are added to the file STAND_IN_EVENTS: "GPU xid NUMBER", "GPU ecc COUNT", "GPU lost
 * 1" or "GPU stuck 1". The file "listening" appears once Xids are followed and the counts have been read.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    TIMEOUT = 10,
    GPU_IS_LOST = 15,
    LIB_RM_VERSION_MISMATCH = 18
};

enum {
    SLOTS = 7
};

typedef struct {
    unsigned gpu;
    int slot; /* -1 for a whole GPU */
} Device;

typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} PciInfo;

static Device devices[16][SLOTS + 1];
static const char *kinds;

int nvmlInit_v2(void) {
    kinds = getenv("STAND_IN_GPUS");
    if (kinds && *kinds == '?')
        return LIB_RM_VERSION_MISMATCH;
    return kinds && *kinds != '!' ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void) {
    kinds = NULL;
    return SUCCESS;
}

const char *nvmlErrorString(int code) {
    return code == DRIVER_NOT_LOADED ? "Driver Not Loaded"
           : code == GPU_IS_LOST     ? "GPU is lost"
                                     : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    if (!kinds)
        return UNINITIALIZED;
    *count = (unsigned)strlen(kinds);
    return SUCCESS;
}

static int hand_out(unsigned gpu, int slot, Device **device) {
    *device = &devices[gpu][slot + 1];
    **device = (Device){gpu, slot};
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
    if (index >= strlen(kinds))
        return INVALID_ARGUMENT;
    if (kinds[index] == 'l')
        return GPU_IS_LOST;
    return kinds[index] == 'x' ? NO_PERMISSION : hand_out(index, -1, device);
}

int nvmlDeviceGetUUID(Device *device, char *uuid, unsigned length) {
    int needed = snprintf(uuid, length, "%s-abcd%u%u00-0000-0000-0000-000000000000",
                          device->slot < 0 ? "GPU" : "MIG", device->gpu, device->slot < 0 ? 0 : device->slot);
    return (unsigned)needed < length ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetPciInfo_v3(Device *device, PciInfo *pci) {
    *pci = (PciInfo){.bus = 0xa0 + device->gpu};
    (void)snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.0", pci->domain, pci->bus, pci->device);
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *count) {
    *count = kinds[device->gpu] == 'm' ? SLOTS : 0;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned index, Device **instance) {
    return index == 0 || index == 3 ? hand_out(device->gpu, (int)index, instance) : NOT_FOUND;
}

typedef struct {
    Device *device;
    unsigned long long eventType, eventData;
    unsigned gpuInstanceId, computeInstanceId;
} EventData;

typedef struct {
    unsigned long long types[16];
    unsigned delivered;
} EventSet;

static EventSet only_set;

/* Reads the event of this kind that follows `skipped` others. */
static int find_event(const char *kind, unsigned skipped, unsigned *gpu, unsigned long long *value) {
    const char *path = getenv("STAND_IN_EVENTS");
    FILE *file = path ? fopen(path, "r") : NULL;
    int found = 0;
    for (char word[16]; file && !found && fscanf(file, "%u %15s %llu", gpu, word, value) == 3;)
        found = strcmp(word, kind) == 0 && skipped-- == 0;
    if (file)
        (void)fclose(file);
    return found;
}

static unsigned long long total_of(const char *kind, const Device *device) {
    unsigned long long total = 0, value;
    for (unsigned i = 0, gpu; find_event(kind, i, &gpu, &value); i++)
        total += gpu == device->gpu ? value : 0;
    return total;
}

int nvmlDeviceGetTotalEccErrors(Device *device, int errorType, int counterType, unsigned long long *count) {
    while (total_of("stuck", device))
        pause();
    if (total_of("lost", device))
        return GPU_IS_LOST;
    /* Corrected errors, and those of the GPU's whole life, are no sign of trouble. */
    *count = errorType != 1 || counterType != 0
                 ? 1000
                 : total_of("ecc", device) + (kinds[device->gpu] == 'e' ? 2 : 0);
    /* Only once, or the reading that ends an attempt would leave the file for the next. */
    static int readings;
    if (only_set.types[device->gpu] && !kinds[device->gpu + 1] && readings++ == 0)
        close(open("listening", O_CREAT | O_WRONLY, 0600));
    return kinds[device->gpu] == 'n' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetRemappedRows(Device *device, unsigned *corrRows, unsigned *uncRows, unsigned *isPending,
                              unsigned *failureOccurred) {
    *corrRows = *uncRows = 1;
    *isPending = kinds[device->gpu] == 'p';
    *failureOccurred = kinds[device->gpu] == 'f';
    return kinds[device->gpu] == 'n' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlEventSetCreate(EventSet **set) {
    unsigned gpu;
    unsigned long long value;
    *set = &only_set;
    while (find_event("xid", only_set.delivered, &gpu, &value))
        only_set.delivered++;
    return SUCCESS;
}

int nvmlDeviceRegisterEvents(Device *device, unsigned long long eventTypes, EventSet *set) {
    set->types[device->gpu] |= eventTypes;
    return SUCCESS;
}

int nvmlEventSetWait_v2(EventSet *set, EventData *data, unsigned timeoutms) {
    unsigned gpu;
    unsigned long long xid;
    while (find_event("xid", set->delivered, &gpu, &xid)) {
        set->delivered++;
        *data = (EventData){&devices[gpu][0], 8, xid, ~0U, ~0U};
        if (set->types[gpu] & data->eventType)
            return SUCCESS;
    }
    usleep(1000 * timeoutms);
    return TIMEOUT;
}
