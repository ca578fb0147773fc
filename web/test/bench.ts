// Prints the size of the WebAssembly module, and its speed and memory in headless Chromium.
// The argument is the size of the large file in MiB: 1024 by default. It needs Linux.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, gzipSync } from "node:zlib";

import { DevTools } from "./devtools.js";
import { Lab, noise, table, WEB } from "./lab.js";

const MEBIBYTES = Number(process.argv[2] ?? 1024);
const PIECE = 32;

const lab = new Lab();
try {
  const origins = await lab.startNginx();
  for (let done = 0; done < MEBIBYTES; done += PIECE) {
    fs.appendFileSync(lab.path("large"), noise(PIECE << 20, done / PIECE));
  }
  lab.write("small", noise(MEBIBYTES << 16, 255));
  lab.write("table", table(3000 * MEBIBYTES));
  for (const name of ["large", "small", "table"]) {
    lab.run(`repo add ${name} --repo r --name /lab/data/${name} --key data.key`);
  }
  const link = (name: string, source = `${origins.mirror}/r`) =>
    lab.run(`link /lab/data/${name} --trust lab.cert --connect ${source}`);
  const forwarder = await lab.forwardTo("serve r");
  const browser = new DevTools(lab);
  console.log(`| ${(await browser.send("Browser.getVersion")).product} | |\n|---|---|`);
  const module = fs.readFileSync(join(WEB, "dist/lib/generated/ndnseal_bg.wasm"));
  const sizes = [module, gzipSync(module, { level: 9 }), brotliCompressSync(module)];
  row("The module: plain, gzip, Brotli", sizes.map((it) => `${(it.length / 1e3).toFixed(0)} kB`).join(", "));

  // Saving comes first, so that no other work has raised the memory.
  await browser.open(`${origins.page}/#${link("large")}`);
  await browser.evaluate(awaitSuccess);
  const downloads = { behavior: "allow", downloadPath: lab.path("saved"), eventsEnabled: true };
  await browser.send("Browser.setDownloadBehavior", downloads);
  const processInfo: { id: number; type: string }[] = (await browser.send("SystemInfo.getProcessInfo")).processInfo;
  const memory = () => processInfo.map(({ id }) => privateMemory(id));
  const idle = sum(memory());
  let [peakOfAll, peakOfTab] = [0, 0];
  const sampler = setInterval(() => {
    const each = memory();
    peakOfAll = Math.max(peakOfAll, sum(each));
    peakOfTab = Math.max(peakOfTab, ...each.filter((_, it) => processInfo[it]!.type === "renderer"));
  }, 50).unref();
  const began = performance.now();
  const saving = new Promise((ended) => {
    browser.on("Browser.downloadProgress", ({ state }) => state !== "inProgress" && ended(state));
  });
  await browser.evaluate(() => document.querySelector<HTMLElement>("#list button")!.click());
  await browser.evaluate(awaitSuccess);
  assert.equal(await saving, "completed");
  const saved = lab.path("saved/large");
  const took = performance.now() - began;
  clearInterval(sampler);
  assert.equal(fs.statSync(saved).size, fs.statSync(lab.path("large")).size);
  row(`The page saves ${MEBIBYTES} MiB from nginx`, speed(fs.statSync(saved).size, took));
  row("Peak memory of its tab", `${(peakOfTab / 1e6).toFixed(0)} MB`);
  row("Peak memory of the whole browser, above idle", `${((peakOfAll - idle) / 1e6).toFixed(0)} MB`);
  fs.rmSync(saved);

  const streams = {
    "Verified stream from nginx": link("large"),
    "The same for text, which is stored compressed": link("table"),
    "Verified stream over WebSocket, through `forward`": link("small", forwarder),
  };
  for (const [what, subject] of Object.entries(streams)) {
    // oxlint-disable-next-line no-await-in-loop -- Each is measured alone.
    const [bytes, milliseconds] = await browser.evaluate(drain, `${origins.page}/lib/browser.js`, subject);
    row(what, speed(bytes, milliseconds));
  }
} finally {
  await lab.close();
}

/** Runs in the page, until its task is over. */
function awaitSuccess(): Promise<void> {
  const status = document.getElementById("status")!;
  return new Promise((succeeded, failed) => {
    const check = () => {
      if (status.dataset.tone === "good") succeeded();
      if (status.dataset.tone === "bad") failed(new Error(status.innerText));
    };
    new MutationObserver(check).observe(status, { attributes: true });
    check();
  });
}

/** Runs in the page. Returns the bytes that it read, and the milliseconds that this took. */
async function drain(entry: string, link: string): Promise<[number, number]> {
  const { open }: typeof import("ndnseal") = await import(entry);
  const publication = await open(link);
  const began = performance.now();
  await publication.stream().pipeTo(new WritableStream());
  publication.close();
  return [publication.info.size, performance.now() - began];
}

/** The resident bytes of a process that are not pages of files, such as its code. */
function privateMemory(pid: number): number {
  const path = `/proc/${pid}/status`;
  const status = fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
  return sum([...status.matchAll(/^Rss(?:Anon|Shmem):\s+(\d+)/gm)].map(([, it]) => 1024 * Number(it)));
}

function row(what: string, figure: string): void {
  console.log(`| ${what} | ${figure} |`);
}

function speed(bytes: number, milliseconds: number): string {
  return `${(bytes / milliseconds / 1e3).toFixed(0)} MB/s`;
}

function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
