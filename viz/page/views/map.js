// The coordinate map: which element of the source each element of a view reads, as two grids.

import { card, link, make, notice, set, shapeText, sourceLine } from '../elements.js';
import { cellCount, flatten, unflatten, valueOf, withValues } from '../evaluate.js';
import { here, remember, within } from '../place.js';
import { sizeValues } from '../trace.js';
import { Layout, cellAt } from './grid.js';

/** @typedef {import('../records').Load} Load */

/** For each arrow key, which of a panel's axes it moves along, and how far. */
const CELL_KEYS = new Map([
  ['ArrowLeft', [0, -1]], ['ArrowRight', [0, 1]], ['ArrowUp', [1, -1]], ['ArrowDown', [1, 1]]]);

/** An address longer than this does not fit in a cell. */
const LONGEST_LABEL = 3;

class CoordinateMap {
  /**
   * @param {Load} load
   * @param {import('../records').View} view
   * @param {Map<string, number>} sizes
   */
  constructor(load, view, sizes) {
    const layoutOf = (/** @type {string[]} */ shape) =>
      new Layout(shape.map((size) => valueOf(size, sizes)));
    this.name = load.source;
    this.view = view;
    const isPiece = load.views.slice(1, load.views.indexOf(view) + 1)
      .some(({ operation }) => operation.startsWith('concat('));
    /** The label for a cell that reads nothing of this source. */
    this.gap = isPiece ? 'another part of the concat, or padding' : 'padding';
    this.sizes = sizes;
    this.source = layoutOf(load.views[0].shape);
    this.result = layoutOf(view.shape);
    this.hasLabels = String(cellCount(this.source.shape) - 1).length <= LONGEST_LABEL;
    this.picked = this.result.shape.map(() => 0);

    this.sourceGrid = make('div.grid.source-grid');
    this.resultGrid = set(make('div.grid.result-grid'), { 'tabindex': 0, 'aria-label': 'View' });
    this.answer = set(make('output.answer'), { 'aria-live': 'polite' });
    this.working = make('div.working');
    this.input = set(document.createElement('input'), {
      'aria-label': 'Coordinates', 'spellcheck': 'false', 'autocomplete': 'off' });
    this.sliders = this.result.shape.map((size, axis) => set(document.createElement('input'), {
      'type': 'range', 'max': size - 1, 'aria-label': `i${axis}` }));
  }

  /** @param {number[]} cell */
  valuesAt(cell) {
    const values = new Map(this.sizes);
    cell.forEach((coordinate, axis) => values.set(`i${axis}`, coordinate));
    return values;
  }

  /**
   * Null in padding.
   * @param {number[]} cell
   */
  addressAt(cell) {
    const values = this.valuesAt(cell);
    return valueOf(this.view.valid, values) ? valueOf(this.view.address, values) : null;
  }

  /**
   * Null if the text names no cell of the view.
   * @param {string} text
   */
  readCell(text) {
    const { shape } = this.result;
    const parts = text.split(/[\s,()[\]]+/).filter(Boolean);
    const fits = parts.length === shape.length &&
      parts.every((part, axis) => /^\d+$/.test(part) && Number(part) < shape[axis]);
    return fits ? parts.map(Number) : null;
  }

  /** The cell to open on: not padding, and near the middle, where its coordinates differ. */
  tellingCell() {
    const count = cellCount(this.result.counts);
    const distance = (/** @type {number} */ number) => Math.abs(number - count * 0.55);
    const shown = [...Array(count).keys()].sort((left, right) => distance(left) - distance(right))
      .map((number) => unflatten(number, this.result.counts));
    const middle = this.result.shape.map((size) => Math.floor(size / 2));
    return [...shown, middle].find((cell) => this.addressAt(cell) !== null) || shown[0];
  }

  /** @param {?number} address */
  drawCell(address) {
    if (address === null) return make('div.cell.padding');
    const element = make('div.cell', this.hasLabels && String(address));
    this.source.paint(element, address);
    return set(element, { 'data-address': address });
  }

  /**
   * Draws the slice around `cell`, unless it is there already.
   * @param {HTMLElement} grid
   * @param {Layout} layout
   * @param {number[]} cell
   * @param {(cell: number[]) => HTMLElement} drawCell
   */
  reveal(grid, layout, cell, drawCell) {
    if (grid.querySelector(`[data-cell="${cell.join()}"]`)) return;
    grid.replaceChildren(...layout.draw(layout.corner(cell), drawCell));
  }

