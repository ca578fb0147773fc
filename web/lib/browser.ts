// The package's entry in a browser.

import { setPlatform } from "./api.js";
import type { Memory } from "./types.js";

export * from "./exports.js";

const PREFIX = "ndnseal/";

/** Each byte of a record is one character. */
const memory: Memory = {
  list(folder) {
    const start = `${PREFIX}${folder}/`;
    const under = Object.keys(localStorage).filter((key) => key.startsWith(start));
    return [...new Set(under.map((key) => key.slice(start.length).split("/")[0]!))];
  },
  read(name) {
    const text = localStorage.getItem(PREFIX + name);
    return text === null ? undefined : Uint8Array.from(text, (it) => it.charCodeAt(0));
  },
  write(name, record) {
    localStorage.setItem(PREFIX + name, Array.from(record, (it) => String.fromCharCode(it)).join(""));
  },
  remove(name) {
    localStorage.removeItem(PREFIX + name);
  },
};

setPlatform({ load: (url) => fetch(url), memory });
