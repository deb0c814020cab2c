/* The Python frames of one thread, which may be running while they are read. */
#pragma once

#include "node/probe/python_frame.h"

/* One call of the interpreter's loop from C. It runs the frames from `first_frame` up to the next call's. */
typedef struct {
    size_t first_frame;
    uint64_t stack_address; /* of something in its C frame; 0 where that is unknown */
} EvalCall;

typedef struct {
    FrameList frames;
    EvalCall *calls;
    size_t call_count;
    bool changing; /* it called or returned while it was read */
    bool cut;      /* its outer frames are missing */
} PythonStack;

/* Fails where no reading passed the checks. Frames that come and go faster than they can be read are left
 * out, so the result may end early, but it is never a mixture of two stacks. */
bool python_stack_read(const Python *python, const PythonThread *thread, PythonStack *stack);
void python_stack_release(PythonStack *stack);

typedef struct {
    RawFrame *frames; /* innermost first; the caller frees them */
    size_t count;
    size_t capacity;
    bool cut;
} FrameWalk;

/* For a profiler: one walk that passes the checks, which no second one confirms. It reuses `walk`. */
bool python_stack_glimpse(const Python *python, const PythonThread *thread, FrameWalk *walk);
