#include "node/sampler/stacks.h"

#include "core/verdict/origin.h"
#include "node/probe/probe.h"

#define MOST_NODES 65536

Stacks stacks_new(void) {
    Stacks stacks = {.builder = tree_builder_new(MOST_NODES)};
    LIST_ADD(stacks.met, {0});
    return stacks;
}

void stacks_release(Stacks *stacks) {
    FOR_EACH (met, stacks->met)
        model_unref(met.frame);
    free(stacks->met.items);
    tree_builder_release(&stacks->builder);
}

int stacks_add(Stacks *stacks, int parent, Frame *frame) {
    StackNode like = {.line = (int)MIN(MAX(frame->line.value, 0), INT32_MAX), .function = frame->function};
    int node = tree_add(&stacks->builder, parent, frame->file, &like);
    if ((size_t)node == stacks->met.count) {
        LIST_ADD(stacks->met, {.frame = model_ref(frame)});
        stacks->builder.tree.nodes.items[node].own = frame_origin(frame) == ORIGIN_USER;
    }
    return node;
}

Occupation stacks_occupation(Stacks *stacks, int node) {
    MetStack *met = &stacks->met.items[node];
    if (met->is_read)
        return met->occupation;
    StackTree *tree = &stacks->builder.tree;
    FrameList frames = {0};
    for (int at = node; at; at = tree_parent(tree, at))
        LIST_INSERT(frames, 0, stacks->met.items[at].frame);
    Stack stack = stack_read(frames);
    met->occupation = occupation_read(&stack);
    met->is_read = true;
    for (int at = node; at; at = tree_parent(tree, at))
        tree->nodes.items[at].own |= stacks->met.items[at].frame == stack.place;
    free(frames.items);
    return met->occupation;
}

void stacks_read_sources(Stacks *stacks, pid_t pid, Nanos deadline) {
    AUTO_MODEL SeenProcess *holder = MODEL_NEW(SeenProcess);
    SeenThread *thread = MODEL_NEW(SeenThread);
    holder->pid = pid;
    LIST_ADD(holder->threads, thread);
    for (size_t node = 1; node < stacks->met.count; node++)
        LIST_ADD(thread->frames, model_ref(stacks->met.items[node].frame));
    probe_add_sources(&SeenProcess_type, holder, NULL, deadline);
    for (size_t node = 1; node < stacks->met.count; node++) {
        StackNode *known = &stacks->builder.tree.nodes.items[node];
        stacks->met.items[node].is_read = false;
        if (known->own)
            text_set(&known->source, stacks->met.items[node].frame->source);
    }
}
