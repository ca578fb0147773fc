// What a version is, and the files in it.

import type { Entry, Publication, Version } from "../lib/browser.js";
import { byId, element, formatCount, formatSize, printable } from "./text.js";

/** Further files are reached by searching. */
const MAX_ROWS = 200;

const facts = byId("facts");
const files = byId("files");
const filter = byId<HTMLInputElement>("filter");

let redraw = () => {};
filter.addEventListener("input", () => redraw());

export function clearContents(): void {
  facts.hidden = files.hidden = true;
}

export function showFacts({ name, version, date, message, chain }: Version): void {
  const [signer, ...issuers] = chain;
  const identities = [signer.identity, ...issuers.map((issuer) => `certified by ${issuer.identity}`)];
  const when = date?.toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" });
  const rows = {
    Name: name,
    Version: when ? `${version}, of ${when}` : `${version}`,
    Message: message,
    Signer: identities.join(", "),
    Algorithm: [...new Set(chain.map((key) => key.algorithm))].join(", certified with "),
    "Trusted key": chain.at(-1)!.key,
  };
  const cells = Object.entries(rows).filter(([, value]) => value);
  facts.replaceChildren(...cells.flatMap(([term, value]) => [element("dt", term), element("dd", value)]));
  facts.hidden = false;
}

export function showFiles(publication: Publication, save: (entry: Entry) => void): void {
  redraw = () => {
    const wanted = filter.value.toLowerCase();
    const rows = [];
    let count = 0;
    for (const entry of filesOf(publication)) {
      if (!entry.path.toLowerCase().includes(wanted)) continue;
      if (++count > MAX_ROWS) break;
      rows.push(row(entry, save));
    }
    byId("list").replaceChildren(...rows);
    const more = count > MAX_ROWS ? `These are the first ${formatCount(MAX_ROWS, "file")}. Search for others.` : "";
    byId("more").textContent = count === 0 ? "There is no such file." : more;
    if (!wanted) byId("search").hidden = count <= 10;
  };
  filter.value = "";
  redraw();
  files.hidden = false;
}

function* filesOf(publication: Publication): Generator<Entry> {
  const { name, size, isFolder } = publication.info;
  if (!isFolder) yield { path: lastStep(name), position: 0, kind: "file", size };
  for (const entry of publication.entries()) if (entry.kind !== "folder") yield entry;
}

/** A name's last component, as the name of a file. */
function lastStep(name: string): string {
  const step = name.slice(name.lastIndexOf("/") + 1);
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

function row(entry: Entry, save: (entry: Entry) => void): HTMLElement {
  const item = element("li", "", "row");
  if (entry.kind === "link") {
    item.append(element("bdi", `${entry.path} → ${entry.target}`), element("span", "link", "quiet"));
    return item;
  }
  const button = element("button", "Save");
  button.setAttribute("aria-label", `Save ${printable(entry.path)}`);
  button.addEventListener("click", () => save(entry));
  const path = element("bdi");
  // A long path breaks after a slash where it can.
  path.append(...entry.path.split(/(?<=\/)/).flatMap((step) => [printable(step), element("wbr")]));
  item.append(path, element("span", formatSize(entry.size), "quiet"), button);
  return item;
}
