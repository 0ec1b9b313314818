/* Templates, which can only be looked up. */
#include "api/e2b/control.h"
#include "core/template.h"

static int get_alias(struct call *call, struct error *error)
{
    const struct template *template =
        template_resolve(call->core, call_parameter(call, "name"), error);

    if (!template) {
        error->code = ERROR_NOT_FOUND;
        return -1;
    }
    return call_reply(call, 200,
                      json_pack("{ss sb}", "templateID", template->name, "public", true));
}

const struct route e2b_template_routes[] = {
    {"GET", "/templates/aliases/{name}", get_alias},
    {0},
};
