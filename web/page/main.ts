// The page's three tasks: opening a link, saving a file, and checking a file offline. One runs at a time.

import { type Entry, load, NdnsealError, open, type Publication, verify } from "../lib/browser.js";
import { clearContents, showFacts, showFiles } from "./contents.js";
import { removeOldDrafts, save } from "./save.js";
import { clearStatus, showFailure, showStatus, showWarning, trackProgress } from "./status.js";
import { byId, formatSize, printable } from "./text.js";

/** Above the largest certificate file and revocation list, so that a wrong file is not read whole. */
const MAX_SMALL_FILE = 32 << 20;

const link = byId<HTMLInputElement>("link");
const offline = byId<HTMLFormElement>("offline-form");

let task = new AbortController();
let opened: Publication | undefined;
let isSaving = false;

/** Ends the task that is running, and runs `work` in its place. */
async function run(work: (signal: AbortSignal) => Promise<void>, consequence = ""): Promise<void> {
  task.abort();
  task = new AbortController();
  const { signal } = task;
  clearStatus();
  try {
    await work(signal);
  } catch (error) {
    if (!signal.aborted) showFailure(error, consequence);
  }
}

function closePublication(): void {
  opened?.close();
  opened = undefined;
  clearContents();
}

async function openLink(signal: AbortSignal): Promise<void> {
  closePublication();
  link.value = location.hash.slice(1);
  if (!link.value) return;
  showStatus("busy", "Checking the signature…");
  const publication = await open(link.value, { signal, onWarning: showWarning });
  if (signal.aborted) return publication.close();
  opened = publication;
  showStatus("good", "The signature is good", "Each file is verified as you save it.");
  showFacts(publication.info);
  showFiles(publication, (entry) => run((it) => saveFile(publication, entry, it), "Nothing was saved."));
}

async function saveFile(publication: Publication, entry: Entry, signal: AbortSignal): Promise<void> {
  const name = printable(entry.path.slice(entry.path.lastIndexOf("/") + 1));
  const path = publication.info.isFolder ? entry : undefined;
  showStatus("busy", `Fetching ${name}…`);
  const button = document.activeElement as HTMLElement;
  const onProgress = trackProgress(signal);
  setSaving(true);
  try {
    await save(name, entry.size, () => publication.stream({ path, signal, onProgress }), signal);
  } finally {
    setSaving(false);
    // Keyboard users go on from the same file, and the outcome stays in view.
    if (byId("status").contains(document.activeElement)) button.focus({ preventScroll: true });
  }
  if (signal.aborted) return;
  showStatus("good", `${name} is verified`, `Your browser is saving it to its downloads (${formatSize(entry.size)}).`);
}

/** A second file would end the first, so it has to wait. */
function setSaving(value: boolean): void {
  isSaving = byId("files").inert = value;
}

async function checkFile(signal: AbortSignal): Promise<void> {
  closePublication();
  const [file, seal] = [chosen("file")!, chosen("seal")!];
  showStatus("busy", `Checking ${file.name}…`);
  const version = await verify(file, seal, {
    trust: await contentsOf("certificate"),
    revoked: await contentsOf("revoked"),
    name: byId<HTMLInputElement>("expected").value.trim() || undefined,
    signal,
    onProgress: trackProgress(signal),
    onWarning: showWarning,
  });
  signal.throwIfAborted();
  const limit = "No source was asked, so a newer version or a revocation may exist.";
  showStatus("good", `${file.name} is what the publisher signed`, limit);
  showFacts(version);
}

function chosen(id: string): File | undefined {
  return byId<HTMLInputElement>(id).files?.[0];
}

async function contentsOf(id: string): Promise<Uint8Array[]> {
  const file = chosen(id);
  if (!file) return [];
  if (file.size > MAX_SMALL_FILE) {
    throw new NdnsealError("usage", `${file.name} is too large to be a certificate or a list`);
  }
  return [new Uint8Array(await file.arrayBuffer())];
}

/** A verdict on other inputs must not stay in view beside the new ones. */
function forgetVerdict(): void {
  if (!opened) void run(async () => clearContents());
}

/** Puts each dropped file in its field, and starts once the form is complete. */
function takeDropped(files: FileList): void {
  const fields: Record<string, string> = { seal: "seal", cert: "certificate", list: "revoked" };
  for (const file of files) {
    const isSealed = [...files].some((other) => other.name === `${file.name}.seal`);
    const ending = /\.(seal|cert|list)$/.exec(isSealed ? "" : file.name)?.[1];
    const one = new DataTransfer();
    one.items.add(file);
    byId<HTMLInputElement>(fields[ending ?? ""] ?? "file").files = one.files;
  }
  byId<HTMLDetailsElement>("offline").open = true;
  forgetVerdict();
  if (offline.checkValidity()) offline.requestSubmit();
}

byId("link-form").addEventListener("submit", (event) => {
  event.preventDefault();
  // The link may be the URL of a page like this one.
  const hash = `#${link.value.slice(link.value.indexOf("#") + 1).trim()}`;
  if (hash === location.hash) void run(openLink);
  else location.hash = hash;
});
offline.addEventListener("submit", (event) => {
  event.preventDefault();
  void run(checkFile);
});
offline.addEventListener("input", forgetVerdict);
byId("cancel").addEventListener("click", () => {
  task.abort();
  showStatus("plain", "Cancelled", isSaving ? "Nothing was saved." : "");
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  takeDropped(event.dataTransfer.files);
});
addEventListener("beforeunload", (event) => isSaving && event.preventDefault());
addEventListener("hashchange", () => run(openLink));

void run(openLink);
// The network may be gone by the time that a file is dropped. A task reports any failure.
load().catch(() => {});
// A browser that has no private file system has no drafts.
removeOldDrafts().catch(() => {});
