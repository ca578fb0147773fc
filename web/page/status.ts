// The panel that says what is happening, or how it ended.

import { type ErrorKind, NdnsealError, type Progress } from "../lib/browser.js";
import { Picture } from "./picture.js";
import { byId, element, formatCount, printable } from "./text.js";

const MAX_WARNINGS = 8;
/** Milliseconds between two drawings of the progress. One for each frame would slow the download. */
const DRAW_INTERVAL = 100;

const HEADLINES: Record<ErrorKind, string> = {
  link: "This link cannot be read",
  forged: "This is not what the publisher signed",
  revoked: "The signer's key has been revoked",
  withdrawn: "The publisher has withdrawn this version",
  expired: "The signature has expired",
  refused: "This version cannot be trusted",
  cors: "The source does not let this page read it",
  unreachable: "The source does not answer",
  "not-found": "The source does not have this",
  unsupported: "This page cannot do that",
  storage: "The browser cannot store this",
  usage: "Check what you have entered",
  internal: "This page has a fault",
};

/** What to do, where the cause is worded for the publisher. */
const ADVICE: Partial<Record<ErrorKind, string>> = {
  forged: "Do not use this copy. Ask the publisher for another.",
  revoked: "Its signatures no longer count. Ask the publisher for a new link.",
  withdrawn: "Ask the publisher for a new link.",
  expired: "If your computer's date is right, ask the publisher to sign again.",
  cors: "Tell the sender of the link, or fetch it with the ndnseal program.",
};

const panel = byId("status");
const transfer = byId("transfer");
const progress = byId<HTMLProgressElement>("progress");
const cancel = byId("cancel");

let picture: Picture | undefined;
let draw = () => {};

export function showStatus(tone: "busy" | "good" | "bad" | "plain", headline: string, detail = ""): void {
  draw();
  panel.hidden = false;
  panel.dataset.tone = tone;
  byId("headline").textContent = printable(headline);
  byId("detail").textContent = printable(detail);
  byId("cause").textContent = "";
  // Keyboard users would lose their place with the button.
  if (document.activeElement === cancel) panel.focus();
  cancel.hidden = progress.hidden = tone !== "busy";
  if (!picture) transfer.hidden = true;
}

export function showFailure(error: unknown, consequence = ""): void {
  const kind = error instanceof NdnsealError ? error.kind : undefined;
  const message = error instanceof Error ? error.message : String(error);
  const [cause, advice] = [sentence(message), kind && ADVICE[kind]];
  const detail = advice ? `${consequence} ${advice}` : `${cause} ${consequence}`;
  showStatus("bad", kind ? HEADLINES[kind] : "Something went wrong", detail.trim());
  byId("cause").textContent = advice ? printable(cause) : "";
  for (const warning of byId("warnings").querySelectorAll("li")) {
    if (warning.dataset.message === message) warning.remove();
  }
}

export function showWarning(message: string): void {
  const warnings = byId("warnings");
  // The task goes on with other sources, so there is nothing to try.
  const item = element("li", sentence(message.replace(/; try later$/, "")));
  item.dataset.message = message;
  if (warnings.childElementCount < MAX_WARNINGS) warnings.append(item);
}

function sentence(message: string): string {
  return message.replace(/^(?!https?:|wss?:)./, (it) => it.toUpperCase()).replace(/\.?$/, ".");
}

export function clearStatus(): void {
  panel.hidden = transfer.hidden = true;
  byId("warnings").replaceChildren();
}

/** Shows the progress of one read until `signal` ends it. Returns the function that is told of it. */
export function trackProgress(signal: AbortSignal): (report: Progress) => void {
  picture = undefined;
  let verified = 0;
  let latest: Progress | undefined;
  draw = () => {
    if (!latest || signal.aborted) return;
    const { segments, refusedCopies } = latest;
    latest = undefined;
    picture?.draw();
    Object.assign(progress, { max: Math.max(segments, 1), value: verified });
    const refusals = refusedCopies > 0 ? `, ${formatCount(refusedCopies, "bad copy", "bad copies")} refused` : "";
    const all = formatCount(segments, "segment");
    byId("count").textContent = `${verified.toLocaleString("en")} of ${all} verified${refusals}`;
  };
  transfer.hidden = false;
  progress.removeAttribute("value");
  byId("count").textContent = "";
  byId<HTMLCanvasElement>("picture").height = 0;
  panel.focus();
  return (report) => {
    picture ??= new Picture(byId("picture"), report.segments);
    picture.add(report);
    verified += report.verified.length;
    if (!latest) setTimeout(draw, DRAW_INTERVAL);
    latest = report;
  };
}
