#include "core/profile/tree.h"

#include <stdio.h>

#include "base/text.h"

#define LONGEST_KEY 512

TreeBuilder tree_builder_new(size_t limit) {
    TreeBuilder builder = {.limit = limit, .files.type = &Int_type, .nodes.type = &Int_type};
    LIST_ADD(builder.tree.files, xstrdup(""));
    LIST_ADD(builder.tree.nodes, {0});
    return builder;
}

void tree_builder_release(TreeBuilder *builder) {
    StackTree_release(&builder->tree);
    map_clear(&builder->files);
    map_clear(&builder->nodes);
}

static int file_number(TreeBuilder *builder, const char *file) {
    int *number = map_entry(&builder->files, key_of_text(file));
    if (!*number && *file) {
        *number = (int)builder->tree.files.count;
        LIST_ADD(builder->tree.files, xstrdup(file));
    }
    return *number;
}

int tree_add(TreeBuilder *builder, int parent, const char *file, const StackNode *frame) {
    struct {
        int parent, line;
        char names[LONGEST_KEY];
    } name = {.parent = parent, .line = frame->line};
    const char *function = text_or(frame->function, "");
    (void)snprintf(name.names, sizeof name.names, "%s/%s", path_base_name(file), function);
    Key key = {&name, offsetof(typeof(name), names) + strlen(name.names)};
    const int *known = map_find(&builder->nodes, key);
    if (known || builder->tree.nodes.count >= builder->limit)
        return known ? *known : parent;
    int node = (int)builder->tree.nodes.count;
    *(int *)map_entry(&builder->nodes, key) = node;
    LIST_ADD(builder->tree.nodes, {.parent = parent,
                                   .file = file_number(builder, file),
                                   .line = frame->line,
                                   .function = xstrdup(function),
                                   .own = frame->own,
                                   .source = text_new(frame->source)});
    return node;
}

int *tree_graft(TreeBuilder *builder, const StackTree *other, const bool *wanted) {
    int *indexes = xcalloc(other->nodes.count + 1, sizeof *indexes);
    for (int node = 1; (size_t)node < other->nodes.count; node++) {
        int parent = indexes[tree_parent(other, node)];
        indexes[node] = wanted[node]
                            ? tree_add(builder, parent, tree_file(other, node), &other->nodes.items[node])
                            : parent;
    }
    return indexes;
}

int tree_clamp(const StackTree *tree, int node) {
    return (size_t)node < tree->nodes.count ? node : 0;
}

int tree_parent(const StackTree *tree, int node) {
    int parent = tree_clamp(tree, node) ? tree->nodes.items[node].parent : 0;
    return parent < node ? parent : 0;
}

const char *tree_file(const StackTree *tree, int node) {
    return text_or(tree_clamp(tree, node) ? LIST_AT(tree->files, tree->nodes.items[node].file) : NULL, "");
}
