// Writes one file for draft.ts. It answers each order with nothing, or with the name of an error.

export type Order = { path: [folder: string, name: string]; size: number } | Uint8Array<ArrayBuffer> | "close";

/** TypeScript declares this only where it does not declare the page. */
interface SyncAccessHandle {
  truncate(size: number): void;
  write(bytes: Uint8Array): number;
  close(): void;
}

let file: SyncAccessHandle | undefined;

async function carryOut(order: Order): Promise<void> {
  if (order === "close") return file?.close();
  if (order instanceof Uint8Array) {
    if (file!.write(order) !== order.length) throw new DOMException("", "QuotaExceededError");
    // This frees the bytes now, where the collector would let them pile up.
    (order.buffer as any).transfer?.(0);
    return;
  }
  const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle(order.path[0]);
  file = await ((await folder.getFileHandle(order.path[1])) as any).createSyncAccessHandle();
  // A file that is too large fails before any of it is fetched.
  file!.truncate(order.size);
}

addEventListener("message", ({ data }) =>
  carryOut(data).then(
    () => postMessage(undefined),
    (error) => postMessage(error.name),
  ),
);
