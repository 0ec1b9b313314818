// The files of one sandbox, as one of its users.
/** @import { Entry } from "./types.d.ts" */
import { hasStatus, post, send, url } from "./client.js";

/** @param {string} directory @param {string} name */
export const joinPath = (directory, name) => `${directory.replace(/\/$/, "")}/${name}`;

export class GuestFiles {
  /** Undefined for the sandbox's own. @type {string | undefined} */
  user;

  /** @param {string} sandboxId */
  constructor(sandboxId) {
    this.sandboxId = sandboxId;
  }

  /** @param {string} verb @param {object} fields */
  ask(verb, fields) {
    return post(url`/v1/sandboxes/${this.sandboxId}/files:${verb}`, { ...fields, user: this.user });
  }

  /** Where a file's content is fetched from and sent to. @param {string} path */
  contentUrl(path) {
    return url`/v1/sandboxes/${this.sandboxId}/files?path=${path}` + (this.user ? url`&user=${this.user}` : "");
  }

  /** @param {string} path @returns {Promise<Entry | null>} */
  async find(path) {
    try {
      return (await this.ask("stat", { path })).entry;
    } catch (error) {
      if (hasStatus(error, 404)) return null;
      throw error;
    }
  }

  async home() {
    return (await this.find("."))?.path.replace(/\/\.$/, "") || "/";
  }

  /** @param {string} path of a symbolic link */
  leadsToFolder(path) {
    return this.list(path).then(
      () => true,
      () => false,
    );
  }

  /** @param {string} path @returns {Promise<Entry[]>} */
  async list(path) {
    return (await this.ask("list", { path })).entries;
  }

  /** @param {string} path @param {number} length */
  async readStart(path, length) {
    const json = { path, length, user: this.user };
    return new Uint8Array(
      await (await send("POST", url`/v1/sandboxes/${this.sandboxId}/files:read`, { json })).arrayBuffer(),
    );
  }
}
