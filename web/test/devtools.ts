// Chromium over the bare DevTools protocol. Playwright has the browser keep a copy of every response
// and report every WebSocket message, which would be most of what a benchmark measures.

import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

import { CHROMIUM_FLAGS, chromiumPath, type Lab } from "./lab.js";

/** A headless browser with one tab. It emits the protocol's events under their own names. */
export class DevTools extends EventEmitter {
  readonly #commands: Writable;
  #lastId = 0;
  #tab?: string;

  constructor(lab: Lab) {
    super();
    const flags = ["--headless", "--remote-debugging-pipe", `--user-data-dir=${lab.path("profile")}`];
    flags.push("--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync");
    if (process.getuid?.() === 0) flags.push("--no-sandbox");
    const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"] as const;
    const browser = lab.spawn(chromiumPath(), [...CHROMIUM_FLAGS, ...flags, "about:blank"], [...stdio]);
    this.#commands = browser.stdio[3] as Writable;
    const lines = (browser.stdio[4] as Readable).setEncoding("utf8").map((it) => it.replaceAll("\0", "\n"));
    createInterface(lines).on("line", (line) => {
      const message = JSON.parse(line);
      this.emit(message.method ?? `${message.id}`, message.params ?? message);
    });
  }

  async send(method: string, params = {}, sessionId?: string): Promise<any> {
    const id = ++this.#lastId;
    this.#commands.write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    const [{ error, result }] = await once(this, `${id}`);
    if (error || result.exceptionDetails) throw new Error(JSON.stringify(error ?? result.exceptionDetails));
    return result;
  }

  /** Opens `url`, and waits until it has loaded. */
  async open(url: string): Promise<void> {
    const { targetId } = await this.send("Target.createTarget", { url: "about:blank" });
    this.#tab = (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
    await this.send("Page.enable", {}, this.#tab);
    await this.send("Page.navigate", { url }, this.#tab);
    await this.evaluate(() => {
      return document.readyState === "complete" || new Promise((loaded) => addEventListener("load", loaded));
    });
  }

  /** Runs `code` in the tab. */
  async evaluate<A extends unknown[], R>(code: (...values: A) => R, ...values: A): Promise<Awaited<R>> {
    const expression = `(${code})(...${JSON.stringify(values)})`;
    const options = { expression, awaitPromise: true, returnByValue: true, userGesture: true };
    return (await this.send("Runtime.evaluate", options, this.#tab)).result.value;
  }
}
