#include "guest/watched_tree.h"

#include <sys/inotify.h>

#include "base/memory.h"
#include "base/text.h"

struct watched_directory {
    int descriptor;
    char *path;
};

static int compare_descriptors(const void *wanted, const void *directory)
{
    return *(const int *)wanted - ((const struct watched_directory *)directory)->descriptor;
}

static struct watched_directory *find(const struct watched_tree *tree, int descriptor)
{
    if (tree->count == 0)
        return NULL;
    return bsearch(&descriptor, tree->directories, tree->count, sizeof(*tree->directories),
                   compare_descriptors);
}

/* The kernel counts descriptors upwards, and its limit on watches bounds the table. */
static struct watched_directory *append(struct watched_tree *tree, int descriptor)
{
    if (tree->count == tree->capacity) {
        tree->capacity = 2 * tree->capacity + 1;
        tree->directories =
            xrealloc(tree->directories, tree->capacity * sizeof(*tree->directories));
    }
    tree->directories[tree->count] = (struct watched_directory){descriptor};
    return &tree->directories[tree->count++];
}

int watched_tree_add(struct watched_tree *tree, const char *path, uint32_t mask)
{
    int descriptor = inotify_add_watch(tree->inotify, path, mask);
    if (descriptor < 0)
        return -1;

    struct watched_directory *directory = find(tree, descriptor);
    if (!directory)
        directory = append(tree, descriptor);
    free(directory->path);
    directory->path = xstrdup(path);
    return descriptor;
}

const char *watched_tree_path(const struct watched_tree *tree, int descriptor)
{
    const struct watched_directory *directory = find(tree, descriptor);

    return directory ? directory->path : NULL;
}

void watched_tree_forget(struct watched_tree *tree, int descriptor)
{
    struct watched_directory *directory = find(tree, descriptor);

    if (!directory)
        return;
    free(directory->path);
    tree->count--;
    memmove(directory, directory + 1,
            (size_t)(tree->directories + tree->count - directory) * sizeof(*directory));
}

/* The rest of `path`, if it is `top` or lies below it. */
static const char *below(const char *path, const char *top)
{
    const char *rest = text_after(path, top);

    return rest && (rest[0] == '\0' || rest[0] == '/') ? rest : NULL;
}

void watched_tree_move(struct watched_tree *tree, const char *from, const char *to)
{
    for (size_t i = 0; i < tree->count; i++) {
        char *old = tree->directories[i].path;
        const char *rest = below(old, from);

        if (rest) {
            tree->directories[i].path = xprintf("%s%s", to, rest);
            free(old);
        }
    }
}

void watched_tree_drop(struct watched_tree *tree, const char *path)
{
    size_t kept = 0;

    for (size_t i = 0; i < tree->count; i++) {
        struct watched_directory directory = tree->directories[i];

        if (below(directory.path, path)) {
            inotify_rm_watch(tree->inotify, directory.descriptor);
            free(directory.path);
        } else {
            tree->directories[kept++] = directory;
        }
    }
    tree->count = kept;
}
