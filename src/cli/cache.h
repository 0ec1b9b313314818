/* Filling the cache of the kernel and the built-in templates, which airlock-prepare does. */
#pragma once

#include "base/error.h"

bool cache_is_prepared(const char *cache);
/* Shows its progress. It does nothing if the kernel and `base` are there. */
int cache_prepare(const char *cache, struct error *error);
/* The same in the default cache, if that template is one that is prepared apart. */
int cache_prepare_for(const char *template_reference, struct error *error);
