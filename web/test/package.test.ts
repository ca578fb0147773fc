// The package in Node.js, imported as its users import it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { after, test } from "node:test";

import { type ErrorKind, open, type OpenOptions, type Progress, verify } from "ndnseal";
import { WebSocket } from "ws";

import { freePorts, Lab, noise, table, WEB } from "./lab.js";

const lab = new Lab();
after(() => lab.close());
const weights = noise(3_000_000);
lab.write("survey/empty", "");
// Numbers are stored in byte planes, and text with zstd alone.
lab.write("survey/floats", new Uint8Array(Float32Array.from(noise(200_000), (it, at) => Math.sin(it + at)).buffer));
lab.write("survey/readings.csv", table(50_000));
lab.write("survey/weights.bin", weights);
fs.symlinkSync("weights.bin", lab.path("survey/latest"));
lab.write("note", "first");
lab.run("repo add survey --repo r --name /lab/data/survey --key data.key");
const origins = await lab.startNginx();
const forwarder = await lab.forwardTo("serve r");
const trust = [lab.read("lab.cert")];

const from = (...sources: string[]): OpenOptions => ({ sources, trust, WebSocket });
const failing = (kind: ErrorKind, message = /./) => ({ name: "NdnsealError", kind, message });
const blob = (name: string) => new Blob([lab.read(name)]);

async function readAll(name: string, options: OpenOptions): Promise<Buffer> {
  const publication = await open(name, options);
  return Buffer.from(await publication.read().finally(() => publication.close()));
}

const SOURCES = {
  nginx: [`${origins.mirror}/r`],
  "a server that ignores Range": [`${origins.mirror}/whole/r`],
  "a forwarder": [forwarder],
  "both kinds of source": [forwarder, `${origins.mirror}/r`],
};
for (const [kind, sources] of Object.entries(SOURCES)) {
  test(`a folder is listed and read from ${kind}`, async (t) => {
    const link = lab.run("link /lab/data/survey --trust lab.cert", ...sources.flatMap((it) => ["--connect", it]));
    const survey = await open(link, { WebSocket });
    t.after(() => survey.close());
    assert.deepEqual(survey.info.chain.map((key) => key.identity), ["/lab/data", "/lab"]);
    const listed = [...survey.entries()].map((entry) => `${entry.kind} ${entry.path}`);
    assert.deepEqual(listed, ["file empty", "file floats", "link latest", "file readings.csv", "file weights.bin"]);

    const files = ["empty", "floats", "latest", "readings.csv"].map(async (path) => {
      assert.ok(lab.read(`survey/${path}`).equals(await survey.read({ path })), path);
    });
    const ranges = [[0, 1], [5, 5], [8000, 20_000], [2_999_999, 9_000_000]].map(async ([start, end]) => {
      const part = await survey.read({ path: "weights.bin", start, end });
      assert.ok(weights.subarray(start, end).equals(part), `${start} to ${end}`);
    });
    await Promise.all([...files, ...ranges]);
  });
}

test("every scheme and kind of algorithm verifies, online and offline", async () => {
  const kinds = ["ed25519 per-segment", "ecdsa-p256 sha256-merkle", "ml-dsa-87 blake3-merkle"];
  const checks = kinds.map(async (kind, number) => {
    const [algorithm, scheme] = kind.split(" ");
    const [file, name] = [`f${number}`, `/lab/f${number}`];
    lab.write(file, noise(number * 50_000));
    lab.run(`key new ${name} --out ${file} --issuer lab.key --alg ${algorithm}`);
    lab.run(`sign ${file} --name ${name} --key ${file}.key --scheme ${scheme}`);
    lab.run(`repo add ${file} --repo ${file}.repo`);
    assert.ok(lab.read(file).equals(await readAll(name, from(`${origins.mirror}/${file}.repo`))), kind);
    assert.equal((await verify(blob(file), blob(`${file}.seal`), { trust, name })).name, name);
  });
  await Promise.all(checks);
});

test("tags, withdrawals and rollbacks are decided as by the program", async () => {
  const add = (version: number) => {
    lab.write("note", `note ${version}`);
    lab.run(`repo add note --repo notes --name /lab/data/note --version ${version} --key data.key`);
  };
  const read = async (repository: string, name = "/lab/data/note", tag?: string) =>
    String(await readAll(name, { ...from(`${origins.mirror}/${repository}`), tag }));
  add(1);
  fs.cpSync(lab.path("notes"), lab.path("stale"), { recursive: true });
  add(2);
  add(3);
  lab.run("repo tag /lab/data/note/v=1 stable --repo notes --key data.key");
  lab.run("repo withdraw /lab/data/note/v=3 --repo notes --key data.key");

  assert.equal(await read("notes"), "note 2");
  await assert.rejects(read("stale"), failing("refused", /seen here before/));
  await assert.rejects(read("notes", "/lab/data/note/v=3"), failing("withdrawn"));
  assert.equal(await read("notes", "/lab/data/note", "stable"), "note 1");
  const link = lab.run(`link /lab/data/note --tag stable --trust lab.cert --connect ${origins.mirror}/notes`);
  assert.equal(String(await readAll(link, {})), "note 1");
  await assert.rejects(open(link, { maxAge: 1000 }), failing("refused", /freshness/));
});

