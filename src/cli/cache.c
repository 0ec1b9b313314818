#include "cli/cache.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/program.h"
#include "cli/data_directory.h"
#include "core/template.h"

bool cache_is_prepared(const char *cache)
{
    AUTO_FREE char *kernel = xprintf("%s/" CACHE_KERNEL "/" MODULES_FILE, cache);
    AUTO_FREE char *template = xprintf("%s/" CACHE_TEMPLATES "/" TEMPLATE_BASE, cache);

    return access(kernel, F_OK) == 0 && access(template, F_OK) == 0;
}

int cache_prepare(const char *cache, struct error *error)
{
    AUTO_FREE char *script = program_sibling("airlock-prepare");

    return cache_is_prepared(cache) ? 0 : PROGRAM_RUN(NULL, error, script, cache);
}

int cache_prepare_for(const char *template_reference, struct error *error)
{
    AUTO_FREE char *script = program_sibling("airlock-prepare");
    AUTO_FREE char *cache = cache_directory_default();
    AUTO_FREE char *interpreter = xprintf("%s/" CACHE_TEMPLATES "/" TEMPLATE_INTERPRETER, cache);

    if (!template_reference_is_interpreter(template_reference) || access(interpreter, F_OK) == 0)
        return 0;
    return PROGRAM_RUN(NULL, error, script, "--template", TEMPLATE_INTERPRETER, cache);
}
