#include "node/sampler/lens.h"

#include <fcntl.h>

#include "node/probe/python_code.h"

#define THREADS_STAY (500 * MILLISECOND)
#define MOST_PLACES 65536
#define DEEPEST (OUTER_FRAMES + INNER_FRAMES)
#define ATTEMPTS 3
#define LONGEST_FILE 512
#define LONGEST_FUNCTION 128

/* A place in a code object. */
typedef struct {
    uint64_t code;
    int64_t offset;
} Place;

struct Lens {
    Target target;
    Python python;
    Stacks *stacks;
    Map frames; /* by Place; one with no file is hidden, as Python hides it */
    PythonThread *threads;
    size_t thread_count;
    Nanos listed_at;
    PythonThread seen;
    FrameWalk walk;
    /* The last stack, outermost first, which mostly begins as the next one does. */
    Place places[DEEPEST];
    int nodes[DEEPEST];
    size_t depth;
};

void lens_close(Lens *lens) {
    if (!lens)
        return;
    target_close_memory(&lens->target);
    map_clear(&lens->frames);
    free(lens->threads);
    free(lens->walk.frames);
    free(lens);
}

Lens *lens_open(pid_t pid, const OpenedMemoryList *memories, Stacks *stacks, Error *error) {
    Lens *lens = xcalloc(1, sizeof *lens);
    lens->target = (Target){.pid = pid, .live_tid = pid};
    lens->stacks = stacks;
    lens->frames.type = &Frame_link;
    int offered = -1;
    FOR_EACH (memory, *memories)
        offered = memory.pid == pid ? memory.fd : offered;
    LoadedObject object;
    if (target_open_memory(&lens->target, offered, error) < 0 ||
        !target_find_python(&lens->target, &object) ||
        python_open(&lens->python, lens->target.memory, NULL, &object, error) < 0 ||
        lens_count_threads(lens, clock_now()) == 0) {
        lens_close(lens);
        return NULL;
    }
    target_read_ahead(&lens->target);
    return lens;
}

pid_t lens_pid(const Lens *lens) {
    return lens->target.pid;
}

size_t lens_count_threads(Lens *lens, Nanos now) {
    if (!lens->threads || now - lens->listed_at >= THREADS_STAY) {
        free(lens->threads);
        lens->threads = python_list_threads(&lens->python, &lens->thread_count);
        lens->listed_at = now;
    }
    return lens->thread_count;
}

/* Python lists the newest first. */
static const PythonThread *thread_at(const Lens *lens, size_t thread) {
    return &lens->threads[lens->thread_count - 1 - thread];
}

pid_t lens_thread_id(const Lens *lens, size_t thread) {
    return thread_at(lens, thread)->native_id;
}

static void shorten(char **text, size_t limit) {
    if (strlen(*text) <= limit)
        return;
    char *end = text_new_sized(*text + strlen(*text) - limit, limit);
    free(*text);
    *text = end;
}

static Frame *read_frame(const Lens *lens, const RawFrame *raw) {
    Frame *frame = python_code_read(&lens->python, raw->code, raw->offset);
    if (!frame)
        return NULL;
    if (frame->file[0] && frame->file[0] != '<') {
        AUTO_FREE char *path = target_absolute_path(&lens->target, AT_FDCWD, frame->file);
        text_set(&frame->file, path);
    }
    shorten(&frame->file, LONGEST_FILE);
    shorten(&frame->function, LONGEST_FUNCTION);
    if (python_frame_is_incomplete(&lens->python, raw))
        text_set(&frame->file, NULL);
    return frame;
}

/* The code of a module's body and of exec() is soon freed, and other code then gets its address. */
static bool may_be_freed(const Frame *frame, size_t depth) {
    return depth > 0 &&
           (strcmp(frame->function, "<module>") == 0 || strcmp(text_or(frame->file, ""), "<string>") == 0);
}

static int node_for(Lens *lens, int parent, const RawFrame *raw, size_t depth) {
    Place place = {raw->code, raw->offset};
    Frame **known = map_find(&lens->frames, KEY_OF(place));
    AUTO_MODEL Frame *frame = known ? model_ref(*known) : read_frame(lens, raw);
    if (!frame)
        return NO_STACK;
    if (!known && !may_be_freed(frame, depth))
        *(Frame **)map_entry(&lens->frames, KEY_OF(place)) = model_ref(frame);
    return frame->file ? stacks_add(lens->stacks, parent, frame) : parent;
}

static int resolve_walk(Lens *lens) {
    size_t count = lens->walk.count, shared = lens->depth;
    int node = 0;
    for (lens->depth = 0; lens->depth < MIN(count, DEEPEST); lens->depth++) {
        size_t depth = lens->depth;
        size_t from_inside = depth < OUTER_FRAMES ? count - 1 - depth : MIN(count, DEEPEST) - 1 - depth;
        const RawFrame *raw = &lens->walk.frames[from_inside];
        if (depth >= shared || lens->places[depth].code != raw->code ||
            lens->places[depth].offset != raw->offset) {
            shared = 0;
            lens->places[depth] = (Place){raw->code, raw->offset};
            lens->nodes[depth] = node_for(lens, node, raw, depth);
        }
        if ((node = lens->nodes[depth]) == NO_STACK)
            break;
    }
    return node;
}

int lens_look(Lens *lens, size_t thread) {
    if (lens->frames.values.count > MOST_PLACES)
        map_clear(&lens->frames);
    if (thread >= lens->thread_count)
        return NO_STACK;
    lens->seen = *thread_at(lens, thread);
    int node = NO_STACK;
    for (int attempt = 0; attempt < ATTEMPTS && node == NO_STACK; attempt++)
        if (python_stack_glimpse(&lens->python, &lens->seen, &lens->walk))
            node = resolve_walk(lens);
    return node;
}

bool lens_saw_collection(const Lens *lens) {
    return python_is_collecting(&lens->python, &lens->seen);
}

bool lens_saw_gil_held(const Lens *lens) {
    return python_holds_gil(&lens->python, &lens->seen);
}
