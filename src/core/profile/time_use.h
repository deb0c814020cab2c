/* Says what one sample of a rank was spent on. */
#pragma once

#include "core/verdict/stack.h"
#include "model/profile.h"

/* What was seen beside the stack. */
typedef enum {
    SIGN_AWAKE = 1 << 0, /* running, or ready to */
    SIGN_STOPPED = 1 << 1,
    SIGN_COLLECTING = 1 << 2,
    SIGN_SAVING = 1 << 3,
    SIGN_IN_MPI = 1 << 4,
    SIGN_OFF_GIL = 1 << 5,     /* it is without the GIL, in a process that has a GPU */
    SIGN_QUEUED = 1 << 6,      /* its GPU has a collective to finish */
    SIGN_UNQUEUED = 1 << 7,    /* it is known to have none */
    SIGN_AWAITS_POOL = 1 << 8, /* it sleeps on a lock, in a process whose backend works on other threads */
} Sign;

/* What a stack says, whatever the signs. */
typedef struct {
    Doing doing;
    bool has_frames;
    bool has_own_code;
    bool may_poll; /* its wait may keep the thread awake */
    bool may_sync; /* its line may need a value from the GPU */
    bool loads;
    bool saves;
    bool transfers;
    bool works_for_loader;
} Occupation;

Occupation occupation_read(const Stack *stack);

TimeUse time_use_of(const Occupation *occupation, unsigned signs);

/* For another process or thread of a rank that waits for data: whether it may be making that data. */
bool occupation_supplies(const Occupation *occupation);
