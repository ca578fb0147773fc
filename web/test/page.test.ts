// The page in headless Chromium. Each state that is reached leaves a picture in web/screenshots.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { after, afterEach, beforeEach, test } from "node:test";

import type { Page } from "playwright-core";

import { Lab, noise, table, WEB } from "./lab.js";

const MARKUP = `<img src=x onerror="document.title='run'">.html`;
const REVERSED = "photo\u202egpj.exe";

const lab = new Lab();
after(() => lab.close());
lab.write("survey/README.md", "# Survey\n");
lab.write("survey/readings/2026.csv", table(100_000));
lab.write("survey/weights.bin", noise(4_000_000));
lab.write("large", noise(34 << 20, 1));
lab.write("sample", noise(1_500_000, 2));
lab.run("repo add survey --repo r --name /lab/data/survey --key data.key --expires 1d --message", "Spring survey");
lab.run("repo add large --repo r --name /lab/data/large --key data.key");
lab.run("sign sample --name /lab/data/sample --key data.key");
const origins = await lab.startNginx();
const browser = await lab.startChromium();
const ANCHOR = lab.run(`link /lab/data/survey --trust lab.cert --connect ${origins.mirror}/r`).split(",")[1]!;

let page: Page;
let downloads: number;
let problems: string[];

beforeEach(async () => {
  [page, downloads, problems] = [await browser.newPage(), 0, []];
  page.on("download", () => downloads++);
  page.on("pageerror", (error) => problems.push(error.message));
});

afterEach(async () => {
  await page.evaluate(() => localStorage.clear());
  await page.close();
  assert.deepEqual(problems, []);
});

async function visit(name: string, ...sources: string[]): Promise<void> {
  await page.goto("about:blank");
  await page.goto(`${origins.page}/#ndnseal:${name},${ANCHOR},${sources.join(",")}`);
}

/** Waits until nothing is running and something has ended, and checks what the page then says. */
async function expectOutcome(state: string, tone: "good" | "bad" | "plain", text: RegExp): Promise<void> {
  const status = page.locator("#status:not([data-tone=busy])");
  await status.waitFor();
  await photograph(state);
  assert.match(await status.innerText(), text);
  assert.equal(await status.getAttribute("data-tone"), tone);
}

async function photograph(state: string): Promise<void> {
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.screenshot({ path: join(WEB, "screenshots", `${state}.png`), fullPage: true });
}

function saveButton(path: string) {
  return page.getByRole("button", { name: `Save ${path}`, exact: true });
}

async function expectSaved(start: () => Promise<void>, name: string, original: string): Promise<void> {
  const [download] = await Promise.all([page.waitForEvent("download"), start()]).catch(async (cause) => {
    throw new Error(`nothing was saved, and the page says: ${await page.innerText("#status")}`, { cause });
  });
  assert.equal(download.suggestedFilename(), name);
  assert.ok(fs.readFileSync(await download.path()).equals(lab.read(original)));
}

function countDrafts(): Promise<number> {
  return page.evaluate(async () => {
    const root = await navigator.storage.getDirectory();
    const drafts = await root.getDirectoryHandle("ndnseal-drafts", { create: true });
    let count = 0;
    for await (const _ of drafts.keys()) count++;
    return count;
  });
}

async function drop(...names: string[]): Promise<void> {
  const session = await browser.newCDPSession(page);
  const data = { items: [], files: names.map((name) => lab.path(name)), dragOperationsMask: 1 };
  await session.send("Input.dispatchDragEvent", { type: "dragEnter", x: 99, y: 40, data });
  await session.send("Input.dispatchDragEvent", { type: "dragOver", x: 99, y: 40, data });
  await session.send("Input.dispatchDragEvent", { type: "drop", x: 99, y: 40, data });
}

test("a folder from nginx is listed, and its files are saved", async () => {
  const held = page.getByText("Checking the signature").waitFor().then(() => photograph("opening"));
  await page.route(`${origins.mirror}/**`, (route) => held.then(() => route.continue()), { times: 1 });
  await page.goto(lab.run(`link /lab/data/survey --trust lab.cert --connect ${origins.mirror}/r --page ${origins.page}/`));
  await expectOutcome("opened", "good", /signature is good/);
  assert.match(await page.innerText("#facts"), /Spring survey[^]*\/lab\/data, certified by \/lab[^]*ml-dsa/i);
  assert.deepEqual(await page.locator("#list bdi").allInnerTexts(), ["README.md", "readings/2026.csv", "weights.bin"]);
  await expectSaved(() => saveButton("readings/2026.csv").click(), "2026.csv", "survey/readings/2026.csv");
  await expectSaved(() => saveButton("weights.bin").click(), "weights.bin", "survey/weights.bin");
  await expectOutcome("saved", "good", /weights.bin is verified[^]*\b(\d+) of \1 segments verified/);
});

