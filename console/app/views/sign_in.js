import { get, storeKey } from "../api/client.js";
import { field, input } from "../ui/dialog.js";
import { h, update } from "../ui/dom.js";
import { errorNotice, notice } from "../ui/parts.js";
import { setTitle } from "../ui/place.js";

/** @param {() => void} onSignedIn @param {string} [reason] why the last sign-in ended */
export function signInPage(onSignedIn, reason) {
  const key = input("key", {
    type: "password",
    required: true,
    placeholder: "e2b_…",
    autocomplete: "current-password",
  });
  const problem = h("div", {}, reason && notice("warn", reason));

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    const typed = key.value.trim();
    event.preventDefault();
    try {
      if (!/^\w+$/.test(typed)) throw new Error("a key is e2b_ and hex digits, with nothing around them");
      await get("/v1/whoami", { headers: { "X-API-Key": typed } });
      storeKey(typed);
      onSignedIn();
    } catch (error) {
      update(problem, errorNotice(error));
      key.select();
    }
  }

  setTitle("Sign in");
  return h(
    "main",
    { class: "centred" },
    h(
      "form",
      { class: "card stack sign-in", onsubmit },
      h("img", { src: "/console/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", {}, "Sign in to Airlock"),
      !isSecureContext && notice("warn", "This page came over plain HTTP, so others on the network can read your key."),
      field("API key", key, "It is kept in this tab until you close it or sign out."),
      problem,
      h("button", { class: "button primary" }, "Sign in"),
    ),
    h(
      "p",
      { class: "muted" },
      "A new server writes its first key to ",
      h("code", {}, "admin.key"),
      " in its data directory.",
    ),
  );
}
