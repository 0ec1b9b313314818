#include "api/e2b/files.h"

#include "api/e2b/signature.h"

typedef int transfer(struct call *call, const char *user, const char *path, struct error *error);

static void refuse(struct call *call, int status, const struct error *error)
{
    e2b_refuse_for_guest(call, error->code == ERROR_NO_USER ? 401 : status, error);
}

static const char *query_or_empty(const struct call *call, const char *name)
{
    const char *value = call_query(call, name);

    return value ? value : "";
}

/* Only the query names the user here, since a signature covers nothing else. */
static int serve(struct call *call, const char *operation, transfer *start, struct error *error)
{
    const struct signed_request request = {query_or_empty(call, "path"), operation,
                                           query_or_empty(call, "username")};
    char user[ENVD_USER_SIZE];

    call->refuse = refuse;
    if ((!call->tenant && e2b_admit_signed(call, &request, error) < 0) ||
        envd_user_named(call, request.user, user, error) < 0)
        return -1;
    return start(call, user, request.path, error);
}

static int get_file(struct call *call, struct error *error)
{
    return serve(call, "read", e2b_download, error);
}

static int post_files(struct call *call, struct error *error)
{
    return serve(call, "write", e2b_upload, error);
}

static int refuse_compose(struct call *call, struct error *error)
{
    error_set(error, ERROR_INVALID,
              "envd's /files/compose is not supported: upload the file whole, at any size");
    call_fail_with_status(call, 501, error);
    return 0;
}

const struct route envd_file_routes[] = {
    {"GET", "/files", get_file, .access = ACCESS_SESSION},
    {"POST", "/files", post_files, .access = ACCESS_SESSION},
    {"POST", "/files/compose", refuse_compose},
    {0},
};
