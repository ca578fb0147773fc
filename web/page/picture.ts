// A grid in which each cell stands for one or more segments.

import type { Progress } from "../lib/browser.js";

/** The side of a cell with its gap, in CSS pixels. */
const PITCH = 12;
const MAX_ROWS = 8;

export class Picture {
  readonly #columns: number;
  readonly #perCell: number;
  /** For each cell, the segments that have yet to be verified. */
  readonly #missing: Uint32Array;
  /** For each segment of which a copy was refused, whether a genuine one has come since. */
  readonly #refused = new Map<number, boolean>();

  constructor(
    private readonly canvas: HTMLCanvasElement,
    segments: number,
  ) {
    this.#columns = Math.max(1, Math.floor(canvas.clientWidth / PITCH));
    this.#perCell = Math.max(1, Math.ceil(segments / (this.#columns * MAX_ROWS)));
    const length = Math.ceil(segments / this.#perCell);
    const held = (_: unknown, cell: number) => Math.min(this.#perCell, segments - cell * this.#perCell);
    this.#missing = Uint32Array.from({ length }, held);
    canvas.width = this.#columns * PITCH * devicePixelRatio;
    canvas.height = Math.max(1, Math.ceil(length / this.#columns)) * PITCH * devicePixelRatio;
  }

  add({ verified, refused }: Progress): void {
    for (const segment of refused) this.#refused.set(segment, this.#refused.get(segment) ?? false);
    for (const segment of verified) {
      this.#missing[this.#cellOf(segment)]!--;
      if (this.#refused.has(segment)) this.#refused.set(segment, true);
    }
  }

  draw(): void {
    const style = getComputedStyle(this.canvas);
    const context = this.canvas.getContext("2d")!;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    const fill = (cell: number, colour: string, inset = 1) => {
      const [x, y] = [(cell % this.#columns) * PITCH, Math.floor(cell / this.#columns) * PITCH];
      context.fillStyle = style.getPropertyValue(colour);
      context.fillRect(x + inset, y + inset, PITCH - 2 * inset, PITCH - 2 * inset);
    };
    this.#missing.forEach((missing, cell) => fill(cell, missing === 0 ? "--good" : "--line"));
    const refusals = [...this.#refused].toSorted(([, a], [, b]) => Number(b) - Number(a));
    for (const [segment, isMended] of refusals) {
      fill(this.#cellOf(segment), isMended ? "--mended" : "--bad");
      // The hole tells it from a verified cell without colour.
      fill(this.#cellOf(segment), "--panel", 4);
    }
  }

  #cellOf(segment: number): number {
    return Math.floor(segment / this.#perCell);
  }
}
