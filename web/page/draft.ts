// Writing a stream to the origin's private file system. Only a worker may write a file in place.

import type { Order } from "./draft-worker.js";

/** The bytes that may be on their way to the disk. */
const MAX_QUEUED = 8 << 20;

const WORKER = new URL("draft-worker.js", import.meta.url).href;
// The page's security policy takes a script's address only from a policy of Trusted Types.
const policy = (globalThis as any).trustedTypes?.createPolicy("worker", { createScriptURL: () => WORKER });

/** Fills the file at `path` with the `size` bytes of the stream that `start` gives. */
export async function writeDraft(path: [string, string], size: number, start: () => ReadableStream): Promise<void> {
  const worker = new Worker(policy?.createScriptURL("") ?? WORKER, { type: "module" });
  const awaited: ((failure?: Error) => void)[] = [];
  let failure: Error | undefined;
  worker.addEventListener("message", ({ data }) => awaited.shift()?.(data && new DOMException("", data)));
  worker.addEventListener("error", () => {
    failure = new Error(`cannot run ${WORKER}`);
    for (const settle of awaited.splice(0)) settle(failure);
  });
  /** Ends when the order is done or has failed. The first failure is kept. */
  const send = (order: Order, transfer: Transferable[] = []) =>
    new Promise<void>((done) => {
      if (failure) return done();
      awaited.push((error) => ((failure ??= error ?? undefined), done()));
      worker.postMessage(order, transfer);
    });
  const check = () => {
    if (failure) throw failure;
  };

  let queued = 0;
  const write = async (bytes: Uint8Array<ArrayBuffer>) => {
    const { length } = bytes;
    queued += length;
    const written = send(bytes, [bytes.buffer]).then(() => (queued -= length));
    if (queued > MAX_QUEUED) await written;
    check();
  };
  try {
    await send({ path, size });
    check();
    await start().pipeTo(new WritableStream({ write }));
  } finally {
    await send("close");
    worker.terminate();
  }
  check();
}
