#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "builder/builder.h"
#include "builder/child.h"

static job_doer *find_doer(const char *name)
{
    static const struct {
        const char *name;
        job_doer *doer;
    } doers[] = {
        {"copy", do_copy}, {"load", do_load}, {"mkdir", do_mkdir},
        {"pull", do_pull}, {"run", do_run},   {"scan", do_scan},
    };

    for (size_t i = 0; i < ARRAY_SIZE(doers); i++) {
        if (text_equal(doers[i].name, name))
            return doers[i].doer;
    }
    return NULL;
}

static int enter_scratch(struct error *error)
{
    umask(022);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return FAIL_ERRNO(error, "cannot make a mount namespace");
    if (tree_remove(SCRATCH, error) < 0 || directory_make(UPPER, 0755, error) < 0)
        return -1;
    return chdir(SCRATCH) < 0 ? FAIL_ERRNO(error, "cannot enter " SCRATCH) : 0;
}

static int pack_layer(json_t *result, struct error *error)
{
    glob_t found = {0};

    glob(UPPER "/*", GLOB_PERIOD | GLOB_NOSORT, NULL, &found);

    bool has_changed = found.gl_pathc > 2; /* "." and ".." */
    globfree(&found);
    json_object_set_new(result, "changed", json_boolean(has_changed));
    if (!has_changed)
        return 0;
    return TOOL_RUN(BUILDER_TOOLS, error, BUILDER_MKFS, "--quiet", "--preserve-mtime",
                    BUILDER_NEW_LAYER, UPPER);
}

static int do_job(json_t *result, struct error *error)
{
    AUTO_JSON json_t *job = json_load_file(BUILDER_JOB, 0, NULL);
    job_doer *doer = find_doer(json_text_in(job, "do"));

    if (!doer)
        return FAIL(error, ERROR_INVALID, "there is no job in " BUILDER_JOB);
    if (enter_scratch(error) < 0 || doer(job, result, error) < 0)
        return -1;
    return pack_layer(result, error);
}

int main(void)
{
    AUTO_JSON json_t *result = json_object();
    AUTO_CLOSE int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    struct error error;

    if (output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return 1;
    if (do_job(result, &error) < 0)
        json_object_set_new(result, "error", json_string(error.message));
    return json_dumpfd(result, output, JSON_COMPACT) < 0;
}
