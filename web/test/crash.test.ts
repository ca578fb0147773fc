// A panic spoils the module for its whole process, so this test has a file of its own.

import assert from "node:assert/strict";
import { test } from "node:test";

import { load, open } from "ndnseal";
import { WebSocket } from "ws";

import { Comparison } from "../dist/lib/generated/ndnseal.js";
import { Host } from "../dist/lib/host.js";
import { Lab } from "./lab.js";

test("a panic fails the calls that are waiting, and later ones", async (t) => {
  const lab = new Lab();
  t.after(() => lab.close());
  lab.write("note", "text");
  lab.run("sign note --name /lab/note --key lab.key");
  const options = { trust: [lab.read("lab.cert")], sources: [`ws://${await lab.deadAddress()}`], WebSocket };
  await load();
  const waiting = open("/lab/note", options);
  await new Promise(setImmediate);

  const host = new Host({ list: () => [], read: () => undefined, write() {}, remove() {} }, {});
  const unfinished = new Comparison(host, lab.read("note.seal"), 4, options.trust, []);
  assert.throws(() => unfinished.finish(), WebAssembly.RuntimeError);
  await assert.rejects(waiting, { kind: "internal", message: /compares the whole file/ });
  await assert.rejects(open("/lab/note", options), { kind: "internal" });
});
