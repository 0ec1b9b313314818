/*
 * One request from an MCP host, which lives as long as its call.
 *
 * A model reaches only the sandboxes that carry its label, which follows from the key and the
 * profile. So it never gets at one that was given more, whoever has made that.
 */
#pragma once

#include "api/common/call.h"
#include "api/mcp/profile.h"
#include "api/mcp/rpc.h"

#define LABEL_KEY "airlock.mcp"
#define SESSION_FIELD "Mcp-Session-Id"

struct task {
    struct call *call;
    json_t *document;
    struct rpc_message request;
    struct profile profile;
    char label[TOKEN_SIZE];
    json_t *arguments;

    /* What a tool waits for. Its release, which comes once, abandons that and frees it. */
    void *work;
    void (*release_work)(void *work);

    struct list node;
    struct alarm deadline;
};

/* It frees itself when the call closes. */
struct task *task_open(struct call *call);
int task_take_profile(struct task *task, json_t *document, struct error *error);
/* Ends the task of that request, if it came with this one's key and session. */
void task_cancel_other(const struct task *task, const json_t *id);

/* A checked argument. A text that is absent or empty reads as `usual`. */
const char *task_text(const struct task *task, const char *name, const char *usual);
int64_t task_integer(const struct task *task, const char *name);

bool task_owns(const struct task *task, const struct sandbox *sandbox);
/* The one that `sandbox_id` names. */
struct sandbox *task_sandbox(const struct task *task, struct error *error);

/* Fails the task after that long, since a guest need not keep to any limit. */
void task_set_deadline(struct task *task, int64_t seconds);

/* These end the task, and take over their JSON. */

/* `content` is an array of blocks. */
void task_reply(struct task *task, json_t *content, bool has_failed);
void task_reply_text(struct task *task, const char *format, ...) PRINTF(2);
void task_reply_object(struct task *task, json_t *object);
/* A result that the model reads, and can act on. */
void task_fail(struct task *task, const struct error *error);
