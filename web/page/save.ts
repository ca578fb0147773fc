// Handing a file to the browser's downloads. That happens only once all of it has been verified, so
// a failed download leaves nothing there.

import { NdnsealError } from "../lib/browser.js";
import { writeDraft } from "./draft.js";

/** A larger file waits in the origin's private file system, and not in memory. */
const MAX_IN_MEMORY = 32 << 20;
const DRAFTS = "ndnseal-drafts";
/** A browser does not say when it has copied a file. It gets a minute, and a second for each 5 MB. */
const copyTime = (size: number) => 60_000 + size / 5000;

/** Saves the stream that `start` gives, which has `size` bytes, unless `signal` ends that. */
export async function save(name: string, size: number, start: () => ReadableStream, signal?: AbortSignal) {
  if (size <= MAX_IN_MEMORY) {
    const pieces: BlobPart[] = [];
    await start().pipeTo(new WritableStream({ write: (piece) => void pieces.push(piece) }), { signal });
    void offer(name, new Blob(pieces));
    return;
  }
  if (!isSecureContext || !navigator.storage?.getDirectory) {
    const needs = isSecureContext ? "a newer browser" : "a page that is served over https";
    throw new NdnsealError("unsupported", `a file over 32 MiB needs ${needs}; use \`ndnseal get\``);
  }
  const id = crypto.randomUUID();
  const unlock = await lock(id);
  const discard = () => remove(id).finally(unlock);
  try {
    const draft = await (await drafts()).getFileHandle(id, { create: true });
    await writeDraft([DRAFTS, id], size, start);
    const file = await draft.getFile();
    signal?.throwIfAborted();
    void offer(name, file).then(discard);
  } catch (error) {
    await discard();
    if (!(error instanceof DOMException) || error.name === "AbortError") throw error;
    const advice = "free some disk space, leave private browsing, or use `ndnseal get`";
    throw new NdnsealError("storage", `there is no room for the file (${error.name}); ${advice}`);
  }
}

/** Removes the drafts that closed tabs have left behind, once no download can still be reading them. */
export async function removeOldDrafts(): Promise<void> {
  for await (const [id, draft] of await drafts()) {
    await navigator.locks.request(id, { ifAvailable: true }, async (isUnused) => {
      if (!isUnused) return;
      const { size, lastModified } = await (draft as FileSystemFileHandle).getFile();
      setTimeout(() => remove(id), lastModified + copyTime(size) - Date.now());
    });
  }
}

/** Ends when the browser has had time to copy the file. */
async function offer(name: string, file: Blob): Promise<void> {
  // With this type no browser shows the file, which could otherwise run as a part of this site.
  const href = URL.createObjectURL(file.slice(0, file.size, "application/octet-stream"));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  await new Promise((resolve) => setTimeout(resolve, copyTime(file.size)));
  URL.revokeObjectURL(href);
}

/** Keeps other tabs from removing a draft, until the result is called. */
function lock(id: string): Promise<() => void> {
  return new Promise((granted, refused) => {
    navigator.locks.request(id, () => new Promise<void>((unlock) => granted(unlock))).catch(refused);
  });
}

/** A draft that cannot be removed now is tried again at the next visit. */
async function remove(id: string): Promise<void> {
  await drafts()
    .then((folder) => folder.removeEntry(id))
    .catch(() => {});
}

async function drafts(): Promise<FileSystemDirectoryHandle> {
  return (await navigator.storage.getDirectory()).getDirectoryHandle(DRAFTS, { create: true });
}
