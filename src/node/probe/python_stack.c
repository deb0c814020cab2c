/* A walk along the frames of a running thread may join pieces of different moments. So the walk is repeated,
 * and only the outer frames on which a whole round of walks agrees are kept.
 *
 * They also agree on a thread that stands still in the middle of a call or a yield, where its current frame
 * may be stale or unlinked. So a walk must reach the thread's first frame, and where none does, the last
 * round sets out from the data stack. */
#include "node/probe/python_stack.h"

#include "base/alloc.h"
#include "node/probe/frames.h"
#include "node/probe/python_code.h"
#include "node/probe/python_frame.h"
#include "node/probe/python_object.h"

#define MAX_DEPTH ((size_t)1 << 20)
#define IDLE_WALKS 3
#define BUSY_WALKS 16
#define WALK_ATTEMPTS 64
#define ROUNDS 4
#define GLIMPSE_ATTEMPTS 8
#define STEP_BUDGET (4 * MAX_DEPTH) /* for one thread, so a huge stack gets fewer walks */

typedef struct {
    const Python *python;
    const PythonThread *thread;
    size_t steps;
    bool changing;
    bool last_resort;
    bool skips_c_stack;
} Reader;

static void walk_release(FrameWalk *walk) {
    free(walk->frames);
}

static RawFrame *from_outside(const FrameWalk *walk, size_t depth) {
    return &walk->frames[walk->count - 1 - depth];
}

/* From 3.12 on, each call from C begins with a frame of no code, on the C stack. */
static bool is_entry_marker(const Python *python, uint64_t address) {
    return python->minor >= 12 &&
           memory_byte(python->memory, address + python->layout.frame_owner) >= python->layout.owner_entry;
}

/* A frame that returns or yields drops its link, and then looks like the outermost one. */
static bool is_likely_root(const Python *python, const RawFrame *frame) {
    uint8_t executing = python->minor == 9 ? 1 : 0;
    if (python->minor < 11)
        return memory_byte(python->memory, frame->address + python->layout.frame_state) == executing;
    return frame->starts_call && (python->minor > 11 || !frame->generator);
}

/* A thread's first frame may be a generator's, or may be ending, and then it is no likely root. But a
 * generator that is not running has lost its caller, which before 3.11 only the C stack remembers. */
static bool is_orphan(const Python *python, const RawFrame *root) {
    return python->minor < 11 && root->generator && !is_likely_root(python, root);
}

static bool walk_once(Reader *reader, FrameWalk *walk) {
    const Python *python = reader->python;
    uint64_t state = reader->thread->state;
    memory_refresh(python->memory);
    uint64_t address = reader->last_resort ? python_frame_last(python, reader->thread) : 0;
    uint64_t cframe =
        python->layout.thread_cframe && !address ? PYTHON_FIELD(python, state, thread_cframe) : 0;
    if (!address)
        address = python->layout.thread_frame ? PYTHON_FIELD(python, state, thread_frame)
                                              : PYTHON_FIELD(python, cframe, cframe_frame);
    if (python_frame_has_ended(python, reader->thread, address))
        return false;
    uint64_t unmet = python_frame_first(python, reader->thread);
    uint64_t landmark = 0; /* met again only in a cycle */
    walk->count = 0;
    for (size_t step = 1; address && step <= MAX_DEPTH; step++, reader->steps++) {
        uint64_t previous;
        if (address == landmark ||
            !memory_read(python->memory, address + python->layout.frame_previous, &previous, sizeof previous))
            return false;
        if ((step & (step - 1)) == 0)
            landmark = address;
        if (address == unmet)
            unmet = 0;
        if (!is_entry_marker(python, address)) {
            walk->frames = xgrow(walk->frames, &walk->capacity, walk->count + 1, sizeof *walk->frames);
            walk->frames[walk->count++] = python_frame_read(python, address);
            if (python->minor < 12 && cframe && !reader->skips_c_stack &&
                from_outside(walk, 0)->starts_call) {
                from_outside(walk, 0)->stack_address = cframe;
                cframe = PYTHON_FIELD(python, cframe, cframe_previous);
            }
        } else if (walk->count > 0 && !from_outside(walk, 0)->starts_call) {
            from_outside(walk, 0)->starts_call = true;
            from_outside(walk, 0)->stack_address = address;
        }
        address = previous;
    }
    walk->cut = !address && walk->count > 0 && is_orphan(python, from_outside(walk, 0));
    return address || reader->last_resort ||
           (!unmet && (walk->count == 0 || is_likely_root(python, from_outside(walk, 0))));
}

