// NDNCERT between ndnseal and NDNts, each as client and as authority, over Unix sockets.
// The one argument is the path of the ndnseal program.

import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Forwarder, type FwFace, FwPacket } from "@ndn/fw";
import { Certificate, createVerifier, generateSigningKey } from "@ndn/keychain";
import { L3Face, StreamTransport } from "@ndn/l3face";
import * as ndncert from "@ndn/ndncert";
import { UnixTransport } from "@ndn/node-transport";
import { Data, FwHint, Interest, Name } from "@ndn/packet";
import { Decoder, Encoder } from "@ndn/tlv";

type Line = Record<string, unknown>;

/** Only turns a hang into a failure. */
const PATIENCE_MS = 120_000;
const DAY_MS = 86_400_000;

const program = process.argv[2];
const folder = await mkdtemp(join(tmpdir(), "ndncert-"));

/** A running ndnseal command, and the JSON lines that it prints. */
class Command {
  readonly child: ChildProcessWithoutNullStreams;
  private readonly lines: AsyncIterator<string>;

  constructor(line: string) {
    const words = line.split(" ").map((word) => word.replace("@", `unix://${folder}/`));
    this.child = spawn(program, [...words, "--json"], { cwd: folder, timeout: PATIENCE_MS });
    this.child.stderr.pipe(process.stderr);
    this.lines = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
  }

  /** The next line that has the field `key`. */
  async next(key: string): Promise<Line> {
    const { done, value } = await this.lines.next();
    assert(!done, `ndnseal ended before it printed "${key}"`);
    const line = JSON.parse(value) as Line;
    return key in line ? line : this.next(key);
  }
}

/** The first certificate in one of ndnseal's files. */
async function readCertificate(file: string): Promise<Certificate> {
  const text = await readFile(join(folder, file), "utf8");
  const base64 = /-----BEGIN NDN CERT-----([^-]+)/.exec(text)?.[1];
  assert(base64, `${file} holds no certificate`);
  return Certificate.fromData(Decoder.decode(Buffer.from(base64, "base64"), Data));
}

async function ourClientAtTheirAuthority(): Promise<void> {
  const fw = Forwarder.create();
  const listener = createServer((socket) => {
    socket.on("error", () => socket.destroy());
    fw.addFace(new L3Face(new StreamTransport(socket, { local: true })));
  });
  await once(listener.listen(join(folder, "theirs")), "listening");

  const [signer, publicKey] = await generateSigningKey("/theirs");
  const cert = await Certificate.selfSign({ privateKey: signer, publicKey });
  await writeFile(join(folder, "theirs.cert"), Encoder.encode(cert.data));
  const prefix = new Name("/theirs");
  const profile = await ndncert.CaProfile.build({
    prefix,
    info: "NDNts",
    probeKeys: [],
    maxValidityPeriod: DAY_MS,
    cert,
    signer,
  });

  // Certificates are reached only through the forwarding hint, as with the C++ authority.
  const issued: Data[] = [];
  const repository = new Name("/repository");
  const pOpts = { fw };
  const hinted = fw.addFace(repositoryFace(issued));
  hinted.addRoute(repository);

  const pin = new ndncert.ServerPinChallenge();
  const server = ndncert.Server.create({
    pOpts,
    profile,
    signer,
    repo: { insert: async (data) => void issued.push(data) },
    repoFwHint: new FwHint(repository),
    challenges: [pin, new ndncert.ServerPossessionChallenge(publicKey)],
  });

  const request = "cert request /theirs/alice --ca theirs.cert --connect @theirs";
  const byPin = new Command(`${request} --out alice`);
  pin.addEventListener("newpin", (event) => {
    byPin.child.stdin.end(`000\n${event.pin}\n`);
  });
  const first = await byPin.next("name");
  assert.deepEqual([first.suite, first.challenge], ["standard", "pin"]);
  const renewed = await new Command(`${request} --out alice`).next("name");
  assert.equal(renewed.challenge, "possession");

  const written = await readCertificate("alice.cert");
  assert.equal(issued.length, 2);
  assert(written.name.equals(issued[1].name));
  await publicKey.verify(written.data);

  const insisting = new Command(`${request} --out other --suite post-quantum`);
  assert.equal((await insisting.next("error")).status, 3);
  server.close();
  listener.close();
  console.log("ndnseal got a certificate from NDNts by PIN, and renewed it by possession");
}

/** A face that answers with the packets in `issued`, whatever route led to it. */
function repositoryFace(issued: readonly Data[]): FwFace.RxTxDuplex {
  return {
    async *duplex(packets) {
      for await (const { l3, token } of packets) {
        if (l3 instanceof Interest) {
          const found = issued.find((data) => data.name.isPrefixOf(l3.name));
          yield* found ? [FwPacket.create(found, token)] : [];
        }
      }
    },
  };
}

async function theirClientAtOurAuthority(): Promise<void> {
  await new Command("key new /ours --out ours --alg ecdsa-p256").next("name");
  const authority = new Command("ca serve --key ours.key --listen @ours");
  try {
    await authority.next("ready");
    const fw = Forwarder.create();
    await UnixTransport.createFace({ fw }, join(folder, "ours"));
    const cOpts = { fw };
    const anchor = await readCertificate("ours.cert");
    const caCertFullName = await anchor.data.computeFullName();
    const profile = await ndncert.retrieveCaProfile({ cOpts, caCertFullName });

    const request = async (identity: string, challenge: ndncert.ClientChallenge) => {
      const [privateKey, publicKey] = await generateSigningKey(identity);
      const challenges = [challenge];
      const options = { cOpts, profile, privateKey, publicKey, challenges };
      const cert = await ndncert.requestCertificate(options);
      assert(publicKey.name.isPrefixOf(cert.name) && cert.validity.includes(Date.now()));
      await (await createVerifier(anchor)).verify(cert.data);
      return new ndncert.ClientPossessionChallenge(cert, privateKey);
    };
    const byPin = new ndncert.ClientPinChallenge(async ({ challengeStatus }) =>
      challengeStatus === "need-code" ? "wrong" : String((await authority.next("pin")).pin),
    );
    const byPossession = await request("/ours/bob", byPin);
    await request("/ours/bob", byPossession);
    await assert.rejects(request("/ours/carol", byPossession), /error 5/);
    await assert.rejects(request("/elsewhere", byPin), /error 5/);
  } finally {
    authority.child.kill();
  }
  const { certificates } = await new Command("ca list --key ours.key").next("certificates");
  const challenges = (certificates as Line[]).map((issue) => issue.challenge);
  assert.deepEqual(challenges, ["pin", "possession"]);
  console.log("NDNts got a certificate from ndnseal by PIN, and another by possession");
}

try {
  await ourClientAtTheirAuthority();
  await theirClientAtOurAuthority();
} finally {
  await rm(folder, { recursive: true });
}
// NDNts keeps trying to reconnect its face.
process.exit(0);
