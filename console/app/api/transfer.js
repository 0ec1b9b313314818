// Moving a guest's files to and from this computer.
import { errorOf, send, storedKey } from "./client.js";

/** A download is held by the browser until it is whole, and a guest can make one endless. */
export const DOWNLOAD_MAX = 2 ** 30;

/** @typedef {{signal: AbortSignal, onProgress: (bytes: number) => void}} Watch */

/**
 * Only XMLHttpRequest reports an upload's progress.
 * @param {string} path @param {File} file @param {Watch} watch @returns {Promise<void>}
 */
export function upload(path, file, { signal, onProgress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.setRequestHeader("X-API-Key", storedKey() ?? "");
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () =>
      request.status === 200 ? resolve() : reject(errorOf(request.status, request.responseText));
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** @param {string} path @param {string} name @param {Watch} watch */
export async function download(path, name, { signal, onProgress }) {
  const reader = (await send("GET", path, { signal })).body?.getReader();
  const chunks = [];
  let size = 0;
  for (let chunk; (chunk = (await reader?.read())?.value);) {
    size += chunk.length;
    if (size > DOWNLOAD_MAX) {
      await reader?.cancel();
      throw new Error("it is larger than 1 GiB; use `airlock cp`");
    }
    chunks.push(chunk);
    onProgress(size);
  }
  // A blob's address has the console's origin, so it must have no type that a browser would run.
  const href = URL.createObjectURL(new Blob(chunks, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}
