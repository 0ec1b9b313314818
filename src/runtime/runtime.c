#include "runtime/runtime.h"

#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"

const struct runtime *runtime_find(const char *name)
{
    static const struct runtime *const runtimes[] = {&runtime_firecracker, &runtime_qemu};

    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
        if (text_equal(runtimes[i]->name, name))
            return runtimes[i];
    }
    return NULL;
}

int installation_find(struct installation *installation, const char *program, const char *prefix,
                      struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};

    installation->program = program_find(program);
    if (!installation->program)
        return FAIL(error, ERROR_PRECONDITION, "%s is not on PATH", program);
    if (PROGRAM_RUN(&output, error, installation->program, "--version") < 0)
        return -1;

    const char *found = strstr(buffer_text(&output), prefix);
    if (!found)
        return FAIL(error, ERROR_PRECONDITION, "%s does not tell its version",
                    installation->program);
    const char *version = found + strlen(prefix);
    text_format(installation->version, sizeof(installation->version), "%.*s",
                (int)strcspn(version, " \r\n"), version);
    return 0;
}

void installation_release(struct installation *installation)
{
    free(TAKE(installation->program));
    buffer_release(&installation->files);
}
