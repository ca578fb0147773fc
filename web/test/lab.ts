// A folder with keys and servers for one test file. NDNSEAL names the program.

import { type ChildProcess, execFileSync, spawn, type StdioOptions } from "node:child_process";
import { createCipheriv } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { type BrowserContext, chromium } from "playwright-core";

export const WEB = fileURLToPath(new URL("..", import.meta.url));
const PROGRAM = resolve(process.env.NDNSEAL ?? join(WEB, "../target/debug/ndnseal"));
export const CHROMIUM_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/** One nginx, which serves the page from one origin and the lab's folder from three others. */
export interface Origins {
  page: string;
  mirror: string;
  withoutCors: string;
  slow: string;
}

export class Lab {
  readonly folder = fs.mkdtempSync(join(tmpdir(), "ndnseal-web-"));
  readonly #children: ChildProcess[] = [];
  readonly #servers: Server[] = [];
  #browser?: BrowserContext;

  /** Makes the anchor `lab` and the key `data`, which it certifies. */
  constructor() {
    for (const kind of ["STATE", "CACHE", "CONFIG"]) process.env[`XDG_${kind}_HOME`] = this.path(kind);
    // A failed set-up never reaches `close`.
    process.on("exit", () => this.#children.forEach((child) => child.kill()));
    this.run("key new /lab --out lab");
    this.run("key new /lab/data --out data --issuer lab.key");
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  read(name: string): Buffer<ArrayBuffer> {
    return fs.readFileSync(this.path(name));
  }

  write(name: string, contents: Uint8Array | string): void {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), contents);
  }

  /** Runs the program, with a memory that is not the package's. */
  run(line: string, ...more: string[]): string {
    const options = { ...this.#options(), encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync(PROGRAM, [...line.split(" "), ...more], options).trim();
  }

  /** Starts a process that ends with the lab. */
  spawn(program: string, flags: string[], stdio: StdioOptions): ChildProcess {
    const child = spawn(program, flags, { ...this.#options(), stdio });
    this.#children.push(child);
    return child;
  }

  /** Starts the program, and waits until it is ready. */
  async start(line: string): Promise<ChildProcess> {
    const child = this.spawn(PROGRAM, ["--quiet", ...line.split(" ")], ["ignore", "pipe", "inherit"]);
    for await (const printed of createInterface(child.stdout!)) if (printed.startsWith("ready")) return child;
    throw new Error(`ndnseal ${line} ended before it was ready`);
  }

  /** Starts `forward` with a WebSocket face, and behind it `command`. Returns the face's URL. */
  async forwardTo(command: string): Promise<string> {
    const [port] = await freePorts(1);
    const [socket, url] = [`unix://${this.path(`${port}.sock`)}`, `ws://127.0.0.1:${port}`];
    await this.start(`forward --listen ${socket} --listen ${url}`);
    await this.start(`${command} --connect ${socket}`);
    return url;
  }

  /** The address of a server that hangs up on everyone. */
  async deadAddress(): Promise<string> {
    const server = await listen();
    this.#servers.push(server.on("connection", (socket) => socket.destroy()));
    return `127.0.0.1:${portOf(server)}`;
  }

  async startNginx(): Promise<Origins> {
    const ports = await freePorts(4);
    const [page, mirror, withoutCors, slow] = ports.map((port) => `127.0.0.1:${port}`);
    const cors = "add_header Access-Control-Allow-Origin * always;";
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    this.write(
      "nginx.conf",
      `daemon off; master_process off; pid nginx.pid; events {}
       http {
         ${temporary.map((kind) => `${kind}_temp_path temporary;`).join(" ")}
         include /etc/nginx/mime.types; default_type application/octet-stream;
         access_log off; log_not_found off; sendfile on; gzip on; root .;
         server { listen ${page}; root "${join(WEB, "dist")}"; }
         server { listen ${mirror}; ${cors} location /whole/ { max_ranges 0; alias ./; } }
         server { listen ${withoutCors}; }
         server { listen ${slow}; ${cors} limit_rate 500k; }
       }`,
    );
    const flags = ["-e", "stderr", "-c", "nginx.conf", "-p", this.folder];
    const nginx = this.spawn("nginx", flags, "inherit");
    while (!(await isListening(ports.at(-1)!))) {
      if (nginx.exitCode !== null) throw new Error("nginx did not start");
      await sleep(20);
    }
    const [a, b, c, d] = [page, mirror, withoutCors, slow].map((host) => `http://${host}`);
    return { page: a!, mirror: b!, withoutCors: c!, slow: d! };
  }

  async startChromium(): Promise<BrowserContext> {
    this.#browser = await chromium.launchPersistentContext(this.path("profile"), {
      executablePath: chromiumPath(),
      args: CHROMIUM_FLAGS,
      downloadsPath: this.path("downloads"),
      viewport: { width: 780, height: 600 },
    });
    this.#browser.setDefaultTimeout(60_000);
    return this.#browser;
  }

  /** Flips a bit in the middle of the largest file of content in `repository`. */
  damage(repository: string): void {
    const paths = fs.readdirSync(this.path(repository), { recursive: true, encoding: "utf8" });
    const packs = paths.filter((path) => /^(packs|objects)\/.*\//.test(path));
    const files = packs.map((path) => this.path(join(repository, path)));
    const [largest] = files.toSorted((a, b) => fs.statSync(b).size - fs.statSync(a).size);
    const bytes = fs.readFileSync(largest!);
    bytes[bytes.length >> 1]! ^= 1;
    fs.rmSync(largest!);
    fs.writeFileSync(largest!, bytes);
  }

  async close(): Promise<void> {
    await this.#browser?.close();
    for (const server of this.#servers) server.close();
    const running = this.#children.filter((child) => child.kill());
    await Promise.all(running.map((child) => once(child, "exit")));
    fs.rmSync(this.folder, { recursive: true, maxRetries: 5 });
  }

  #options() {
    return { cwd: this.folder, env: { ...process.env, XDG_STATE_HOME: this.path("publisher") } };
  }
}

/** CHROMIUM may name the browser. */
export function chromiumPath(): string {
  const candidates = process.env.PATH?.split(":").map((folder) => join(folder, "chromium"));
  return process.env.CHROMIUM ?? candidates?.find((path) => fs.existsSync(path)) ?? "chromium";
}

/** Bytes that do not compress, and are the same for the same seed. */
export function noise(size: number, seed = 0): Buffer {
  return createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(size));
}

/** Lines that compress as a log does. */
export function table(rows: number): string {
  return Array.from({ length: rows }, (_, row) => `${row},station-${row % 97},${(row * 7919) % 1009}\n`).join("");
}

export async function freePorts(count: number): Promise<number[]> {
  const servers = await Promise.all(Array.from({ length: count }, listen));
  const ports = servers.map(portOf);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

async function listen(): Promise<Server> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
}

function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}

function isListening(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
