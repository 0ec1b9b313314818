/* Reads multipart/form-data (RFC 7578) as it arrives, in bounded memory. No I/O; trusts nothing. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#define MULTIPART_BOUNDARY_MAX 70
#define MULTIPART_HEAD_MAX KIB(16) /* of one part; less than this is ever left untaken */

struct multipart {
    /* Of the part that has begun. NULL if it has none. They need not be UTF-8. */
    char *name;
    char *filename;

    /* The parser's own. */
    enum multipart_state {
        MULTIPART_BEFORE_TEXT,
        MULTIPART_IN_TEXT, /* the preamble, or a part's content */
        MULTIPART_AFTER_BOUNDARY,
        MULTIPART_IN_HEAD,
        MULTIPART_IN_EPILOGUE,
    } state;
    bool is_in_part;
    size_t head_size;
    char delimiter[sizeof("\r\n--") + MULTIPART_BOUNDARY_MAX];
};

enum multipart_event {
    MULTIPART_FAILED = -1, /* final */
    MULTIPART_NEEDS_INPUT, /* offer what was not taken again, with more behind it */
    MULTIPART_PART_BEGINS,
    MULTIPART_CONTENT,
    MULTIPART_PART_ENDS, /* its content was whole */
};

/* Takes the boundary from the value of a Content-Type field. */
int multipart_init(struct multipart *parser, const char *content_type, struct error *error);
/* Harmless for a zeroed one. */
void multipart_release(struct multipart *parser);

/* Takes from the front of `input`. With MULTIPART_CONTENT, `content` is a piece of that. */
enum multipart_event multipart_next(struct multipart *parser, struct span *input,
                                    struct span *content, struct error *error);
/* Whether the body may end here. */
bool multipart_is_complete(const struct multipart *parser);
