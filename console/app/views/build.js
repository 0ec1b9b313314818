// Starting a build, and following its log.
/** @import { Build, BuildLine } from "../api/types.d.ts" */
import { get, post, send, serverNow, url } from "../api/client.js";
import { eventsOf } from "../api/events.js";
import { field, input, showForm, side, textArea } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { follow, throttled } from "../ui/follow.js";
import { clock, counted, duration, shortDigest, when, words } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, button, clipped, itemHead, notice, stateBadge, table } from "../ui/parts.js";
import { go, setTitle } from "../ui/place.js";
import { refreshAll } from "../ui/refresh.js";
import { attempt } from "../ui/toast.js";
import { showCreateForm } from "./create.js";

const LINES_MAX = 5000;
/** A reader who is this near the end is taken along as the log grows. */
const FOLLOWING_PX = 40;

/** @param {Build} build */
const buildBadge = ({ state }) => (state === "running" ? badge("Running", "busy") : stateBadge(state));

/** @param {Build} build */
const timeTaken = ({ created_at, finished_at }) =>
  duration((finished_at ? Date.parse(finished_at) : serverNow()) - Date.parse(created_at));

/** @param {Build} build */
const steps = ({ steps_run, steps_cached }) => `${counted(steps_run, "step")} run, ${steps_cached} cached`;

/** @param {Build[]} builds */
export const buildTable = (builds) =>
  table("Builds", builds, ({ id }) => id, [
    [
      "Template",
      (build) =>
        h(
          "a",
          { class: "subject", href: url`#/builds/${build.id}` },
          clipped(build.name),
          h("small", {}, clipped(build.failure?.message ?? steps(build))),
        ),
      "wide",
    ],
    ["State", buildBadge],
    ["Took", timeTaken, "number minor"],
    ["Started", ({ created_at }) => when(created_at), "minor"],
  ]);

/** @param {string} [name] */
export const showBuildForm = (name) =>
  showForm({
    title: "New build",
    kind: "large",
    fields: [
      side(
        field("Template name", input("name", { required: true, value: name })),
        field("Tags", input("tags", { placeholder: "latest" })),
      ),
      field(
        "Dockerfile",
        textArea("dockerfile", "FROM base\nRUN ", { required: true }),
        "FROM takes a template or a registry's image. To COPY files of your own, build from the command line.",
      ),
      side(
        field(
          "Start command",
          input("start", { placeholder: "Optional" }),
          "It is already running in every new sandbox.",
        ),
        field(
          "Ready port",
          input("port", { type: "number", min: 1, max: 65535, placeholder: "Optional" }),
          "The build waits until this listens.",
        ),
      ),
    ],
    submit: "Build",
    async run(values) {
      /** @type {Build} */
      const build = await post("/v1/builds", {
        name: values.name,
        tags: values.tags ? words(values.tags) : null,
        dockerfile: values.dockerfile,
        start: values.start || null,
        ready_port: Number(values.port) || null,
      });
      go(url`#/builds/${build.id}`);
    },
  });

/** @param {AbortSignal} signal @param {string} id */
function buildLog(signal, id) {
  const element = h("div", { class: "log build", role: "log", tabindex: 0, "aria-label": "Build log" });
  const ending = new AbortController();
  /** @type {BuildLine[]} */
  const unshown = [];
  let lastId = "0";

  const drawSoon = throttled(() => {
    const isFollowing = element.scrollHeight - element.scrollTop - element.clientHeight < FOLLOWING_PX;
    for (const { time, source, text } of unshown.splice(0).slice(-LINES_MAX))
      element.append(h("div", { class: source }, h("time", { datetime: time }, clock(time)), h("span", {}, text)));
    for (let excess = element.childElementCount - LINES_MAX; excess > 0; excess--) element.firstChild?.remove();
    if (isFollowing) element.scrollTop = element.scrollHeight;
  });

  /** @param {AbortSignal} own */
  async function read(own) {
    const stream = await send("GET", url`/v1/builds/${id}/logs`, { signal: own, headers: { "Last-Event-ID": lastId } });
    for await (const event of eventsOf(stream)) {
      lastId = event.id;
      if (event.name === "end") return void (ending.abort(), refreshAll());
      unshown.push(event.data);
      drawSoon();
    }
  }

  // The page's head says so if the build or the server is gone.
  follow(AbortSignal.any([signal, ending.signal]), read, () => {});
  return element;
}

/** @type {import("./frame.js").Page} */
export function buildPage({ signal, id }) {
  /** @param {Build} build */
  function head(build) {
    const { name, digest, failure } = build;
    const source = digest && { reference: `${name}@${digest}`, label: `${name}@${shortDigest(digest)}` };
    setTitle(`Build of ${name}`);
    return [
      itemHead(
        "#/templates",
        "Templates",
        [h("h1", {}, clipped(`Build of ${name}`)), buildBadge(build)],
        !build.finished_at &&
          button("Cancel the build", () => attempt("", () => post(url`/v1/builds/${id}:cancel`)), { icon: "stop" }),
        source && button("New sandbox", () => showCreateForm(source), { icon: "plus", kind: "primary" }),
      ),
      h("p", { class: "muted" }, "Started ", when(build.created_at), ` · ${timeTaken(build)} · ${steps(build)}`),
      failure && build.state === "failed" && notice("bad", failure.message),
    ];
  }
  return [live(signal, () => get(url`/v1/builds/${id}`), head).element, buildLog(signal, id)];
}
