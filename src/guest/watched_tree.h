/* Which directory each inotify watch stands for, by its present path. For a watcher's child. */
#pragma once

#include "base/buffer.h"

/* Set `inotify` and zero the rest. */
struct watched_tree {
    int inotify;
    struct watched_directory *directories; /* in the order of their descriptors */
    size_t count;
    size_t capacity;
};

/* Returns the watch's descriptor, or fails with errno set. One that is known gets this path. */
int watched_tree_add(struct watched_tree *tree, const char *path, uint32_t mask);
/* NULL for a watch that has been dropped. */
const char *watched_tree_path(const struct watched_tree *tree, int descriptor);
/* For a watch that the kernel has ended. */
void watched_tree_forget(struct watched_tree *tree, int descriptor);

/* These two act on a directory and all that is below it. */
void watched_tree_move(struct watched_tree *tree, const char *from, const char *to);
void watched_tree_drop(struct watched_tree *tree, const char *path);
