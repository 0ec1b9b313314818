/*
 * Who may reach one port of a sandbox without a session. An exposure overrides what holds for the
 * sandbox's ports in general. Forks inherit none.
 */
#pragma once

#include "core/port.h"
#include "store/exposures.h"

/* For each sandbox. */
#define EXPOSURES_OPEN_MAX 128
#define EXPOSURES_CLOSED_MAX 1024

/*
 * Stores `record`, fills in its times, and ends the connections that it no longer admits.
 * `idempotency` may be NULL. Past a limit it fails with ERROR_CONFLICT.
 */
int exposure_set(struct sandbox *sandbox, struct exposure_record *record,
                 const struct idempotency *idempotency, struct error *error);

/*
 * Decides on a client that has the sandbox's traffic token (PORT_BY_TOKEN) or has not
 * (PORT_BY_ANYONE). `is_public` holds for ports with no exposure. Fails with ERROR_FORBIDDEN, or as
 * port_fail_as_not_open does.
 */
int exposure_admit(const struct sandbox *sandbox, const struct port_request *request,
                   bool is_public, struct error *error);
