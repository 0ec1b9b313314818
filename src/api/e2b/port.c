/* Guest ports, as E2B's clients reach them. */
#include "api/e2b/guest.h"

int e2b_serve_port(UNUSED struct call *call, const struct e2b_port_request *request,
                   struct error *error)
{
    return FAIL(error, ERROR_INVALID, "port %u cannot be reached: this version has no proxy",
                request->port);
}
