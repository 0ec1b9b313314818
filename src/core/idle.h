/* What happens to a sandbox by itself: idle rules, and waking on access. */
#pragma once

#include "core/core.h"

struct sandbox;

/* Why a client reaches into a sandbox. */
enum activity {
    ACTIVITY_NONE, /* it only observes: that keeps nothing awake, and wakes nothing */
    ACTIVITY_ACCESS,
    ACTIVITY_COMMAND, /* which is access too */
};
