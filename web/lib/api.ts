// The package's functions, which are the same on every platform.

import { noteCrash, unlessCrashed } from "./crash.js";
import { asError, NdnsealError } from "./error.js";
import init, * as wasm from "./generated/ndnseal.js";
import { Host } from "./host.js";
import { Publication } from "./publication.js";
import type { FileContents, Memory, OpenOptions, VerifyOptions, Version } from "./types.js";

/** A seal is held in memory. This is the seal of 64 GiB at the default segment size. */
const MAX_SEAL_SIZE = 256 << 20;
/** The segments that are fetched ahead. */
const WINDOW = 2048;

/** What a browser and Node.js do differently. */
export interface Platform {
  load(url: URL): Promise<Response | Uint8Array>;
  memory: Memory;
}

let platform: Platform;
let loaded: Promise<unknown> | undefined;

export function setPlatform(given: Platform): void {
  platform = given;
}

/**
 * Opens a link from `ndnseal link`, or a name with `sources` and `trust`. A name without a version
 * means the newest that the trust policy accepts.
 */
export async function open(subject: string, options: OpenOptions = {}): Promise<Publication> {
  const { tag, timeout, maxAge, signal, sources = [], trust = [] } = options;
  for (const duration of [timeout, maxAge]) {
    if (duration !== undefined && !(duration >= 1 && Number.isFinite(duration))) {
      throw new NdnsealError("usage", "`timeout` and `maxAge` must be numbers of milliseconds");
    }
  }
  sources.forEach(checkSource);
  const host = new Host(options.memory ?? platform.memory, options);
  await load();
  signal?.throwIfAborted();
  const abandoned = new Promise<void>((abandon) => (host.onUnreachable = abandon));
  signal?.addEventListener("abort", host.onUnreachable);
  try {
    const request = { subject, tag, timeout, maxAge, sources, trust: trust.map(toBytes), window: WINDOW };
    return new Publication(await unlessCrashed(() => wasm.open(host, request, abandoned)));
  } catch (thrown) {
    signal?.throwIfAborted();
    const error = asError(thrown);
    const isUnanswered = error instanceof NdnsealError && ["unreachable", "not-found"].includes(error.kind);
    throw (isUnanswered && host.connectionError()) || error;
  } finally {
    signal?.removeEventListener("abort", host.onUnreachable);
  }
}

/** Checks that `seal` is trusted, and that `file` is exactly what it covers. No source is asked. */
export async function verify(file: Blob, seal: Blob, options: VerifyOptions): Promise<Version> {
  const { trust, revoked = [], name, signal, onProgress } = options;
  if (seal.size > MAX_SEAL_SIZE) {
    throw new NdnsealError("unsupported", "the seal is over 256 MiB; use `ndnseal verify`");
  }
  await load();
  const host = new Host(options.memory ?? platform.memory, options);
  const [anchors, lists] = [trust.map(toBytes), revoked.map(toBytes)];
  let comparison: wasm.Comparison | undefined;
  try {
    comparison = new wasm.Comparison(host, await contents(seal), file.size, anchors, lists, name);
    for (let start = 0, size; (size = comparison.wanted()) !== undefined; start += size) {
      signal?.throwIfAborted();
      const progress = comparison.compare(await contents(file.slice(start, start + size)));
      onProgress?.(progress);
    }
    return comparison.finish();
  } catch (thrown) {
    throw asError(thrown);
  } finally {
    comparison?.free();
  }
}

/** Loads the WebAssembly module now, and not when it is first needed. */
export async function load(): Promise<void> {
  const url = new URL("generated/ndnseal_bg.wasm", import.meta.url);
  try {
    await (loaded ??= init({ module_or_path: platform.load(url) }).then(() => wasm.onPanic(noteCrash)));
  } catch (cause) {
    loaded = undefined;
    throw new NdnsealError("unsupported", `cannot load ${url.href}, which needs WebAssembly SIMD: ${cause}`);
  }
}

/** The message does not quote the URL, which may hold a password. */
function checkSource(source: string): void {
  if (!/^(https?|wss?):\/\/[^@?#\s]+$/.test(source) || !URL.canParse(source)) {
    const expected = "an https, http, wss or ws URL with no password or query";
    throw new NdnsealError("usage", `a source must be ${expected}`);
  }
}

function toBytes(file: FileContents): Uint8Array {
  return typeof file === "string" ? new TextEncoder().encode(file) : file;
}

async function contents(blob: Blob): Promise<Uint8Array> {
  return new Uint8Array(await blob.arrayBuffer());
}
