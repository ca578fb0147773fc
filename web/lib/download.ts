// One range of one file on a web server. Nothing that it gives has been verified.

import { NdnsealError, unreachable } from "./error.js";

/** What is thrown away to reach an offset where a server ignores Range, as in the program. */
const MAX_SKIPPED = 256 << 20;
/** The most that is taken from the browser at once. */
const BUFFER_SIZE = 512 << 10;
const BUSY = [408, 429, 500, 502, 503, 504];

/** Whether an answer may come from a cache on the way. */
export type Caches = "allowed" | "revalidated" | "bypassed";

/** Gives the next bytes of an answer, which last until the next call. It may give more than `wanted`. */
type Body = (wanted: number) => Promise<ReadableStreamReadResult<Uint8Array>>;

/** It makes its request when it is first read. */
export class Download {
  /** The seconds for which a cache says that it has held the answer. */
  age = 0;

  readonly #aborter = new AbortController();
  #body?: Promise<Body | undefined>;
  #unread: Uint8Array = new Uint8Array();
  #toSkip = 0;
  /** The bytes of the answer that have yet to come, if it says. */
  #toCome = Infinity;

  constructor(
    private readonly url: string,
    private readonly start: number,
    private readonly end: number,
    private readonly caches: Caches,
  ) {}

  /** Up to `most` bytes, which last until the next call, or `undefined` at the end of the file. */
  async next(most: number): Promise<Uint8Array | undefined> {
    const body = await (this.#body ??= this.#open());
    while (this.#unread.length === 0) {
      const piece = await body?.(this.#toSkip + most).catch(() => {
        throw new NdnsealError("unreachable", `${this.url} was cut short; try later`, true);
      });
      if (!piece || piece.done) return undefined;
      this.#toCome -= piece.value.length;
      this.#unread = piece.value.subarray(this.#toSkip);
      this.#toSkip = Math.max(0, this.#toSkip - piece.value.length);
    }
    const taken = this.#unread.subarray(0, most);
    this.#unread = this.#unread.subarray(most);
    return taken;
  }

  cancel(): void {
    // Aborting closes the connection, which the next request could have used.
    if (this.#toCome > 0) this.#aborter.abort();
  }

  async #open(): Promise<Body | undefined> {
    const answer = await this.#request();
    const { status } = answer;
    if (status === 416) return undefined;
    if (status === 404 || status === 410) throw new NdnsealError("not-found", this.url);
    if (status !== 200 && status !== 206) {
      const message = `${this.url} answers with status ${status}; check the address, or try later`;
      throw new NdnsealError("unreachable", message, BUSY.includes(status));
    }
    this.#toSkip = status === 200 ? this.start : 0;
    if (this.#toSkip > MAX_SKIPPED) {
      throw new NdnsealError("unsupported", `${this.url} ignores Range; try another source`);
    }
    this.age = Number(answer.headers.get("age"));
    this.#toCome = Number(answer.headers.get("content-length") ?? Infinity);
    return answer.body ? readerOf(answer.body) : undefined;
  }

  /** A page cannot see the Age of another origin's answer, so it revalidates by going past caches. */
  async #request(): Promise<Response> {
    if (this.caches === "allowed") return this.#fetch(this.url);
    const answer = await this.#fetch(`${this.url}?fresh=${Math.random().toString(16).slice(2)}`);
    // Not every server takes a query.
    return answer.ok || this.caches === "bypassed" ? answer : this.#fetch(this.url);
  }

  async #fetch(url: string): Promise<Response> {
    const last = this.end > Number.MAX_SAFE_INTEGER ? "" : this.end - 1;
    const options: RequestInit = {
      // A browser's cache would make the ranges of one file wait for each other.
      cache: "no-store",
      credentials: "omit",
      referrerPolicy: "no-referrer",
      signal: this.#aborter.signal,
    };
    try {
      return await fetch(url, { ...options, headers: { range: `bytes=${this.start}-${last}` } });
    } catch {
      throw await diagnose(this.url, options);
    }
  }
}

/** Reads into one buffer, since a new one for each piece would cost more than verifying it. */
function readerOf(stream: ReadableStream<Uint8Array>): Body {
  let reader: ReadableStreamBYOBReader;
  try {
    reader = stream.getReader({ mode: "byob" });
  } catch {
    // This browser cannot.
    const plain = stream.getReader();
    return () => plain.read();
  }
  let buffer = new ArrayBuffer(0);
  return async (wanted) => {
    const size = Math.min(wanted, BUFFER_SIZE);
    if (buffer.byteLength < size) buffer = new ArrayBuffer(Math.min(2 * size, BUFFER_SIZE));
    const piece = await reader.read(new Uint8Array(buffer, 0, size));
    buffer = piece.value?.buffer ?? buffer;
    return piece;
  };
}

/** A browser does not say why a request failed, so this asks again without wanting to read the answer. */
async function diagnose(url: string, options: RequestInit): Promise<NdnsealError> {
  const host = new URL(url).origin;
  const probe = await fetch(url, { ...options, method: "HEAD", mode: "no-cors" }).catch(() => {});
  if (probe?.type === "opaque") {
    const advice = 'its owner must add the header "Access-Control-Allow-Origin: *" to every answer';
    return new NdnsealError("cors", `${host} does not let other sites read it; ${advice}`);
  }
  return unreachable(host, probe !== undefined);
}