static bool walk_until_whole(Reader *reader, FrameWalk *walk) {
    for (int attempt = 0; attempt < WALK_ATTEMPTS && reader->steps < STEP_BUDGET; attempt++)
        if (walk_once(reader, walk))
            return true;
    return false;
}

/* The frames that two walks share. The last of them may be at different instructions. */
static size_t shared_depth(const FrameWalk *first, size_t limit, const FrameWalk *second) {
    limit = MIN(limit, second->count);
    for (size_t depth = 0; depth < limit; depth++) {
        const RawFrame *a = from_outside(first, depth);
        const RawFrame *b = from_outside(second, depth);
        if (a->address != b->address || a->code != b->code)
            return depth;
        if (a->offset != b->offset)
            return depth + 1;
    }
    return limit;
}

/* Fills `first`, and counts its outer frames that the other walks confirm. Returns -1 for a failed round. */
static ssize_t run_round(Reader *reader, FrameWalk *first) {
    AUTO(walk_release) FrameWalk other = {0};
    if (!walk_until_whole(reader, first))
        return -1;
    size_t depth = first->count;
    bool may_run = reader->thread->holds_gil || reader->python->free_threaded;
    for (int walks = 1; walks < (may_run || reader->changing ? BUSY_WALKS : IDLE_WALKS); walks++) {
        if (!walk_until_whole(reader, &other))
            return walks > 1 && reader->steps >= STEP_BUDGET ? (ssize_t)depth : -1;
        depth = shared_depth(first, depth, &other);
        reader->changing = reader->changing || depth < first->count || other.count != first->count;
    }
    return depth == 0 && first->count > 0 ? -1 : (ssize_t)depth;
}

static bool describe(const Python *python, const FrameWalk *walk, size_t depth, PythonStack *stack) {
    stack->calls = xcalloc(MIN(depth + 1, OUTER_FRAMES + INNER_FRAMES), sizeof *stack->calls);
    stack->cut = walk->cut;
    size_t omitted = 0;
    for (size_t i = 0; i < depth; i++) {
        if (i >= OUTER_FRAMES && i + INNER_FRAMES < depth) {
            omitted++;
            continue;
        }
        const RawFrame *raw = from_outside(walk, i);
        Frame *frame = python_code_describe(python, raw->code, raw->offset);
        if (!frame)
            return false;
        if (raw->starts_call)
            stack->calls[stack->call_count++] = (EvalCall){stack->frames.count, raw->stack_address};
        if (python_frame_is_incomplete(python, raw))
            continue;
        frames_append(&stack->frames, frame, omitted);
        omitted = 0;
    }
    return true;
}

bool python_stack_read(const Python *python, const PythonThread *thread, PythonStack *stack) {
    Reader reader = {.python = python, .thread = thread};
    AUTO(walk_release) FrameWalk walk = {0};
    *stack = (PythonStack){0};
    ssize_t best = -1;
    for (int round = 0; round < ROUNDS; round++) {
        reader.last_resort = round == ROUNDS - 1 && best < 0;
        ssize_t depth = run_round(&reader, &walk);
        AUTO(python_stack_release) PythonStack candidate = {0};
        if (depth <= best || !describe(python, &walk, (size_t)depth, &candidate))
            continue;
        python_stack_release(stack);
        *stack = candidate;
        candidate = (PythonStack){0};
        best = depth;
        if ((size_t)depth == walk.count)
            break;
    }
    stack->changing = reader.changing;
    return best >= 0;
}

bool python_stack_glimpse(const Python *python, const PythonThread *thread, FrameWalk *walk) {
    Reader reader = {.python = python, .thread = thread, .skips_c_stack = true};
    for (int attempt = 1; attempt <= GLIMPSE_ATTEMPTS && reader.steps < MAX_DEPTH; attempt++) {
        reader.last_resort = attempt == GLIMPSE_ATTEMPTS && python->layout.thread_chunk;
        if (walk_once(&reader, walk) && !walk->cut)
            return true;
    }
    return false;
}

void python_stack_release(PythonStack *stack) {
    FrameList_release(&stack->frames);
    free(stack->calls);
    *stack = (PythonStack){0};
}
