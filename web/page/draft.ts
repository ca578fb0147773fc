// Writing a stream to the origin's private file system. Only a worker may write a file in place.

import type { Answer, Order } from "./draft-worker.js";

/** A few buffers go back and forth. A new one for each message would stay until the worker collects garbage. */
const BUFFERS = 4;
const BUFFER_SIZE = 1 << 20;

const WORKER = new URL("draft-worker.js", import.meta.url).href;
// The page's security policy takes a script's address only from a policy of Trusted Types.
const policy = (globalThis as any).trustedTypes?.createPolicy("worker", { createScriptURL: () => WORKER });

/** Fills the file at `path` with the `size` bytes of the stream that `start` gives. */
export async function writeDraft(path: [string, string], size: number, start: () => ReadableStream): Promise<void> {
  const worker = new Worker(policy?.createScriptURL("") ?? WORKER, { type: "module" });
  const awaited: ((answer?: ArrayBuffer) => void)[] = [];
  let failure: Error | undefined;
  worker.addEventListener("message", ({ data }: MessageEvent<Answer>) => {
    if (data.error) failure ??= new DOMException("", data.error);
    awaited.shift()?.(data.buffer);
  });
  worker.addEventListener("error", () => {
    failure = new Error(`cannot run ${WORKER}`);
    for (const settle of awaited.splice(0)) settle();
  });
  /** Ends when the order is done or has failed, and gives back its buffer. */
  const send = (order: Order) =>
    new Promise<ArrayBuffer | undefined>((done) => {
      if (failure && !(failure instanceof DOMException)) return done(undefined);
      awaited.push(done);
      worker.postMessage(order, order instanceof Uint8Array ? [order.buffer] : []);
    });
  const check = () => {
    if (failure) throw failure;
  };

  const sent: Promise<ArrayBuffer | undefined>[] = [];
  let buffer = new Uint8Array(BUFFER_SIZE);
  let filled = 0;
  const flush = async () => {
    sent.push(send(buffer.subarray(0, filled)));
    const spare = sent.length < BUFFERS ? new ArrayBuffer(BUFFER_SIZE) : await sent.shift();
    check();
    [buffer, filled] = [new Uint8Array(spare!), 0];
  };
  const write = async (piece: Uint8Array) => {
    for (let at = 0; at < piece.length; ) {
      const part = piece.subarray(at, at + BUFFER_SIZE - filled);
      buffer.set(part, filled);
      [at, filled] = [at + part.length, filled + part.length];
      // oxlint-disable-next-line no-await-in-loop -- The disk sets the pace.
      if (filled === BUFFER_SIZE) await flush();
    }
    // This frees the piece now, where the collector would let many pile up.
    (piece.buffer as any).transfer?.(0);
  };
  try {
    await send({ path, size });
    check();
    await start().pipeTo(new WritableStream({ write, close: flush }));
  } finally {
    await send("close");
    worker.terminate();
  }
  check();
}
