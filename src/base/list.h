/* Intrusive, circular, doubly linked lists. A head, and a node that is in no list, link to itself.
 */
#pragma once

#include "base/macro.h"

struct list {
    struct list *previous;
    struct list *next;
};

static inline void list_init(struct list *list)
{
    list->previous = list;
    list->next = list;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
    node->previous = head->previous;
    node->next = head;
    head->previous->next = node;
    head->previous = node;
}

/* Harmless for an initialised node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

static inline size_t list_count(const struct list *head)
{
    size_t count = 0;

    for (const struct list *node = head->next; node != head; node = node->next)
        count++;
    return count;
}

/* The entry that `node` is embedded in, or NULL when `node` is the head. */
static inline void *list_entry(const struct list *head, struct list *node, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

#define LIST_FIRST(head, type, member)                                                             \
    ((type *)list_entry(head, (head)->next, offsetof(type, member)))

/* Declares `entry`. The body may remove or free `entry`, but no other entry. */
#define LIST_EACH(entry, head, type, member)                                                       \
    for (type *entry = LIST_FIRST(head, type, member), *entry##_next = NULL;                       \
         entry &&                                                                                  \
         (entry##_next = list_entry(head, entry->member.next, offsetof(type, member)), true);      \
         entry = entry##_next)
