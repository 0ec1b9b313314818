// Light, dark, or as the system has it. The choice is kept in this browser.
import { icon } from "./icons.js";
import { segments, unseen } from "./parts.js";

const THEME_ITEM = "airlock.theme";

const chosen = () => localStorage.getItem(THEME_ITEM) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

export const themeSwitch = () =>
  segments(
    "Theme",
    [
      ["system", [icon("screen"), unseen("System")]],
      ["light", [icon("sun"), unseen("Light")]],
      ["dark", [icon("moon"), unseen("Dark")]],
    ],
    (theme) => {
      localStorage.setItem(THEME_ITEM, theme);
      applyTheme();
    },
    chosen(),
  );
