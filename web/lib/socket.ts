// A WebSocket to a forwarder, which is opened again for as long as it is wanted.

import type { Inbox } from "./generated/ndnseal.js";

/** The pause before another attempt, in milliseconds, which doubles up to the maximum. */
const FIRST_PAUSE = 100;
const MAX_PAUSE = 2000;
/** The packets that are kept while the connection is being made. */
const MAX_QUEUED = 64;
/** The port of NFD and of the program, where a browser would take 80. */
const WS_PORT = 9696;

export class Socket {
  hasOpened = false;
  failures = 0;

  #socket?: WebSocket;
  #queued: Uint8Array<ArrayBuffer>[] = [];
  #pause = FIRST_PAUSE;
  #retry?: ReturnType<typeof setTimeout>;

  constructor(
    readonly url: string,
    private readonly inbox: Inbox,
    private readonly Connection: typeof WebSocket,
    private readonly onFailure: () => void,
  ) {
    this.#connect();
  }

  send(packet: Uint8Array): void {
    // The packet is a view of the module's memory, which is about to be used again.
    const copy = packet.slice();
    if (this.#socket?.readyState === this.Connection.OPEN) this.#socket?.send(copy);
    else if (this.#queued.length < MAX_QUEUED) this.#queued.push(copy);
  }

  close(): void {
    const socket = this.#socket;
    this.#socket = undefined;
    socket?.close();
    clearTimeout(this.#retry);
    this.inbox.free();
  }

  #connect(): void {
    let socket: WebSocket;
    try {
      socket = new this.Connection(this.url.replace(/^ws:\/\/(\[.*\]|[^/:]*)(?=\/|$)/, `$&:${WS_PORT}`));
    } catch {
      // A page on https may not use `ws://`.
      return this.#lose();
    }
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    const on = <K extends keyof WebSocketEventMap>(type: K, handle: (event: WebSocketEventMap[K]) => void) =>
      socket.addEventListener(type, (event) => this.#socket === socket && handle(event));
    on("open", () => {
      this.hasOpened = true;
      for (const packet of this.#queued.splice(0)) socket.send(packet);
      this.inbox.setOpen(true);
    });
    on("message", ({ data }) => {
      this.#pause = FIRST_PAUSE;
      if (data instanceof ArrayBuffer) this.inbox.receive(new Uint8Array(data));
    });
    on("error", () => this.#lose());
    on("close", () => this.#lose());
  }

  #lose(): void {
    this.#socket = undefined;
    this.#queued = [];
    this.inbox.setOpen(false);
    this.#retry = setTimeout(() => this.#connect(), this.#pause);
    this.#pause = Math.min(2 * this.#pause, MAX_PAUSE);
    this.failures++;
    this.onFailure();
  }
}
