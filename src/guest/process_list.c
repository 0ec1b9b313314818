#include "guest/process_list.h"

#include "base/memory.h"
#include "guest/process.h"

struct process_list {
    struct exchange exchange;
    bool wants_all;
    struct process *process;      /* the one being described, or NULL */
    struct process_waiter waiter; /* keeps it and its description */
    bool has_sent_head;
    struct span unsent; /* of its strings */
};

static void turn_to(struct process_list *list, struct process *process)
{
    list_remove(&list->waiter.node);
    list->process = process;
    list->has_sent_head = false;
    if (process)
        list_append(&process->waiters, &list->waiter.node);
}

/* By number, since the one described last may have ended meanwhile. */
static struct process *running_after(uint64_t tree)
{
    LIST_EACH (process, processes_running(), struct process, node) {
        if (process->tree > tree && !process->failure)
            return process;
    }
    return NULL;
}

static void send_head(struct process_list *list)
{
    static const struct description forgotten;
    const struct process *process = list->process;
    const struct description *known = process->description ? process->description : &forgotten;
    struct message head = {
        MESSAGE_PROCESS,
        .process = {process->id, process->pid, process->status, process->code, process->signal,
                    process->ended_ms, known->user, known->cwd, known->tag, known->argument_count,
                    (uint32_t)known->strings_size},
    };

    stream_send(list->exchange.stream, &head);
    list->unsent = span_of(known->strings, known->strings_size);
    list->has_sent_head = true;
}

static void send_strings(struct process_list *list)
{
    struct message part = {.type = MESSAGE_DATA};

    CHECK(span_take(&list->unsent, LESSER(list->unsent.length, MESSAGE_DATA_MAX), &part.data));
    stream_send(list->exchange.stream, &part);
}

static enum progress advance(struct exchange *exchange, UNUSED struct error *error)
{
    struct process_list *list = CONTAINER_OF(exchange, struct process_list, exchange);

    while (stream_can_send(exchange->stream)) {
        if (!list->process)
            return reply_ok(exchange->stream);
        if (!list->has_sent_head)
            send_head(list);
        else if (list->unsent.length > 0)
            send_strings(list);
        else if (list->wants_all)
            turn_to(list, running_after(list->process->tree));
        else
            return PROGRESS_DONE;
    }
    return PROGRESS_WAITING;
}

static void release(struct exchange *exchange)
{
    struct process_list *list = CONTAINER_OF(exchange, struct process_list, exchange);

    turn_to(list, NULL);
    free(list);
}

static enum progress begin(struct stream *stream, struct process *first, bool wants_all)
{
    struct process_list *list = NEW(struct process_list);

    list->exchange = (struct exchange){advance, release, stream};
    list->wants_all = wants_all;
    list->waiter.stream = stream;
    list_init(&list->waiter.node);
    turn_to(list, first);
    return exchange_begin(&list->exchange);
}

enum progress handle_get_process(struct stream *stream, const struct message *request,
                                 struct error *error)
{
    struct process *process = process_select(&request->target, true, error);

    return process ? begin(stream, process, false) : PROGRESS_FAILED;
}

enum progress handle_processes(struct stream *stream, UNUSED const struct message *request,
                               UNUSED struct error *error)
{
    return begin(stream, running_after(0), true);
}