test("a stream gives only a right beginning of a damaged file, and then fails", async (t) => {
  lab.run("repo add survey/weights.bin --repo damaged --name /lab/data/weights --key data.key");
  lab.damage("damaged");
  const publication = await open("/lab/data/weights", from(`${origins.mirror}/damaged`));
  t.after(() => publication.close());
  const [pieces, refused]: [Uint8Array[], number[]] = [[], []];
  const stream = publication.stream({ onProgress: (it: Progress) => refused.push(...it.refused) });
  await assert.rejects(stream.pipeTo(new WritableStream({ write: (it) => void pieces.push(it) })), failing("forged"));
  const given = Buffer.concat(pieces);
  assert.ok(given.equals(weights.subarray(0, given.length)));
  assert.ok(refused.length > 0 && given.length <= Math.min(...refused) * 8192);
});

test("a read goes on when its forwarder comes back, and ends when it is aborted", async (t) => {
  lab.write("long", noise(12_000_000));
  lab.run("sign long --name /lab/data/long --key data.key");
  const url = `ws://127.0.0.1:${(await freePorts(1))[0]}`;
  const first = await lab.start(`put long --listen ${url}`);
  const publication = await open("/lab/data/long", { ...from(url), timeout: 60_000 });
  t.after(() => publication.close());
  await Promise.all([once(first, "exit"), first.kill()]);

  const aborter = new AbortController();
  const [aborted, patient] = [publication.read({ signal: aborter.signal }), publication.read()];
  setTimeout(() => aborter.abort(), 50);
  await assert.rejects(aborted, { name: "AbortError" });
  await lab.start(`put long --listen ${url}`);
  assert.ok(lab.read("long").equals(await patient));
});

test("wrong arguments and wrong anchors get a sentence", async () => {
  const mirror = `${origins.mirror}/r`;
  lab.run("key new /lab --out other");
  await assert.rejects(open("/lab/a", { ...from(forwarder), signal: AbortSignal.abort() }), { name: "AbortError" });
  const link = lab.run(`link /lab/data/survey --trust lab.cert --connect ${mirror}`);
  await assert.rejects(open(link, { trust: [lab.read("other.cert")] }), failing("refused"));
  await assert.rejects(open(link.replace(/,(.)/, (_, it) => (it === "A" ? ",B" : ",A"))), failing("refused", /anchor/));
  await assert.rejects(open("/lab/data/survey", { sources: [mirror] }), failing("link"));
  await assert.rejects(open("/lab/a", { sources: [mirror], trust: ["text"] }), failing("usage", /certificate/));
  await assert.rejects(open("/lab/a", from(mirror.replace("//", "//ann:secret@"))), failing("usage", /^(?!.*secret)/));
  await assert.rejects(open("/lab/a", from(`${origins.mirror}/nothing`)), failing("not-found"));
  await assert.rejects(verify(blob("note"), blob("note"), { trust }), failing("forged", /seal/));

  const survey = await open(link);
  await assert.rejects(survey.read(), failing("usage", /is a folder/));
  await assert.rejects(survey.read({ path: "../lab.key" }), failing("not-found"));
  await assert.rejects(survey.read({ path: "latest", start: 3_000_000 }), failing("usage", /has only/));
  await assert.rejects(survey.read({ path: "latest", start: -1 }), failing("usage"));
  survey.close();
  await assert.rejects(survey.read({ path: "latest" }), failing("usage", /closed/));
});

test("the module holds no call of a clock that WebAssembly lacks", () => {
  const module = fs.readFileSync(`${WEB}/dist/lib/generated/ndnseal_bg.wasm`);
  assert.ok(!module.includes("time not implemented on this platform"));
});

test("the manual's example runs, and leaves nothing that keeps Node.js alive", () => {
  const [, example] = /```js\n([^]*?)```/.exec(fs.readFileSync(`${WEB}/../docs/browser.md`, "utf8"))!;
  const link = lab.run(`link /lab/data/survey --trust lab.cert --connect ${forwarder}`);
  fs.mkdirSync(lab.path("node_modules"));
  fs.symlinkSync(WEB, lab.path("node_modules/ndnseal"));
  lab.write("example.mjs", example!);
  execFileSync(process.execPath, ["--experimental-websocket", "example.mjs", link], { cwd: lab.folder });
  assert.ok(lab.read("readings.csv").equals(lab.read("survey/readings.csv")));
});
