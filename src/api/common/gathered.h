/* An answer that is put together from a guest's replies, and held until it is whole. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/list.h"

/* For one answer, for a tenant's, whose guests can stall them, and for all of them together. */
#define GATHERED_MAX MIB(16)
#define GATHERED_BY_TENANT_MAX MIB(128)
#define GATHERED_BY_ALL_MAX MIB(256)

/* A zeroed one is empty. Only these functions may change its length. */
struct gathered {
    struct buffer bytes;
    const char *tenant; /* NULL until it is in the list of all */
    struct list node;
};

/* `tenant` must last until the release. */
int gathered_add(struct gathered *gathered, const char *tenant, struct span bytes,
                 struct error *error);
/*
 * Takes over `item`, and adds it to the inside of a JSON array: as text, which is a fraction of the
 * size of as many values.
 */
int gathered_add_item(struct gathered *gathered, const char *tenant, json_t *item,
                      struct error *error);
void gathered_release(struct gathered *gathered);
