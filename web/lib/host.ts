// What the WebAssembly module asks of JavaScript. `crates/wasm/src/host` is the other side.

import { type Caches, Download } from "./download.js";
import { NdnsealError, unreachable } from "./error.js";
import type { Inbox } from "./generated/ndnseal.js";
import { Socket } from "./socket.js";
import type { Memory, OpenOptions } from "./types.js";

/** A longer timer would end at once. */
const MAX_DELAY = 2 ** 31 - 1;
/** These take 0.7 s: enough for a forwarder that was started a moment ago. */
const FIRST_ATTEMPTS = 4;

export class Host {
  /** Is called when every source is a forwarder that has failed its first attempts to connect. */
  onUnreachable = () => {};

  readonly #sockets: Socket[] = [];
  #hasWebSource = false;

  constructor(
    readonly memory: Memory,
    private readonly options: Pick<OpenOptions, "onWarning" | "WebSocket">,
  ) {}

  warn(message: string): void {
    // The caller's code must not throw through the module.
    queueMicrotask(() => (this.options.onWarning ?? console.warn)(message));
  }

  alarm(milliseconds: number): { rings: Promise<void>; cancel: () => void } {
    let timer: ReturnType<typeof setTimeout>;
    const rings = new Promise<void>((ring) => {
      timer = setTimeout(ring, Math.min(Math.ceil(milliseconds), MAX_DELAY));
    });
    return { rings, cancel: () => clearTimeout(timer) };
  }

  download(url: string, start: number, end: number, caches: Caches): Download {
    this.#hasWebSource = true;
    return new Download(url, start, end, caches);
  }

  connect(url: string, inbox: Inbox): Socket {
    const socket = new Socket(url, inbox, this.#WebSocket!, () => {
      const hasTried = this.#sockets.every(({ failures }) => failures >= FIRST_ATTEMPTS);
      if (hasTried && this.connectionError()) this.onUnreachable();
    });
    this.#sockets.push(socket);
    return socket;
  }

  /** Why nothing can be fetched, if every source is a forwarder and none has been reached. */
  connectionError(): NdnsealError | undefined {
    const [first] = this.#sockets;
    if (!first || this.#hasWebSource || this.#sockets.some(({ hasOpened }) => hasOpened)) return undefined;
    if (this.#WebSocket) return unreachable(first.url);
    return new NdnsealError("usage", "there is no WebSocket here; give the option `WebSocket`, or run Node.js 20 with --experimental-websocket");
  }

  get #WebSocket(): typeof WebSocket | undefined {
    return (this.options.WebSocket as typeof WebSocket | undefined) ?? globalThis.WebSocket;
  }
}
