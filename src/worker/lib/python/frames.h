/* Questions about Python frames. None runs bytecode, so no Timeout can arrive in the middle, and none fails.
 */
#pragma once

#include "worker/lib/python/native.h"

int frames_start(void);

/* Whether the program has gevent, under which any call may suspend a whole stack. */
bool frames_may_be_greenlets(void);

/* For a section that is being entered or left now: the frame of the generator or coroutine that holds its
 * block, or its greenlet's outermost frame, or NULL if the block cannot be suspended. A new reference. */
PyObject *frames_find_suspendable(void);

bool frame_is_asynchronous(PyObject *frame);
bool frame_is_on_stack(PyObject *frame, PyObject *innermost);

/* Whether a value that the frame is yielding comes from an `await`. */
bool frame_yields_to_wait(PyObject *frame, PyObject *value);

/* The offset of the instruction that it is at. */
long frame_position(PyObject *frame);

/* A thread's innermost frame, or NULL. A new reference. */
PyObject *frames_of_thread(unsigned long thread);

/* The identifier of the thread that is running the frame, or 0. */
unsigned long frame_find_thread(PyObject *frame);
