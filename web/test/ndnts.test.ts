// NDNts, an independent implementation, as a consumer on our WebSocket face.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { consume } from "@ndn/endpoint";
import { Component, Name } from "@ndn/packet";
import { WsTransport } from "@ndn/ws-transport";

import { Lab, noise } from "./lab.js";

const VERSION = 0x36;
const SEGMENT = 0x32;

const lab = new Lab();
after(() => lab.close());

test("NDNts fetches every segment of a file through a WebSocket face", async (t) => {
  lab.write("sample", noise(200_000));
  lab.run("sign sample --name /lab/data/sample --version 7 --key data.key");
  const face = await WsTransport.createFace({}, await lab.forwardTo("put sample"));
  t.after(() => face.close());

  const name = new Name("/lab/data/sample").append(new Component(VERSION, Uint8Array.of(7)));
  const fetchSegment = (index: number) =>
    consume(name.append(new Component(SEGMENT, Uint8Array.of(index))), { retx: 5 });
  const last = (await fetchSegment(0)).finalBlockId!;
  assert.equal(last.type, SEGMENT);
  const segments = await Promise.all(Array.from({ length: last.value[0]! + 1 }, (_, it) => fetchSegment(it)));
  assert.ok(Buffer.concat(segments.map((data) => data.content)).equals(lab.read("sample")));
});
