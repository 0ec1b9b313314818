#include "gateway/scrub.h"

#include <ctype.h>
#include <strings.h>

#include "base/crypto.h"
#include "base/list.h"
#include "base/memory.h"
#include "gateway/scrub_needle.h"

/* Shorter text, taken out of a value or encoded twice, would too often occur by chance. */
#define DERIVED_MIN 8

struct value {
    struct list node;
    uint64_t serial;
    char *name;
    struct needle *needles; /* the first is the value itself */
    size_t needle_count;
};

struct scrubber {
    struct list values; /* oldest first */
    uint64_t last_serial;
    /* A bit for each pair of bytes, set if a needle can begin with it. Most text has few. */
    uint64_t pairs[(UINT16_MAX + 1) / 64];
};

struct scrubber *scrubber_new(void)
{
    struct scrubber *scrubber = NEW(struct scrubber);

    list_init(&scrubber->values);
    return scrubber;
}

static void value_free(struct value *value)
{
    list_remove(&value->node);
    for (size_t i = 0; i < value->needle_count; i++)
        needle_release(&value->needles[i]);
    free(value->needles);
    free(value->name);
    free(value);
}

void scrubber_free(struct scrubber *scrubber)
{
    if (!scrubber)
        return;
    LIST_EACH (value, &scrubber->values, struct value, node)
        value_free(value);
    free_wiped(scrubber);
}

bool scrub_accepts(struct span value)
{
    for (size_t i = 0; i < value.length; i++) {
        if (!isprint(value.data[i]))
            return false;
    }
    return value.length >= SCRUB_VALUE_MIN;
}

static void add_needle(struct value *value, struct needle needle)
{
    value->needles = xrealloc(value->needles, (value->needle_count + 1) * sizeof(needle));
    value->needles[value->needle_count++] = needle;
}

/* Base64 goes two deep, for an upstream that encodes the Basic credentials that we built. */
static void add_text(struct value *value, struct span text)
{
    unsigned depth_max = text.length >= DERIVED_MIN ? 2 : 1;

    add_needle(value, needle_plain(text));
    for (size_t i = value->needle_count - 1; value->needles[i].base64_depth < depth_max; i++) {
        for (size_t offset = 0; offset < 3; offset++)
            add_needle(value, needle_in_base64(&value->needles[i], offset));
    }
}

static void add_derived(struct value *value, struct span text)
{
    if (text.length >= DERIVED_MIN && scrub_accepts(text))
        add_text(value, text);
}

static void add_halves(struct value *value, struct span credentials)
{
    struct span user;

    if (!span_take_until(&credentials, ':', &user))
        return;
    add_derived(value, credentials);
    /* Some services take the key as the user, with a password such as "" or "x". */
    if (credentials.length < DERIVED_MIN)
        add_derived(value, user);
}

/* An upstream takes "Bearer TOKEN", "Basic BASE64" and "USER:PASSWORD" apart before it echoes. */
static void add_parts(struct value *value, struct span text)
{
    AUTO_WIPED_BUFFER struct buffer decoded = {0};
    struct span scheme = {0};

    if (span_take_until(&text, ' ', &scheme))
        add_derived(value, text);
    if (span_equal_in_any_case(scheme, "Basic") && base64_decode(&decoded, text)) {
        text = buffer_span(&decoded);
        add_derived(value, text);
    }
    add_halves(value, text);
}

static void note_pairs(struct scrubber *scrubber, const struct needle *needle)
{
    for (unsigned first = 0; first <= UINT8_MAX; first++) {
        for (unsigned second = 0; second <= UINT8_MAX && needle_may_start(needle, first);
             second++) {
            unsigned pair = first | second << 8;

            if (needle_may_continue(needle, first, second))
                scrubber->pairs[pair / 64] |= UINT64_C(1) << pair % 64;
        }
    }
}

static struct value *find_value(struct scrubber *scrubber, struct span text)
{
    LIST_EACH (value, &scrubber->values, struct value, node) {
        if (span_equal(span_of_text(value->needles[0].text), text))
            return value;
    }
    return NULL;
}

uint64_t scrubber_add(struct scrubber *scrubber, const char *name, struct span text)
{
    struct value *value = find_value(scrubber, text);

    CHECK(scrub_accepts(text));
    if (value) {
        list_remove(&value->node);
    } else {
        value = NEW(struct value);
        value->serial = ++scrubber->last_serial;
        value->name = xstrdup(name);
        add_text(value, text);
        add_parts(value, text);
        for (size_t i = 0; i < value->needle_count; i++)
            note_pairs(scrubber, &value->needles[i]);
    }
    list_append(&scrubber->values, &value->node);

    uint64_t serial = value->serial;
    if (list_count(&scrubber->values) > SCRUB_VALUES_MAX)
        value_free(LIST_FIRST(&scrubber->values, struct value, node));
    return serial;
}

