#include "base/clock.h"
#include "keeper/keeper.h"

/* All are generous enough for emulation on a busy host. */
#define COMMAND_TIMEOUT_MS 60000
#define SAVE_TIMEOUT_MS 300000
#define BOOT_TIMEOUT_MS 300000
#define AGENT_TIMEOUT_MS 60000

static int drive(struct keeper *keeper, int (*operation)(struct vmm *vmm, struct error *error),
                 int64_t timeout_ms, struct error *error)
{
    keeper->vmm.deadline_ms = clock_monotonic_ms() + timeout_ms;
    return operation(&keeper->vmm, error);
}

int control_start(struct keeper *keeper, struct error *error)
{
    bool restore = keeper->vmm.machine.restore;

    if (drive(keeper, restore ? keeper->runtime->restore : keeper->runtime->boot,
              COMMAND_TIMEOUT_MS, error) < 0)
        return -1;
    transport_restart(keeper, restore ? AGENT_TIMEOUT_MS : BOOT_TIMEOUT_MS);
    return 0;
}

static int set_paused(struct keeper *keeper, bool paused, struct error *error)
{
    if (keeper->paused == paused)
        return 0;
    if (drive(keeper, paused ? keeper->runtime->pause : keeper->runtime->resume, COMMAND_TIMEOUT_MS,
              error) < 0)
        return -1;
    keeper->paused = paused;
    if (paused)
        return 0;
    /*
     * A save may have reset the guest's end of the transport without closing ours. And the time
     * that an unreachable agent spent paused is not held against it.
     */
    if (keeper->was_saved || keeper->give_up_at_ms != 0)
        transport_restart(keeper, AGENT_TIMEOUT_MS);
    keeper->was_saved = false;
    return 0;
}

static int save(struct keeper *keeper, struct error *error)
{
    if (set_paused(keeper, true, error) < 0)
        return -1;
    keeper->was_saved = true;
    return drive(keeper, keeper->runtime->save, SAVE_TIMEOUT_MS, error);
}

int control_perform(struct keeper *keeper, enum message_type request, struct error *error)
{
    switch (request) {
    case MESSAGE_PAUSE:
        return set_paused(keeper, true, error);
    case MESSAGE_RESUME:
        return set_paused(keeper, false, error);
    case MESSAGE_SAVE:
        return save(keeper, error);
    case MESSAGE_RESET_CHANNEL:
        transport_restart(keeper, AGENT_TIMEOUT_MS);
        return 0;
    default:
        return FAIL(error, ERROR_INVALID, "this VM's keeper knows no request %d", request);
    }
}
