/* airlock-gateway: started by the launcher, with the descriptors of egress.h. */
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "gateway/gateway.h"

int main(void)
{
    struct error error;

    if (fcntl(GATEWAY_FD_UDP, F_GETFD) < 0)
        error_set(&error, ERROR_INVALID, "airlock-gateway is started by `airlock serve`");
    else if (gateway_run(EGRESS_TOOLS, &error) == 0)
        _exit(0); /* Exit handlers would need calls that the filter forbids. */
    log_error("%s", error.message);
    _exit(1);
}
