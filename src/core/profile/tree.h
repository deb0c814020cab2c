/* Builds a tree of stacks in which each path is there once. */
#pragma once

#include "model/map.h"
#include "model/profile.h"

typedef struct {
    StackTree tree;
    size_t limit;
    Map files;
    Map nodes;
} TreeBuilder;

TreeBuilder tree_builder_new(size_t limit);
void tree_builder_release(TreeBuilder *builder);

/* The node like `frame` below `parent`, which is added if it is new. A full tree gives `parent`. Files are
 * told apart by their base names, since each node of a job may have its own copy of the code. */
int tree_add(TreeBuilder *builder, int parent, const char *file, const StackNode *frame);

/* Adds the nodes of another tree for which `wanted` is set; the others fold into their parents. Returns each
 * one's new index, to free. The other tree is not trusted. */
int *tree_graft(TreeBuilder *builder, const StackTree *other, const bool *wanted);

/* These take any index, and give the root for one that is not in the tree. */
int tree_clamp(const StackTree *tree, int node);
int tree_parent(const StackTree *tree, int node);
const char *tree_file(const StackTree *tree, int node);
