// Writes one file for draft.ts. It answers each order.

export type Order = { path: [folder: string, name: string]; size: number } | Uint8Array<ArrayBuffer> | "close";
/** The buffer of the order, and the name of an error. */
export type Answer = { buffer?: ArrayBuffer; error?: string };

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
    return;
  }
  const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle(order.path[0]);
  file = await ((await folder.getFileHandle(order.path[1])) as any).createSyncAccessHandle();
  // A file that is too large fails before any of it is fetched.
  file!.truncate(order.size);
}

addEventListener("message", async ({ data }) => {
  const error = await carryOut(data).catch((thrown) => thrown.name);
  const answer: Answer = { buffer: data.buffer, error };
  postMessage(answer, { transfer: answer.buffer ? [answer.buffer] : [] });
});
