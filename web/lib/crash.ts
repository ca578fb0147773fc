// A panic ends the module's tasks without settling their promises. Their callers must not wait for ever.

import { NdnsealError } from "./error.js";

const waiting = new Set<(error: NdnsealError) => void>();
let crash: NdnsealError | undefined;

export function noteCrash(message: string): void {
  crash ??= new NdnsealError("internal", `ndnseal has stopped (${message.replaceAll("\n", " ")}); please report this`);
  for (const reject of waiting) reject(crash);
}

/** What `call` gives, unless the module has crashed or does so meanwhile. */
export function unlessCrashed<T>(call: () => T | Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    if (crash) throw crash;
    const outcome = Promise.resolve(call());
    waiting.add(reject);
    outcome.then(resolve, reject).finally(() => waiting.delete(reject));
  });
}
