#include "store/schema.h"

#include "base/macro.h"

/* Times are milliseconds since the Unix epoch. An `ordinal` orders a collection for paging. */
// clang-format off
const char *const schema_migrations[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY,"
    "  tenant TEXT NOT NULL,"
    "  ordinal BIGINT NOT NULL,"
    "  name TEXT,"
    "  state TEXT NOT NULL,"
    "  failure TEXT,"
    "  template TEXT NOT NULL,"
    "  template_digest TEXT NOT NULL,"
    "  base TEXT NOT NULL,"
    "  runtime TEXT NOT NULL,"
    "  isolation TEXT NOT NULL,"
    "  default_user TEXT NOT NULL,"
    "  env TEXT NOT NULL,"
    "  metadata TEXT NOT NULL,"
    "  requested_vcpu BIGINT NOT NULL,"
    "  requested_memory_mib BIGINT NOT NULL,"
    "  requested_disk_mib BIGINT NOT NULL,"
    "  vcpu BIGINT NOT NULL,"
    "  memory_mib BIGINT NOT NULL,"
    "  disk_mib BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL,"
    "  updated_at BIGINT NOT NULL);"
    "CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant, ordinal);"

    "CREATE TABLE operations ("
    "  id TEXT PRIMARY KEY,"
    "  tenant TEXT NOT NULL,"
    "  sandbox_id TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  state TEXT NOT NULL,"
    "  sandbox_state TEXT NOT NULL,"
    "  error_code BIGINT NOT NULL,"
    "  error_message TEXT NOT NULL,"
    "  error_reason TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL,"
    "  started_at BIGINT NOT NULL,"
    "  completed_at BIGINT NOT NULL);"
    "CREATE INDEX operations_by_completion ON operations (completed_at);"

    "CREATE TABLE idempotency_keys ("
    "  tenant TEXT NOT NULL,"
    "  route TEXT NOT NULL,"
    "  key TEXT NOT NULL,"
    "  fingerprint TEXT NOT NULL,"
    "  result TEXT NOT NULL,"
    "  expires_at BIGINT NOT NULL,"
    "  PRIMARY KEY (tenant, route, key));"
    "CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);"

    "CREATE TABLE tenants ("
    "  name TEXT PRIMARY KEY,"
    "  max_sandboxes BIGINT NOT NULL,"
    "  max_vcpu BIGINT NOT NULL,"
    "  max_memory_mib BIGINT NOT NULL,"
    "  max_disk_mib BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL);"

    "CREATE TABLE api_keys ("
    "  id TEXT PRIMARY KEY,"
    "  tenant TEXT NOT NULL REFERENCES tenants (name),"
    "  name TEXT NOT NULL,"
    "  hash TEXT NOT NULL UNIQUE,"
    "  hint TEXT NOT NULL,"
    "  is_admin BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL);"

    /* Sessions. */
    ,
};
// clang-format on

const int schema_version = ARRAY_SIZE(schema_migrations);
