// What the console and the terminal's frame tell each other, over a MessageChannel.

export type ToFrame =
  | { type: "output"; bytes: Uint8Array; isRepeat: boolean }
  | { type: "focus" | "reset" }
  | { type: "read_aloud"; isOn: boolean };

export type FromFrame =
  | { type: "input"; bytes: string }
  | { type: "size"; cols: number; rows: number }
  | { type: "drawn"; length: number }
  | { type: "ready" | "leave" | "missing" };