  /** @param {number[]} cell */
  revealResult(cell) {
    const seen = new Set();
    this.reveal(this.resultGrid, this.result, cell, (other) => {
      const address = this.addressAt(other);
      const element = this.drawCell(address);
      const repeatsNeighbour = other.some((coordinate, axis) => coordinate > 0 &&
        this.addressAt(other.map((value, k) => value - Number(k === axis))) === address);
      if (address !== null && (seen.has(address) || repeatsNeighbour)) {
        element.classList.add('repeat');
      }
      seen.add(address);
      return element;
    });
  }

  /**
   * Outlines an address wherever it shows, and one cell of the view.
   * @param {?number} address
   * @param {?number[]} cell
   */
  outline(address, cell) {
    for (const grid of [this.sourceGrid, this.resultGrid]) {
      for (const element of grid.querySelectorAll('.cell')) {
        const isSame = address !== null && element.getAttribute('data-address') === String(address);
        const isChosen = grid === this.sourceGrid ? isSame :
          cell !== null && element.getAttribute('data-cell') === cell.join();
        element.classList.toggle('same', isSame);
        element.classList.toggle('chosen', isChosen);
      }
    }
  }

  /** @param {number[]} cell */
  show(cell, keepsText = false) {
    const address = this.addressAt(cell);
    const { shape } = this.source;
    const read = unflatten(address || 0, shape);
    this.revealResult(cell);
    if (address !== null || !this.sourceGrid.firstChild) {
      this.reveal(this.sourceGrid, this.source, read,
        (other) => this.drawCell(flatten(other, shape)));
    }
    this.outline(address, cell);
    if (!keepsText) this.input.value = cell.join(', ');
    this.input.style.width = `${Math.max(this.result.shape.join(', ').length, 4) + 3}ch`;
    this.input.removeAttribute('aria-invalid');
    this.sliders.forEach((slider, axis) => { slider.value = String(cell[axis]); });
    this.answer.replaceChildren(...address === null ? [`is ${this.gap}`] :
      ['reads ', make('code', `${this.name}[${read.join(', ')}]`)]);

    const row = (/** @type {string[]} */ ...[name, text, value]) => [
      make('span.faint', name),
      make('code', [...new Set([text, withValues(text, this.valuesAt(cell))])]
        .filter((form) => form !== value)
        .map((form) => make('span', form, make('span.arrow', ' → '))), make('b', value))];
    const { address: addressText, valid, coordinates = [] } = this.view;
    this.working.replaceChildren(
      ...coordinates.flatMap((text, axis) =>
        row(`axis ${axis}`, text, address === null ? 'not read' : String(read[axis]))),
      ...row('address', addressText, address === null ? 'not read' : String(address)),
      ...valid === 'True' ? [] : row('valid', valid, address === null ? 'False' : 'True'));
  }

  /** @param {number[]} cell */
  pick(cell, keepsText = false) {
    this.picked = cell;
    this.show(cell, keepsText);
    remember({ ...here(), cell: cell.join() });
  }

  /**
   * The first cell on show that reads the source's cell under the pointer.
   * @param {Event} event
   */
  readerAt(event) {
    const address = /** @type {Element} */ (event.target).getAttribute('data-address');
    const reader = this.resultGrid.querySelector(`[data-address="${address}"]`);
    return reader && this.readCell(String(reader.getAttribute('data-cell')));
  }

