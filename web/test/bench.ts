// Prints the size of the WebAssembly module, and its speed and memory in headless Chromium and in
// Node.js. The arguments are the size of the large file in MiB, and the number of runs. It needs Linux.

/* oxlint-disable no-await-in-loop -- Each run is measured alone. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, gzipSync } from "node:zlib";

import { DevTools } from "./devtools.js";
import { Lab, noise, table, WEB } from "./lab.js";

const MEBIBYTES = Number(process.argv[2] ?? 1024);
const RUNS = Number(process.argv[3] ?? 3);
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
  const { product } = await browser.send("Browser.getVersion");
  console.log(`| ${product}, Node.js ${process.version} | Verified | Bare \`fetch\` |\n|---|--:|--:|`);
  const module = fs.readFileSync(join(WEB, "dist/lib/generated/ndnseal_bg.wasm"));
  const sizes = [module, gzipSync(module, { level: 9 }), brotliCompressSync(module)];
  row("The module: plain, gzip, Brotli", sizes.map((it) => `${(it.length / 1e3).toFixed(0)} kB`).join(", "));

  // Saving comes first, so that no other work has raised the memory.
  const [size, bare] = [MEBIBYTES * 2 ** 20, `${origins.mirror}/large`];
  await browser.open(`${origins.page}/#${link("large")}`);
  await browser.evaluate(awaitSuccess);
  const downloads = { behavior: "allow", downloadPath: lab.path("saved"), eventsEnabled: true };
  await browser.send("Browser.setDownloadBehavior", downloads);
  const timeSaving = async (start: () => Promise<void>): Promise<Timing> => {
    const began = performance.now();
    const saving = new Promise((ended) => {
      browser.on("Browser.downloadProgress", ({ state }) => state !== "inProgress" && ended(state));
    });
    await start();
    assert.equal(await saving, "completed");
    const took = performance.now() - began;
    assert.equal(fs.statSync(lab.path("saved/large")).size, size);
    fs.rmSync(lab.path("saved/large"));
    return [size, took];
  };
  const endSampling = await sampleMemory(browser);
  const saved = await speed(() =>
    timeSaving(async () => {
      await browser.evaluate(() => document.querySelector<HTMLElement>("#list button")!.click());
      await browser.evaluate(awaitSuccess);
    }),
  );
  const [peakOfTab, peakOfAll] = endSampling();
  const savedBare = await speed(() => timeSaving(() => browser.evaluate(saveBare, origins.page, bare, size)));
  row(`The page saves ${MEBIBYTES} MiB from nginx`, saved, savedBare);
  row("Peak memory of its tab", `${(peakOfTab / 1e6).toFixed(0)} MB`);
  row("Peak memory of the whole browser, above idle", `${(peakOfAll / 1e6).toFixed(0)} MB`);

  const inPage = (subject: string) => speed(() => browser.evaluate(drain, `${origins.page}/lib/browser.js`, subject));
  const large = link("large");
  row("A stream from nginx", await inPage(large), await speed(() => browser.evaluate(drainBare, bare, size)));
  row("The same in Node.js", await speed(() => drain("ndnseal", large)), await speed(() => drainBare(bare, size)));
  row("A stream of text, which is stored compressed", await inPage(link("table")));
  row("A stream over WebSocket, through `forward`", await inPage(link("small", forwarder)));
} finally {
  await lab.close();
}

/** Bytes, and the milliseconds that they took. */
type Timing = [number, number];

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

async function drain(entry: string, link: string): Promise<Timing> {
  const { open }: typeof import("ndnseal") = await import(entry);
  const publication = await open(link);
  const began = performance.now();
  await publication.stream().pipeTo(new WritableStream());
  publication.close();
  return [publication.info.size, performance.now() - began];
}

async function drainBare(url: string, size: number): Promise<Timing> {
  const began = performance.now();
  await (await fetch(url, { cache: "no-store" })).body!.pipeTo(new WritableStream());
  return [size, performance.now() - began];
}

/** Runs in the page, and saves as the page does, with nothing verified. */
async function saveBare(page: string, url: string, size: number): Promise<void> {
  const { save } = await import(`${page}/page/save.js`);
  const { body } = await fetch(url, { cache: "no-store" });
  await save("large", size, () => body);
}

/** Samples until the result is called. That gives the peak of the tab, and of all processes above idle. */
async function sampleMemory(browser: DevTools): Promise<() => [number, number]> {
  const processes: { id: number; type: string }[] = (await browser.send("SystemInfo.getProcessInfo")).processInfo;
  const memory = () => processes.map(({ id }) => privateMemory(id));
  const idle = sum(memory());
  let [peakOfTab, peakOfAll] = [0, 0];
  const sampler = setInterval(() => {
    const each = memory();
    peakOfAll = Math.max(peakOfAll, sum(each));
    peakOfTab = Math.max(peakOfTab, ...each.filter((_, it) => processes[it]!.type === "renderer"));
  }, 50).unref();
  return () => {
    clearInterval(sampler);
    return [peakOfTab, peakOfAll - idle];
  };
}

/** The resident bytes of a process that are not pages of files, such as its code. */
function privateMemory(pid: number): number {
  const path = `/proc/${pid}/status`;
  const status = fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
  return sum([...status.matchAll(/^Rss(?:Anon|Shmem):\s+(\d+)/gm)].map(([, it]) => 1024 * Number(it)));
}

function row(what: string, verified: string, bare = ""): void {
  console.log(`| ${what} | ${verified} | ${bare} |`);
}

/** The median, and the range. */
async function speed(run: () => Promise<Timing>): Promise<string> {
  const rates = [];
  while (rates.length < RUNS) {
    const [bytes, milliseconds] = await run();
    rates.push(Math.round(bytes / milliseconds / 1e3));
  }
  rates.sort((a, b) => a - b);
  return `${rates[RUNS >> 1]} MB/s (${rates[0]}–${rates.at(-1)})`;
}

function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
