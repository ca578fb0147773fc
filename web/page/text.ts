// Elements and text. What comes from the network reaches the page only through `printable`.

const UNITS = ["B", "kB", "MB", "GB", "TB"];

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function element<K extends keyof HTMLElementTagNameMap>(tag: K, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: printable(text), className });
}

/** Shows control and direction characters as escapes, so that `gpj.exe` cannot pass for `exe.jpg`. */
export function printable(text: string): string {
  const hidden = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
  return text.replace(hidden, (it) => `\\u{${it.codePointAt(0)!.toString(16)}}`);
}

export function formatSize(bytes: number): string {
  let power = 0;
  while (bytes >= 999.95 * 1000 ** power && power < UNITS.length - 1) power++;
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${UNITS[power]}`;
}

export function formatCount(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}