test("a file comes over WebSocket through a forwarder", async () => {
  await visit("/lab/data/sample", await lab.forwardTo("put sample"));
  await expectSaved(() => saveButton("sample").click(), "sample", "sample");
  await expectOutcome("websocket", "good", /184 of 184 segments verified/);
});

test("a download that is cancelled leaves nothing, and a large one then succeeds", async () => {
  await visit("/lab/data/large", `${origins.slow}/r`);
  await saveButton("large").click();
  await page.getByText(/^(\d{3}|\d,\d{3}) of 4,352 segments/).waitFor();
  await photograph("saving");
  // Saving has moved the focus to the progress, where the one button is Cancel.
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expectOutcome("cancelled", "plain", /Nothing was saved/);
  await page.locator("#files:not([inert])").waitFor();
  assert.deepEqual([downloads, await countDrafts()], [0, 0]);
  assert.ok(await saveButton("large").evaluate((button) => button === document.activeElement));

  await visit("/lab/data/large", `${origins.mirror}/r`);
  await expectSaved(() => saveButton("large").click(), "large", "large");
  assert.equal(await countDrafts(), 1, "it went by way of the disk");
});

test("a large file that is damaged, or does not fit, leaves no draft", async () => {
  lab.run("repo add large --repo rotten --name /lab/data/rotten --key data.key");
  lab.damage("rotten");
  await visit("/lab/data/rotten", `${origins.mirror}/rotten`);
  const drafts = await countDrafts();
  await saveButton("rotten").click();
  await expectOutcome("forged-large", "bad", /not what the publisher signed[^]*Nothing was saved/);

  const session = await browser.newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: origins.page, quotaSize: 1 << 20 });
  await visit("/lab/data/large", `${origins.mirror}/r`);
  await saveButton("large").click();
  await expectOutcome("no-room", "bad", /cannot store this[^]*no room[^]*Nothing was saved/);
  await session.send("Storage.overrideQuotaForOrigin", { origin: origins.page });
  assert.deepEqual([downloads, await countDrafts()], [0, drafts]);
});

test("a damaged pack saves nothing, unless another source is sound", async () => {
  lab.run("repo add sample --repo sound --name /lab/data/sample --key data.key");
  fs.cpSync(lab.path("sound"), lab.path("damaged"), { recursive: true });
  lab.damage("damaged");
  await visit("/lab/data/sample", `${origins.mirror}/damaged`);
  await saveButton("sample").click();
  await expectOutcome("forged", "bad", /not what the publisher signed[^]*Nothing was saved[^]*refused/);
  assert.equal(downloads, 0);

  await visit("/lab/data/sample", `${origins.mirror}/damaged`, `${origins.slow}/sound`);
  await expectSaved(() => saveButton("sample").click(), "sample", "sample");
  await expectOutcome("mended", "good", /sample is verified/);
});

test("a revoked signer is refused, and stays so at a mirror that hides the list", async () => {
  lab.run("key new /lab/lost --out lost --issuer lab.key");
  lab.run("repo add sample --repo before --name /lab/lost/sample --key lost.key");
  fs.cpSync(lab.path("before"), lab.path("since"), { recursive: true });
  lab.run("cert revoke lost.cert --issuer lab.key --list lab.list");
  lab.run("repo add lab.list --repo since");
  await visit("/lab/lost/sample", `${origins.mirror}/before`);
  await expectOutcome("revoked", "good", /signature is good/);
  await visit("/lab/lost/sample", `${origins.mirror}/since`);
  await expectOutcome("revoked", "bad", /key has been revoked/);
  await visit("/lab/lost/sample", `${origins.mirror}/before`);
  await expectOutcome("revoked", "bad", /key has been revoked/);
  assert.ok(await page.isHidden("#files"));
});

test("an expired version is refused", async () => {
  await page.addInitScript("const real = Date.now; Date.now = () => real() + 2 * 86_400_000");
  await visit("/lab/data/survey", `${origins.mirror}/r`);
  await expectOutcome("expired", "bad", /has expired/);
});

