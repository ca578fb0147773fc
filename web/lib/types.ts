/** A version that the trust policy has accepted. */
export interface Version {
  /** Without the version. */
  readonly name: string;
  readonly version: bigint;
  /** The key that signed, then its issuers. The last is the anchor. */
  readonly chain: readonly [Key, ...Key[]];
  /** The signed hash in hexadecimal. By default a file's is what `b3sum` prints. */
  readonly root: string;
  /** The bytes of the file, or of all files of a folder. */
  readonly size: number;
  readonly isFolder: boolean;
  readonly date?: Date;
  /** The publisher's note. */
  readonly message?: string;
  /** When the version or one of its certificates expires. */
  readonly validUntil: Date;
}

export interface Key {
  readonly identity: string;
  readonly key: string;
  readonly algorithm: string;
}

/** One path of a folder. Paths and targets come from the network, so show them only as text. */
export interface Entry {
  /** Bytes that are not UTF-8 are replaced. */
  readonly path: string;
  /** Its place in the listing, from 0. */
  readonly position: number;
  readonly kind: "file" | "folder" | "link";
  readonly size: number;
  readonly target?: string;
}

/** What has happened to the segments of one read, which are numbered from 0. */
export interface Progress {
  /** How many the read has. */
  readonly segments: number;
  /** Those that have been verified since the last report, in any order. */
  readonly verified: Uint32Array;
  /** Those of which a copy has been refused since then. A genuine copy may still come. */
  readonly refused: Uint32Array;
  /** All copies that have been refused so far. */
  readonly refusedCopies: number;
}

/** Small records with names such as `lists/3f2a-91c0`: revocations, tags and the versions seen. */
export interface Memory {
  /** The last steps of the names directly under `folder`. */
  list(folder: string): string[];
  read(name: string): Uint8Array | undefined;
  /** Writes a record whole, or not at all. */
  write(name: string, record: Uint8Array): void;
  remove(name: string): void;
}

/** The contents of a file that `ndnseal` wrote. */
export type FileContents = Uint8Array | string;

export interface CommonOptions {
  /** By default `localStorage` in a browser, and in Node.js the folder that the program uses. */
  memory?: Memory;
  /** Is told of a source that fails while another works. By default, `console.warn`. */
  onWarning?: (message: string) => void;
}

export interface OpenOptions extends CommonOptions {
  /** Certificate files. A name needs them, and they take the place of a link's anchor. */
  trust?: readonly FileContents[];
  /** `https`, `http`, `wss` or `ws` URLs. A name needs them, and they add to a link's. */
  sources?: readonly string[];
  signal?: AbortSignal;
  /** Opens the version that this tag points to. */
  tag?: string;
  /** Milliseconds to go on with no progress: 15,000 by default. */
  timeout?: number;
  /** Opens only a version that a freshness statement of at most so many milliseconds names. */
  maxAge?: number;
  /** For Node.js 20, which has no `WebSocket` of its own: that of the package `ws`. */
  WebSocket?: new (url: string) => unknown;
}

export interface WorkOptions {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface ReadOptions extends WorkOptions {
  /** The file, if the publication is a folder. Links are followed. */
  path?: string | Entry;
  /** The offset of the first byte. */
  start?: number;
  /** The offset after the last byte. One past the end of the file means its end. */
  end?: number;
}

export interface VerifyOptions extends CommonOptions, WorkOptions {
  /** Certificate files. */
  trust: readonly FileContents[];
  /** Files of revocation lists, beside the remembered ones. */
  revoked?: readonly FileContents[];
  /** The name that the seal must be for, or a prefix. It is needed unless a trusted key itself signed. */
  name?: string;
}