bool scrubber_has(const struct scrubber *scrubber, uint64_t serial)
{
    LIST_EACH (value, &scrubber->values, struct value, node) {
        if (value->serial == serial)
            return true;
    }
    return false;
}

/* Scanning. */

enum pace {
    PACE_PATIENT,
    PACE_HURRIED,
    PACE_FINAL,
};

/* What begins at one place. */
struct finding {
    size_t length; /* of the longest secret */
    const char *name;
    bool is_in_doubt;
    bool must_wait;
};

static struct finding examine(const struct scrubber *scrubber, struct span text, enum pace pace)
{
    const struct haystack haystack = haystack_of(text, pace == PACE_FINAL);
    struct finding finding = {0};

    LIST_EACH (value, &scrubber->values, struct value, node) {
        for (size_t i = 0; i < value->needle_count; i++) {
            const struct needle *needle = &value->needles[i];
            struct needle_match match = needle_match(needle, &haystack);
            /* Base64 of base64 can begin with too many letters to wait at each of them. */
            bool is_patient = pace == PACE_PATIENT && needle->base64_depth < 2;

            finding.is_in_doubt |= match.doubt != MATCH_DECIDED;
            finding.must_wait |= match.doubt == MATCH_ENDS_AFTER_ANCHOR ||
                                 (match.doubt == MATCH_ENDS_IN_ANCHOR && is_patient);
            if (match.length > finding.length) {
                finding.length = match.length;
                finding.name = value->name;
            }
        }
    }
    return finding;
}

/* The last byte begins no pair, and is always a candidate. */
static size_t next_candidate(const struct scrubber *scrubber, struct span text, size_t at)
{
    for (; at + 1 < text.length; at++) {
        unsigned pair = text.data[at] | (unsigned)text.data[at + 1] << 8;

        if (scrubber->pairs[pair / 64] >> pair % 64 & 1)
            break;
    }
    return at;
}

/*
 * Masks `text`, whose first `scrub->masked` bytes are known to need it, and holds its doubtful end.
 * Returns how much of it is ready. Secrets may overlap, so a byte is masked only once it is passed.
 */
static size_t scan(struct scrub *scrub, uint8_t *bytes, size_t length, enum pace pace,
                   const char **name)
{
    struct span text = span_of(bytes, length);
    size_t mask_start = 0;
    size_t mask_end = scrub->masked;
    size_t at = 0;

    scrub->masked = 0;
    for (; (at = next_candidate(scrub->scrubber, text, at)) < length; at++) {
        struct span rest = span_of(bytes + at, length - at);
        struct finding finding = examine(scrub->scrubber, rest, pace);

        if (finding.is_in_doubt && scrub->held.length == 0) {
            buffer_append_span(&scrub->held, rest);
            scrub->masked = mask_end > at ? mask_end - at : 0;
        }
        if (finding.must_wait)
            break;
        if (finding.length == 0)
            continue;
        if (at > mask_end) {
            memset(bytes + mask_start, SCRUB_MASK, mask_end - mask_start);
            mask_start = at;
        }
        mask_end = GREATER(mask_end, at + finding.length);
        *name = finding.name;
    }
    memset(bytes + mask_start, SCRUB_MASK, mask_end - mask_start);
    return at;
}

const char *scrub_in_place(const struct scrubber *scrubber, void *text, size_t length)
{
    const char *name = NULL;

    if (length > 0)
        scan(&(struct scrub){.scrubber = scrubber}, text, length, PACE_FINAL, &name);
    return name;
}

static const char *advance(struct scrub *scrub, struct span input, enum pace pace,
                           struct buffer *output)
{
    size_t length = scrub->held.length + input.length;
    size_t released = scrub->released;
    const char *name = NULL;

    if (length == 0)
        return NULL;

    uint8_t *bytes = buffer_reserve(output, length);
    memcpy(mempcpy(bytes, buffer_span(&scrub->held).data, scrub->held.length),
           input.length > 0 ? input.data : (const uint8_t *)"", input.length);
    buffer_wipe(&scrub->held);

    size_t ready = scan(scrub, bytes, length, pace, &name);
    ready = GREATER(ready, released);
    scrub->released = scrub->held.length - (length - ready);
    if (released > 0)
        memmove(bytes, bytes + released, ready - released);
    explicit_bzero(bytes + ready - released, length - ready + released);
    buffer_commit(output, ready - released);
    return name;
}

const char *scrub_write(struct scrub *scrub, struct span input, struct buffer *output)
{
    return advance(scrub, input, PACE_PATIENT, output);
}

void scrub_hurry(struct scrub *scrub, struct buffer *output)
{
    advance(scrub, (struct span){0}, PACE_HURRIED, output);
}

const char *scrub_finish(struct scrub *scrub, struct buffer *output)
{
    return advance(scrub, (struct span){0}, PACE_FINAL, output);
}

void scrub_release(struct scrub *scrub)
{
    buffer_wipe(&scrub->held);
    *scrub = (struct scrub){.scrubber = scrub->scrubber};
}