test("a missing CORS header, a dead source, a wrong name and a cut link are told apart", async () => {
  await visit("/lab/data/survey", `${origins.withoutCors}/r`);
  await expectOutcome("cors", "bad", /does not let this page read it[^]*Access-Control-Allow-Origin/);
  const dead = await lab.deadAddress();
  await visit("/lab/data/survey", `http://${dead}/r`);
  await expectOutcome("dead", "bad", /does not answer[^]*Cannot reach http/);
  await visit("/lab/data/survey", `ws://${dead}`);
  await expectOutcome("dead-websocket", "bad", /does not answer[^]*Cannot reach ws/);
  await visit("/lab/data/survey", `http://${dead}/r`, `${origins.mirror}/r`);
  await expectOutcome("one-dead", "good", /signature is good/);
  await visit("/lab/data/other", `${origins.mirror}/r`);
  await expectOutcome("not-found", "bad", /does not have this/);
  await page.goto("about:blank");
  await page.goto(`${origins.page}/#ndnseal:/lab/data/survey,${ANCHOR.slice(0, 20)}`);
  await expectOutcome("cut-link", "bad", /link cannot be read/);
});

test("markup in a path, a message or a file stays text", async () => {
  lab.write(`odd/${MARKUP}`, "<script>document.title = 'run'</script>");
  lab.write(`odd/${REVERSED}`, "");
  lab.write(`odd/${"long".repeat(50)}`, "");
  fs.writeFileSync(Buffer.from(lab.path("odd/z\xe9"), "latin1"), "not UTF-8");
  fs.symlinkSync(MARKUP, lab.path("odd/<b>link"));
  for (let number = 0; number < 250; number++) lab.write(`odd/z/${number}.txt`, `${number}`);
  lab.run("repo add odd --repo r --name /lab/data/odd --key data.key --message", MARKUP);
  await visit("/lab/data/odd", `${origins.mirror}/r`);
  await Promise.all([page.waitForEvent("download"), saveButton(MARKUP).click()]);
  await expectOutcome("markup", "good", /^<img src=x.* is verified/);
  assert.ok((await page.innerText("#facts")).includes(MARKUP));
  assert.ok((await page.innerText("#list")).includes("photo\\u{202e}gpj.exe"));
  assert.deepEqual([await page.title(), await page.locator("main :is(img, b)").count()], ["ndnseal", 0]);

  assert.equal(await page.locator("#list li").count(), 200);
  await page.getByLabel("Find").fill("z\ufffd");
  await saveButton("z\ufffd").click();
  await page.getByText("its downloads (9 B)").waitFor();
});

test("dropped files are verified with no network", async () => {
  await page.goto(origins.page, { waitUntil: "networkidle" });
  await photograph("empty");
  await browser.setOffline(true);
  try {
    await drop("sample.seal", "lab.cert", "sample");
    await expectOutcome("offline-name", "bad", /give the name that you expect/);
    await page.getByLabel("Name that you expect").fill("/lab/data/sample");
    await page.keyboard.press("Enter");
    await expectOutcome("offline", "good", /sample is what the publisher signed/);

    lab.write("altered", lab.read("sample").fill(0, 700_000, 720_000));
    await page.setInputFiles("#file", lab.path("altered"));
    assert.ok(await page.isHidden("#status"));
    await page.getByRole("button", { name: "Check" }).click();
    await expectOutcome("offline-altered", "bad", /in 3 of 184 segments, the first of them at byte 696320/);
    assert.ok(await page.isHidden("#facts"));
  } finally {
    await browser.setOffline(false);
  }
});

test("the keyboard is enough, and a narrow screen needs no scrolling sideways", async () => {
  await page.setViewportSize({ width: 320, height: 640 });
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto(origins.page);
  await page.keyboard.press("Tab");
  await page.keyboard.insertText(`ndnseal:/lab/data/survey,${ANCHOR},${origins.mirror}/r`);
  await page.keyboard.press("Enter");
  await saveButton("README.md").waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await expectSaved(() => page.keyboard.press("Enter"), "README.md", "survey/README.md");
  await page.keyboard.press("Tab");
  await expectSaved(() => page.keyboard.press("Enter"), "2026.csv", "survey/readings/2026.csv");
  await page.click("summary");
  await expectOutcome("narrow", "good", /2026.csv is verified/);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});
