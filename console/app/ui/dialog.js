// Dialogs and their fields. The browser's own <dialog> holds the focus, and gives it back.
/** @import { Child, Properties } from "./dom.js" */
import { h, update } from "./dom.js";
import { button, errorNotice, iconButton, muted } from "./parts.js";
import { refreshAll } from "./refresh.js";
import { toast } from "./toast.js";

/** @param {string} title @param {Child} content @param {string} [kind] */
export function showDialog(title, content, kind = "") {
  const dialog = h("dialog", { class: kind, "aria-label": title });
  dialog.onclose = () => dialog.remove();
  dialog.append(h("header", {}, h("h2", {}, title)), h("div", { class: "stack" }, content));
  dialog.append(iconButton("close", "Close", () => dialog.close()));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Child} [lead]
 * @property {Child} [fields]
 * @property {string} submit the button's label
 * @property {boolean} [isDestructive]
 * @property {string} [kind]
 * @property {(values: Record<string, string>) => Promise<string | void>} run gives what to report
 */

/** A form stays open, with all that was typed, until `run` has succeeded. @param {Form} form */
export function showForm({ title, lead, fields, submit, isDestructive, kind, run }) {
  const problem = h("div");
  const confirm = h("button", { class: `button ${isDestructive ? "danger" : "primary"}` }, submit);
  const cancel = button("Cancel", () => dialog.close(), { autofocus: isDestructive && !fields });
  const form = h(
    "form",
    { class: "stack", autocomplete: "off", onsubmit },
    lead && h("p", {}, lead),
    fields,
    problem,
    h("footer", {}, cancel, confirm),
  );
  const dialog = showDialog(title, form, kind);

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    update(problem);
    try {
      const report = await run(
        Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])),
      );
      dialog.close();
      if (report) toast(report);
    } catch (error) {
      if (dialog.open) update(problem, errorNotice(error));
      else toast(`${title} failed: ${/** @type {Error} */ (error).message}`, "bad");
    }
    confirm.ariaBusy = null;
    refreshAll();
  }
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  const id = (control.id = `field-${control.getAttribute("name")}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    control,
    hint && h("small", { id: `${id}-hint` }, hint),
  );
}

/** @param {string} name @param {Properties} [properties] */
export const input = (name, properties) =>
  h("input", { name, spellcheck: "false", autocapitalize: "off", ...properties });

/** @param {string} name @param {string} value @param {Properties} [properties] */
export const textArea = (name, value, properties) =>
  Object.assign(h("textarea", { name, spellcheck: "false", rows: 12, ...properties }), { value });

/** @param {string} name @param {[value: string, label: string][]} choices @param {string} [chosen] */
export const select = (name, choices, chosen) =>
  h(
    "select",
    { name },
    choices.map(([value, label]) => Object.assign(h("option", { selected: value === chosen }, label), { value })),
  );

/** @param {Properties} properties of a checkbox or a radio button @param {Child} label @param {Child} [hint] */
export const choice = (properties, label, hint) =>
  h(
    "label",
    { class: "choice" },
    h("input", { type: "checkbox", ...properties }),
    h("span", {}, label, hint && muted(hint)),
  );

/** @param {...Child} fields */
export const side = (...fields) => h("div", { class: "side-by-side" }, ...fields);
