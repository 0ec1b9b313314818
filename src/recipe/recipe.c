#include "base/memory.h"
#include "base/text.h"
#include "recipe/compose.h"

#define STEP_TEXT_MAX 240

/* As Docker defines them, for the one platform that there is. */
static json_t *platform_arguments(void)
{
    return json_pack("{ss ss ss ss ss ss ss ss}", "BUILDPLATFORM", "linux/amd64", "BUILDOS",
                     "linux", "BUILDARCH", "amd64", "BUILDVARIANT", "", "TARGETPLATFORM",
                     "linux/amd64", "TARGETOS", "linux", "TARGETARCH", "amd64", "TARGETVARIANT",
                     "");
}

struct recipe *recipe_begin(const json_t *arguments)
{
    struct recipe *recipe = NEW(struct recipe);

    recipe->arguments = arguments ? json_deep_copy(arguments) : json_object();
    recipe->globals = platform_arguments();
    recipe->escape = '\\';
    return recipe;
}

struct recipe *recipe_new(enum recipe_origin origin, const char *from)
{
    struct recipe *recipe = recipe_begin(NULL);
    struct error error;

    CHECK(recipe_add_stage(recipe, origin, from, &error));
    return recipe;
}

struct recipe_stage *recipe_add_stage(struct recipe *recipe, enum recipe_origin origin,
                                      const char *from, struct error *error)
{
    if (recipe->stage_count == RECIPE_STAGES_MAX) {
        error_set(error, ERROR_INVALID, "a build has at most %d stages", RECIPE_STAGES_MAX);
        return NULL;
    }
    recipe->stages = xrealloc(recipe->stages, (recipe->stage_count + 1) * sizeof(*recipe->stages));

    struct recipe_stage *stage = &recipe->stages[recipe->stage_count++];
    *stage = (struct recipe_stage){.origin = origin, .from = xstrdup(from)};
    return stage;
}

static size_t count_steps(const struct recipe *recipe)
{
    size_t count = 0;

    for (size_t i = 0; i < recipe->stage_count; i++)
        count += recipe->stages[i].step_count;
    return count;
}

/* The start of the text, with each stretch of white space as one blank. */
static char *summarize(const char *text)
{
    char summary[STEP_TEXT_MAX + 1];
    size_t length = 0;

    for (; *text && length < STEP_TEXT_MAX; length++) {
        size_t blanks = strspn(text, " \t\r\n");

        summary[length] = *(blanks ? " " : text);
        text += GREATER(blanks, 1);
    }
    summary[length] = '\0';
    text_make_printable(summary);
    return xprintf("%s%s", summary, *text ? "..." : "");
}

struct recipe_step *recipe_add_step(struct recipe *recipe, enum recipe_verb verb, unsigned line,
                                    const char *text, json_t *details, struct error *error)
{
    struct recipe_stage *stage = &recipe->stages[recipe->stage_count - 1];

    if (count_steps(recipe) == RECIPE_STEPS_MAX) {
        json_decref(details);
        error_set(error, ERROR_INVALID, "a build has at most %d steps", RECIPE_STEPS_MAX);
        return NULL;
    }
    stage->steps = xrealloc(stage->steps, (stage->step_count + 1) * sizeof(*stage->steps));

    struct recipe_step *step = &stage->steps[stage->step_count++];
    *step = (struct recipe_step){
        .verb = verb,
        .line = line,
        .text = summarize(text),
        .details = details,
    };
    return step;
}

static void stage_release(struct recipe_stage *stage)
{
    for (size_t i = 0; i < stage->step_count; i++) {
        free(stage->steps[i].text);
        free(stage->steps[i].from);
        free(stage->steps[i].upload);
        json_decref(stage->steps[i].details);
    }
    free(stage->steps);
    free(stage->from);
    free(stage->name);
}

void recipe_free(struct recipe *recipe)
{
    if (!recipe)
        return;
    for (size_t i = 0; i < recipe->stage_count; i++)
        stage_release(&recipe->stages[i]);
    free(recipe->stages);
    json_decref(recipe->arguments);
    json_decref(recipe->globals);
    free(recipe);
}

bool source_is_remote(const char *source)
{
    return strstr(source, "://") || text_after(source, "git@");
}

char *image_registry(const char *reference)
{
    AUTO_FREE char *first = xstrndup(reference, strcspn(reference, "/"));
    bool is_host =
        strchr(reference, '/') && (strpbrk(first, ".:") || text_equal(first, "localhost"));

    return is_host ? TAKE(first) : xstrdup("docker.io");
}
