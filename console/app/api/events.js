// Server-sent events. The browser's EventSource cannot send a key.

/**
 * Yields each event of a reply. The API writes an event's JSON on one line.
 * @param {Response} response
 * @returns {AsyncGenerator<{name: string, id: string, data: any}>}
 */
export async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = (await reader?.read())?.value);) {
    const blocks = (unfinished + chunk).split("\n\n");
    unfinished = blocks.pop() ?? "";
    for (const block of blocks) {
      const { event, id, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
      if (data) yield { name: event, id, data: JSON.parse(data) };
    }
  }
}
