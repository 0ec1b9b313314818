// Signs in, and then shows the frame with its pages.
import { get, hasStatus, session, storedKey } from "./api/client.js";
import { h } from "./ui/dom.js";
import { sentence } from "./ui/format.js";
import { button, empty } from "./ui/parts.js";
import { successiveSignals } from "./ui/refresh.js";
import { applyTheme } from "./ui/theme.js";
import { frame } from "./views/frame.js";
import { signInPage } from "./views/sign_in.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const nextSignal = successiveSignals(new AbortController().signal);

/** @param {string} [reason] */
function signOut(reason) {
  nextSignal();
  sessionStorage.clear();
  for (const leftover of document.querySelectorAll("dialog, .menu, .toast")) leftover.remove();
  root.replaceChildren(signInPage(start, reason));
  root.querySelector("input")?.focus();
}

async function start() {
  if (!storedKey()) return signOut();
  try {
    const caller = await get("/v1/whoami");
    root.replaceChildren(frame(nextSignal(), caller, () => signOut()));
  } catch (error) {
    if (hasStatus(error, 401)) return;
    const retry = button("Try again", start, { icon: "refresh" });
    root.replaceChildren(
      h("main", { class: "centred" }, empty("alert", "Airlock does not answer", sentence(error), retry)),
    );
  }
}

session.addEventListener("refused", () => {
  if (storedKey()) signOut("Your key is no longer accepted. Sign in with another.");
});
applyTheme();
start();
