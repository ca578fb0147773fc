// The package's entry in Node.js.

import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";

import { setPlatform } from "./api.js";
import type { Memory } from "./types.js";

export * from "./exports.js";

/** The program's own records, so that a key which one of them knows to be revoked is so for both. */
const memory: Memory = {
  list(folder) {
    const names = unless(["ENOENT", "ENOTDIR", "EACCES"], () => fs.readdirSync(pathOf(folder)));
    // Anything else is a file being written, or another program's litter.
    return names?.filter((name) => /^[\da-f-]+$/i.test(name)) ?? [];
  },
  read(name) {
    return unless(["ENOENT"], () => fs.readFileSync(pathOf(name)));
  },
  write(name, record) {
    const path = pathOf(name);
    const draft = `${path}.${randomUUID()}.part`;
    fs.mkdirSync(dirname(path), { recursive: true });
    try {
      fs.writeFileSync(draft, record, { flush: true });
      fs.renameSync(draft, path);
    } finally {
      fs.rmSync(draft, { force: true });
    }
  },
  remove(name) {
    fs.rmSync(pathOf(name));
  },
};

setPlatform({ load: (url) => readFile(url), memory });

function pathOf(name: string): string {
  const given = process.env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(given) ? given : join(homedir(), ".local/state"), "ndnseal", name);
}

/** The result of `attempt`, or `undefined` if it fails with one of `codes`. */
function unless<T>(codes: string[], attempt: () => T): T | undefined {
  try {
    return attempt();
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
