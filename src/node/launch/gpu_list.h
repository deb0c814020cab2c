/* GPUs, by the names that their vendors and the kernel give them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_GPUS = 128
};

typedef struct {
    char uuid[96];        /* "" if unknown */
    char pci_address[32]; /* as sysfs names it; "" if unknown */
    bool is_in_nvml;      /* the fields below are known */
    unsigned nvml_index;
    int number; /* as CUDA_VISIBLE_DEVICES counts */
    unsigned model;
    bool is_number_doubtful;
} Gpu;

typedef struct {
    Gpu items[MAX_GPUS];
    size_t count;
} GpuList;

/* Drops what does not fit. */
static inline void gpu_list_add(GpuList *list, const Gpu *gpu) {
    if (list->count < MAX_GPUS)
        list->items[list->count++] = *gpu;
}
