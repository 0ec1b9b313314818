/* Ownership for libuv's handles. */
#pragma once

#include <stdlib.h>
#include <uv.h>

/* For uv_close, where `data` is the allocation that holds the handle. */
static inline void handle_free_owner(uv_handle_t *handle)
{
    free(handle->data);
}