  listen() {
    /** @type {[HTMLElement, (event: Event) => ?number[]][]} */
    const finders = [[this.resultGrid, cellAt], [this.sourceGrid, (event) => this.readerAt(event)]];
    for (const [grid, find] of finders) {
      grid.addEventListener('mouseover', (event) => {
        const cell = find(event);
        const unread = cellAt(event);
        if (cell) {
          this.show(cell);
        } else if (unread) {
          this.outline(flatten(unread, this.source.shape), null);
          this.input.value = '';
          this.answer.replaceChildren(
            'no cell on show reads ', make('code', `${this.name}[${unread.join(', ')}]`));
        }
      });
      grid.addEventListener('mouseleave', () => this.show(this.picked));
      grid.addEventListener('click', (event) => this.pick(find(event) || this.picked));
    }
    this.resultGrid.addEventListener('keydown', (event) => {
      const move = CELL_KEYS.get(event.key);
      if (!move) return;
      event.preventDefault();
      const moved = this.picked.map((coordinate, axis) =>
        coordinate + (axis === this.result.panelAxes[move[0]] ? move[1] : 0));
      this.pick(this.readCell(moved.join()) || this.picked);
    });
    this.input.addEventListener('input', () => {
      const cell = this.readCell(this.input.value);
      if (cell) {
        this.pick(cell, true);
      } else {
        this.input.setAttribute('aria-invalid', 'true');
        this.answer.replaceChildren(`is no cell of the shape ${shapeText(this.result.shape)}`);
      }
    });
    this.sliders.forEach((slider, axis) => slider.addEventListener('input', () =>
      this.pick(this.picked.map((value, k) => (k === axis ? Number(slider.value) : value)))));
  }

  draw() {
    const { source, result } = this;
    if (cellCount(result.shape) === 0 || cellCount(source.shape) === 0) {
      return [notice('It has no cells.')];
    }
    this.listen();
    this.picked = this.readCell(here().cell || '?') || this.tellingCell();
    this.show(this.picked);
    const sliders = this.sliders.map((slider, axis) =>
      result.counts[axis] < result.shape[axis] && make('label', `i${axis}`, slider));
    const heading = (/** @type {string} */ name, /** @type {Layout} */ { shape, counts }) =>
      make('h3', `${name} `, make('code', shapeText(shape)),
        cellCount(counts) < cellCount(shape) && make('span.hint', ' in part'));
    const key = (/** @type {string} */ kind, /** @type {string} */ text) =>
      make('span', make(`span.cell${kind}`), text);
    return [
      make('div.question', make('code', 'view[', this.input, ']'), ' ', this.answer),
      make('div.sliders', sliders),
      make(this.hasLabels ? 'div.grids' : 'div.grids.small',
        make('div', heading(`Source ${this.name}`, source), this.sourceGrid),
        make('div', heading('View', result), this.resultGrid)),
      make('p.legend',
        key('', `A hue for each row of the source${this.hasLabels ? ', and its address' : ''}`),
        key('.repeat', 'Broadcast, or read again'),
        key('.padding', this.gap[0].toUpperCase() + this.gap.slice(1))),
      // Last, so that the grids stay still while its height changes.
      this.working,
    ];
  }
}

/**
 * @param {Load} load
 * @param {number} chosen
 */
function movementTable(load, chosen) {
  const hasLines = load.views.some((view) => view.line !== null);
  const hasCoordinates = load.views.some(({ coordinates = [] }) => coordinates.length > 0);
  const table = make('div.table',
    load.views.map((view, number) => set(
      link('a.row', { ...here(), view: number, cell: undefined },
        make('code.operation', number === 0 ? `${load.source} in memory` : view.operation),
        make('code.shape', shapeText(view.shape)),
        hasCoordinates && make('code.element', `[${view.coordinates.join(', ')}]`),
        make('code.address', hasCoordinates && make('span.faint', 'at '), view.address,
          view.valid !== 'True' && make('span.valid', make('span.faint', ' if '), view.valid)),
        hasLines && make('span', sourceLine(view.line))),
      { 'aria-current': number === chosen })));
  return make('div.movements.scrolls', table);
}

/**
 * @param {import('../records').Plan} plan
 * @param {Load} load
 */
export function mapTab(plan, load) {
  const chosen = within(here().view, load.views.length, load.views.length - 1);
  let body;
  try {
    body = new CoordinateMap(load, load.views[chosen], sizeValues(plan)).draw();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    body = [notice(error.message)];
  }
  const gather = load.steps.findIndex(
    ({ kind, name }) => kind === 'operation' && name.startsWith('gather('));
  return make('div.stack',
    gather >= 0 && make('p.summary', make('b', 'The map stops at a gather. '),
      link('a', { ...here(), tab: 'rewrites', step: gather }, load.steps[gather].name),
      ' reads this view at positions that are data, so a trace cannot tell which cells it takes.'),
    card('Movements',
      'The shape, and the source’s coordinates and address, after each. Choose one to map it.',
      movementTable(load, chosen)),
    card('Which cell does it read?', 'Point at a cell, or type its coordinates.', body));
}
