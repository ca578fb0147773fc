// The panel that says what is happening, or how it ended.

import { type ErrorKind, NdnsealError, type Progress } from "../lib/browser.js";
import { Picture } from "./picture.js";
import { byId, element, formatCount, printable } from "./text.js";

const MAX_WARNINGS = 8;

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
};

const panel = byId("status");
const transfer = byId("transfer");
const progress = byId<HTMLProgressElement>("progress");
const cancel = byId("cancel");

let picture: Picture | undefined;

export function showStatus(tone: "busy" | "good" | "bad" | "plain", headline: string, detail = ""): void {
  panel.hidden = false;
  panel.dataset.tone = tone;
  byId("headline").textContent = printable(headline);
  byId("detail").textContent = printable(detail);
  // Keyboard users would lose their place with the button.
  if (document.activeElement === cancel) panel.focus();
  cancel.hidden = progress.hidden = tone !== "busy";
  if (!picture) transfer.hidden = true;
}

export function showFailure(error: unknown, consequence = ""): void {
  const headline = error instanceof NdnsealError ? HEADLINES[error.kind] : "Something went wrong";
  const cause = error instanceof Error ? error.message : String(error);
  const sentence = cause.replace(/^(?!https?:|wss?:)./, (it) => it.toUpperCase()).replace(/\.?$/, ".");
  showStatus("bad", headline, `${sentence} ${consequence}`.trim());
  for (const warning of byId("warnings").querySelectorAll("li")) {
    if (warning.textContent === cause) warning.remove();
  }
}

export function showWarning(message: string): void {
  const warnings = byId("warnings");
  if (warnings.childElementCount < MAX_WARNINGS) warnings.append(element("li", message));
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
  const draw = () => {
    if (!latest || signal.aborted) return;
    const { segments, refusedCopies } = latest;
    latest = undefined;
    picture?.draw();
    Object.assign(progress, { max: Math.max(segments, 1), value: verified });
    const refusals = refusedCopies > 0 ? `, ${formatCount(refusedCopies, "copy", "copies")} refused` : "";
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
    if (!latest) requestAnimationFrame(draw);
    latest = report;
  };
}
