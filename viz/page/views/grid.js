// A tensor as coloured cells. A large tensor shows only the slice around one cell.

import { make, set } from '../elements.js';
import { cellCount, unflatten } from '../evaluate.js';

const MOST_COLUMNS = 16;
const MOST_ROWS = 12;
const MOST_PANELS = 12;
const MOST_CELLS = 320;
const HUES = 7;

/** How a shape is laid out: its last two long axes are a panel's rows and columns. */
export class Layout {
  /** @param {number[]} shape */
  constructor(shape) {
    const long = [...shape.keys()].filter((axis) => shape[axis] > 1).reverse();
    this.shape = shape;
    this.panelAxes = long.slice(0, 2);
    /** How many cells of each axis show at once. */
    this.counts = shape.map(() => 1);
    long.forEach((axis, place) => {
      const panelCells = cellCount(this.panelAxes.map((inner) => this.counts[inner]));
      const room = Math.min(MOST_CELLS, MOST_PANELS * panelCells) / cellCount(this.counts);
      const most = [long.length === 1 ? 8 * MOST_COLUMNS : MOST_COLUMNS, MOST_ROWS][place];
      this.counts[axis] = Math.min(shape[axis], most || Math.max(1, Math.floor(room)));
    });
    this.columns = Math.min(long.length > 0 ? shape[long[0]] : 1, MOST_COLUMNS);
    /** A lone axis is wrapped, and each of its lines counts as a row. */
    this.rowLength = long.length > 1 ? shape[long[0]] : this.columns;
  }

  /**
   * The first cell of the slice that holds `cell`.
   * @param {number[]} cell
   */
  corner(cell) {
    return cell.map((coordinate, axis) => Math.min(
      coordinate - coordinate % this.counts[axis], this.shape[axis] - this.counts[axis]));
  }

  /**
   * Gives each row of the source a hue, which deepens along it.
   * @param {HTMLElement} element
   * @param {number} address
   */
  paint(element, address) {
    const along = address % this.rowLength % this.columns / Math.max(this.columns - 1, 1);
    element.style.setProperty('--hue', `var(--hue${Math.floor(address / this.rowLength) % HUES})`);
    element.style.setProperty('--depth', `${Math.round(28 + 47 * along)}%`);
  }

  /**
   * @param {number[]} corner
   * @param {(cell: number[]) => HTMLElement} drawCell
   */
  draw(corner, drawCell) {
    const panelCells = cellCount(this.panelAxes.map((axis) => this.counts[axis]));
    const panels = [];
    for (let first = 0; first < cellCount(this.counts); first += panelCells) {
      const cells = Array.from({ length: panelCells }, (_, number) =>
        unflatten(first + number, this.counts).map((offset, axis) => corner[axis] + offset));
      const grid = make('div.cells',
        cells.map((cell) => set(drawCell(cell), { 'data-cell': cell.join() })));
      grid.style.setProperty('--columns', String(this.columns));
      panels.push(make('div.panel', make('div.slice', this.sliceText(cells[0])), grid));
    }
    return panels;
  }

  /**
   * As a subscript: `[1, :, 16:32]`. A long start that all the panels share is left out.
   * @param {number[]} first
   */
  sliceText(first) {
    const parts = first.map((start, axis) => {
      if (!this.panelAxes.includes(axis)) return start;
      return this.counts[axis] === this.shape[axis] ? ':' : `${start}:${start + this.counts[axis]}`;
    });
    const shared = this.counts.findIndex((count) => count > 1);
    const isAlone = this.panelAxes.includes(shared);
    return `[${(shared > 2 && !isAlone ? ['…', ...parts.slice(shared)] : parts).join(', ')}]`;
  }
}

/**
 * The cell that an event happened in, if any.
 * @param {Event} event
 */
export function cellAt(event) {
  const text = /** @type {Element} */ (event.target).getAttribute('data-cell');
  return text === null ? null : text.split(',').filter(Boolean).map(Number);
}
