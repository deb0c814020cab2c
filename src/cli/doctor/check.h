/* The checks. One may leave memory, descriptors and children behind: its process group ends with it. */
#pragma once

#include "model/doctor.h"

typedef struct {
    Health health;
    char detail[1024];
    char fix[512]; /* a command where there is one; may be empty */
} Diagnosis;

/* `fix` may be NULL. */
void diagnose(Diagnosis *diagnosis, Health health, const char *fix, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* processes.c */
void check_memory(Diagnosis *diagnosis);
void check_native_frames(Diagnosis *diagnosis);
void check_signals(Diagnosis *diagnosis);
void check_children(Diagnosis *diagnosis);

/* trial.c */
void check_python(Diagnosis *diagnosis);
void check_torch(Diagnosis *diagnosis);

/* gpus.c */
void check_gpus(Diagnosis *diagnosis);

/* host.c */
void check_host_name(Diagnosis *diagnosis);
void check_shared_memory(Diagnosis *diagnosis);
void check_descriptors(Diagnosis *diagnosis);
void check_process_limit(Diagnosis *diagnosis);
void check_state_folder(Diagnosis *diagnosis);
