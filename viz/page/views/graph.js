// The lazy graph of a plan: a card for each kernel, with its nodes on rails like a commit graph.

import { card, link, make, originText, set, sourceLine, typeText } from '../elements.js';
import { entries, stageName, stageResult, trace } from '../trace.js';

/**
 * @typedef {import('../trace.js').Entry} Entry
 * @typedef {import('../records').GraphNode} GraphNode
 */

const ROW_HEIGHT = 28;
const LANE_WIDTH = 14;
/** How many kernels show on each side of the chosen one. */
const NEIGHBOURS = 8;

const STORAGE_TEXT = new Map([
  ['buffer', 'gets a buffer.'],
  ['scratch', 'is kept in scratch, a tile at a time.'],
  ['shared', 'is the same memory as its source, so nothing runs.'],
]);

/**
 * A node keeps its lane until its last user, which may take it over.
 * @param {GraphNode[]} nodes
 */
function assignLanes(nodes) {
  const lastUse = new Map(nodes.flatMap((node, row) => node.operands.map((name) => [name, row])));
  /** @type {number[]} */
  const busyUntil = [];
  return nodes.map((node, row) => {
    const inherited = busyUntil.indexOf(row);
    const free = inherited >= 0 ? inherited : busyUntil.findIndex((until) => until < row);
    const lane = free >= 0 ? free : busyUntil.length;
    busyUntil[lane] = lastUse.get(node.name) || row;
    return lane;
  });
}

/** @param {GraphNode[]} nodes */
function rails(nodes) {
  /** @type {(tag: string, attributes: Record<string, string | number>) => SVGElement} */
  const shape = (tag, attributes) =>
    set(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
  const lanes = assignLanes(nodes);
  const rows = new Map(nodes.map((node, row) => [node.name, row]));
  const x = (/** @type {number} */ row) => (lanes[row] + 0.5) * LANE_WIDTH;
  const y = (/** @type {number} */ row) => (row + 0.5) * ROW_HEIGHT;
  const picture = shape('svg', {
    'width': (Math.max(...lanes, 1) + 1) * LANE_WIDTH, 'height': nodes.length * ROW_HEIGHT,
    'aria-hidden': 'true' });
  nodes.forEach((node, row) => {
    for (const from of node.operands.map((name) => rows.get(name))) {
      if (from === undefined) continue;
      const turn = `V${y(row - 0.7)} Q${x(from)} ${y(row)} ${x(row)} ${y(row)}`;
      picture.append(shape('path', { d: `M${x(from)} ${y(from)} ${turn}` }));
    }
  });
  nodes.forEach((node, row) => picture.append(
    shape('circle', { 'cx': x(row), 'cy': y(row), 'r': 4, 'data-storage': node.storage })));
  return picture;
}

/** @param {Entry} entry */
function kernelLink({ number, stage }) {
  return link('a', { kernel: number, tab: 'graph' }, stageName(stage));
}

/**
 * @param {Entry} entry
 * @param {GraphNode} node
 * @param {Map<string, Entry>} producers
 */
function operationCell(entry, node, producers) {
  if (node.storage !== 'loaded') {
    return make('code', node.operation, make('span.faint', ` ${node.operands.join(', ')}`));
  }
  const load = entry.stage.loads.findIndex(({ source }) => source === node.name);
  const producer = producers.get(node.name);
  return make('code',
    load < 0 ? 'load' : link('a', { kernel: entry.number, tab: 'map', load }, 'load'),
    make('span.faint', producer ? ' from ' : ` ${node.operation}`),
    producer ? kernelLink(producer) : '');
}

/**
 * The node's op and line, each unless the node above has it too.
 * @param {GraphNode} node
 * @param {GraphNode | undefined} above
 */
function originCell({ origin, line }, above) {
  const isNew = typeof origin === 'number' && !(above && above.origin === origin);
  return make('span', isNew && originText(trace.origins[origin]),
    (isNew || !(above && above.line === line)) && sourceLine(line, true));
}

/**
 * @param {Entry} entry
 * @param {Map<string, Entry>} producers
 */
function kernelCard(entry, producers) {
  const { nodes } = entry.stage;
  const table = make('div.table', nodes.map((node, row) => make('div.row',
    make('code.faint', node.name), operationCell(entry, node, producers),
    make('span', make('code.shape', typeText(node)), STORAGE_TEXT.has(node.storage) &&
      set(make('span.badge.fewer', node.storage), { title: node.reason })),
    originCell(node, nodes[row - 1]))));
  const reasons = nodes.filter((node) => STORAGE_TEXT.has(node.storage)).map((node) =>
    make('li', make('code', node.name), ` ${STORAGE_TEXT.get(node.storage)} ${node.reason}`));
  return card(kernelLink(entry), null,
    make('div.graph', rails(nodes), table), make('ul.reasons', reasons));
}

/** @param {Entry} chosen */
export function graphTab(chosen) {
  const all = entries.filter(({ plan }) => plan === chosen.plan);
  const producers = new Map(all.map((entry) => [stageResult(entry.stage).name, entry]));
  const further = (/** @type {number} */ distance, /** @type {string} */ text) => {
    const entry = all.find(({ number }) => number === chosen.number + distance);
    return entry ? link('a.further', { kernel: entry.number, tab: 'graph' }, text) : null;
  };
  return make('div.stack',
    further(-NEIGHBOURS - 1, 'Earlier kernels'),
    all.filter(({ number }) => Math.abs(number - chosen.number) <= NEIGHBOURS).map((entry) =>
      set(kernelCard(entry, producers), { 'aria-current': entry === chosen })),
    further(NEIGHBOURS + 1, 'Later kernels'));
}
