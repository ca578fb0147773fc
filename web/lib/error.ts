/** What went wrong, for a program to act on. */
export type ErrorKind =
  /** The link is cut short or altered. */
  | "link"
  /** What came is not what was signed. */
  | "forged"
  /** A key in the signer's chain is revoked. */
  | "revoked"
  /** The publisher has taken the version back. */
  | "withdrawn"
  /** The version, a certificate or a revocation list has expired. */
  | "expired"
  /** The trust policy refuses the version for another reason, such as a rollback. */
  | "refused"
  /** A web server answers, and the browser does not let this origin read the answer. */
  | "cors"
  /** No source answers. */
  | "unreachable"
  /** The sources answer, and do not have the name or the path. */
  | "not-found"
  /** It takes the program: encrypted content, a live stream, or a source of another kind. */
  | "unsupported"
  /** Versions, revocations or a download cannot be stored. */
  | "storage"
  /** An argument is wrong. */
  | "usage"
  /** A bug has stopped the WebAssembly module. */
  | "internal";

/** Every failure of this package. The message may quote the network, so show it only as text. */
export class NdnsealError extends Error {
  override readonly name = "NdnsealError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
    /** Whether the same request may soon succeed. */
    readonly isTransient = false,
  ) {
    super(message);
  }
}

export function unreachable(url: string, isTransient = false): NdnsealError {
  const isMixed = globalThis.location?.protocol === "https:" && /^(http|ws):/.test(url);
  const advice = isMixed ? "a page on https can use only https and wss sources" : "try later";
  return new NdnsealError("unreachable", `cannot reach ${url}; ${advice}`, isTransient);
}

/** The WebAssembly module throws plain objects. */
export function asError(thrown: unknown): unknown {
  if (thrown instanceof Error || !(thrown instanceof Object && "kind" in thrown)) return thrown;
  const { kind, message } = thrown as { kind: ErrorKind; message: string };
  return new NdnsealError(kind, message);
}
