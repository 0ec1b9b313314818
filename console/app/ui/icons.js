import { svg } from "./dom.js";

/** Strokes on a grid of 16 by 16. */
const PATHS = {
  box: "M8 1.8 13.5 4.8v6.4L8 14.2l-5.5-3V4.8zM2.7 5 8 8l5.3-3M8 8v6",
  globe: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3.2 3.2-3.2 8.8 0 12M8 2c3.2 3.2 3.2 8.8 0 12",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  layers: "M8 2 2 5.2l6 3.2 6-3.2zM2 8.2l6 3.2 6-3.2M2 11l6 3.2 6-3.2",
  bolt: "M9 1.8 3.2 9h4.3L7 14.2 12.8 7H8.5z",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2M8 9.7v1.2",
  key: "M5.2 8a2.9 2.9 0 1 0 0 5.8 2.9 2.9 0 0 0 0-5.8zM7.3 8.8l6-6M11.3 4.8l2 2M9.5 6.6 11 8.1",
  terminal: "M2 3h12v10H2zM4.8 6.2 6.8 8l-2 1.8M8.5 10h2.7",
  folder: "M2 3.5h4.2l1.5 1.7H14v7.6H2z",
  file: "M3.8 2h5.4l3 3v9H3.8zM9 2.2v3h3",
  link: "M3.5 13V9.5a3 3 0 0 1 3-3h6M10 3.7l2.8 2.8L10 9.3",
  pulse: "M1.8 8.2h2.7l2-4.7 3 9 2-4.3h2.7",
  fork: "M8 14V9.5L4 6V2.5M8 9.5 12 6V2.5M2.3 4 4 2.3 5.7 4M10.3 4 12 2.3 13.7 4",
  play: "M4.8 3v10l8-5z",
  pause: "M5.5 3.2v9.6M10.5 3.2v9.6",
  stop: "M3.8 3.8h8.4v8.4H3.8z",
  moon: "M13.3 9.6A5.7 5.7 0 0 1 6.4 2.7a5.7 5.7 0 1 0 6.9 6.9z",
  sun: "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4zM8 1.5v1.3M8 13.2v1.3M1.5 8h1.3M13.2 8h1.3M3.4 3.4l.9.9M11.7 11.7l.9.9M3.4 12.6l.9-.9M11.7 4.3l.9-.9",
  screen: "M2 3h12v8H2zM5.5 13.7h5M8 11v2.5",
  undo: "M5.5 3 2.7 5.8l2.8 2.8M3 5.8h6.7a3.6 3.6 0 0 1 0 7.2H6",
  refresh: "M13 8a5 5 0 1 1-1.7-3.8M12 1.8v2.9H9.1",
  trash: "M2.8 4.3h10.4M6.2 4V2.5h3.6V4M4.2 4.5l.6 9h6.4l.6-9",
  pencil: "M2.7 13.3l.6-3 7.6-7.6 2.4 2.4-7.6 7.6z",
  tag: "M2.5 2.5h5l6 6-5 5-6-6zM5.4 5.4h.1",
  upload: "M8 10.3V2.7M5 5.5l3-3 3 3M2.7 10.5v3h10.6v-3",
  download: "M8 2.5v7.6M5 7.3l3 3 3-3M2.7 10.5v3h10.6v-3",
  copy: "M5.7 5.7h7.8v7.8H5.7zM10.3 3.5v-1H2.5v7.8h1",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.3 3.2L13 4.7",
  more: "M3 7.5v1h.5v-1zM7.75 7.5v1h.5v-1zM12.5 7.5v1h.5v-1z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.4 10.4l3.2 3.2",
  alert: "M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.3v.1",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M10.8 5.2 13.6 8l-2.8 2.8",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
