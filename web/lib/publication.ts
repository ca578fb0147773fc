import { unlessCrashed } from "./crash.js";
import { asError, NdnsealError } from "./error.js";
import type * as wasm from "./generated/ndnseal.js";
import type { Entry, ReadOptions, Version } from "./types.js";

/** One accepted version, which can be listed and read. Every byte that it gives has been verified. */
export class Publication {
  readonly info: Version;
  #opened?: wasm.Publication;

  /** Only `open` can make one. */
  constructor(opened: wasm.Publication) {
    this.#opened = opened;
    this.info = opened.describe();
  }

  /** The paths of a folder, each folder before what it holds. A file has none. */
  *entries(): Generator<Entry> {
    for (let position = 0; ; position++) {
      const entry: Entry | undefined = this.#use().entry(position);
      if (!entry) return;
      yield entry;
    }
  }

  /**
   * The bytes of a file, or of a range of it. The stream closes only after the last of them, and
   * otherwise ends in an error. It fetches at most 16 MiB ahead of its reader.
   */
  stream(options: ReadOptions = {}): ReadableStream<Uint8Array<ArrayBuffer>> {
    const { signal, onProgress } = options;
    signal?.throwIfAborted();
    let reader: wasm.Reader | undefined = this.#start(options);
    const stop = () => {
      signal?.removeEventListener("abort", stop);
      reader?.free();
      reader = undefined;
    };
    signal?.addEventListener("abort", stop);
    const next = async () => {
      signal?.throwIfAborted();
      try {
        return await unlessCrashed(() => reader?.read());
      } finally {
        // It is taken even if nobody listens, or it would grow with the file.
        const progress = reader?.progress();
        if (progress) onProgress?.(progress);
        signal?.throwIfAborted();
      }
    };
    return new ReadableStream({
      async pull(controller) {
        try {
          let bytes = await next();
          while (bytes?.length === 0) bytes = await next();
          if (bytes) return controller.enqueue(bytes);
          stop();
          controller.close();
        } catch (thrown) {
          stop();
          throw asError(thrown);
        }
      },
      cancel: stop,
    });
  }

  /** As `stream`, all at once and in memory. */
  async read(options: ReadOptions = {}): Promise<Uint8Array<ArrayBuffer>> {
    const pieces: Uint8Array[] = [];
    await this.stream(options).pipeTo(new WritableStream({ write: (it) => void pieces.push(it) }));
    const all = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
    let offset = 0;
    for (const piece of pieces) {
      all.set(piece, offset);
      offset += piece.length;
    }
    return all;
  }

  /** Frees its memory, and closes its WebSockets once the reads that have begun are over. */
  close(): void {
    this.#opened?.free();
    this.#opened = undefined;
  }

  #start({ path, start = 0, end }: ReadOptions): wasm.Reader {
    const isOffset = (offset: number) => Number.isSafeInteger(offset) && offset >= start && start >= 0;
    if (!isOffset(start) || (end !== undefined && !isOffset(end))) {
      throw new NdnsealError("usage", "`start` and `end` must be whole numbers with 0 <= start <= end");
    }
    try {
      const file = typeof path === "string" ? { path, position: undefined } : path;
      return this.#use().read(file?.path, file?.position, start, end ?? Infinity);
    } catch (thrown) {
      throw asError(thrown);
    }
  }

  #use(): wasm.Publication {
    if (!this.#opened) throw new NdnsealError("usage", "the publication has been closed");
    return this.#opened;
  }
}
