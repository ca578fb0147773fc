export { load, open, verify } from "./api.js";
export { type ErrorKind, NdnsealError } from "./error.js";
export type { Publication } from "./publication.js";
export type * from "./types.js";
