#include "api/common/shape_fields.h"

#include "api/common/fields.h"

/* Literals, since an error keeps the name of its field. */
#define FIELDS(name) ((const char *const[]){name ".vcpu", name ".memory_mib", name ".disk_mib"})

static int read_fields(json_t *body, const char *const *fields, struct shape *shape,
                       struct error *error)
{
    const struct shape min = SHAPE_MIN;
    const struct shape max = SHAPE_MAX;
    int64_t vcpu = 0;
    int64_t memory_mib = 0;
    int64_t disk_mib = 0;

    if (field_integer(body, fields[0], min.vcpu, max.vcpu, &vcpu, error) < 0 ||
        field_integer(body, fields[1], min.memory_mib, max.memory_mib, &memory_mib, error) < 0 ||
        field_integer(body, fields[2], min.disk_mib, max.disk_mib, &disk_mib, error) < 0)
        return -1;
    *shape = (struct shape){(uint32_t)vcpu, (uint32_t)memory_mib, (uint32_t)disk_mib};
    return 0;
}

int shape_read(json_t *body, struct shape *shape, struct error *error)
{
    return read_fields(body, FIELDS("resources"), shape, error);
}

int shape_read_for_builder(json_t *body, struct shape *shape, struct error *error)
{
    return read_fields(body, FIELDS("builder_resources"), shape, error);
}
