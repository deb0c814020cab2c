/* Runs a blocking function, such as a name lookup or a write to a network mount, beside the loop. */
#pragma once

#include "base/loop.h"

typedef void TaskFunction(void *context);

/* Calls `work` on a thread of its own, and then `done` from the loop. Where no thread can be started, `work`
 * runs here and now, and `done` still later. A task cannot be cancelled: keep `context` alive until `done`.
 */
void task_start(Loop *loop, TaskFunction *work, TaskFunction *done, void *context);
