// Where the time went: by kernel, and by the user's lines, callers, scopes and ops.

import {
  counted, link, make, notice, originText, percent, rounded, set, sourceLine, timeText, typeText,
} from '../elements.js';
import { here } from '../place.js';
import { entries, profile, stageName, stageResult, trace } from '../trace.js';

/** @typedef {import('../records').Total} Total */

/** Further rows wait behind a button. */
const FIRST_ROWS = 50;
/** A branch of a tree starts open if it has this share of the time. */
const OPEN_SHARE = 0.2;

const SPLIT_HINT = 'A fused kernel’s time is divided among its ops by their arithmetic. ' +
  'A row leads to its slowest kernel.';

/** @param {number} seconds */
function ofAll(seconds) {
  return profile.seconds > 0 ? seconds / profile.seconds : 0;
}

/**
 * @param {number} seconds
 * @param {number} backward The part of them that gradients took.
 * @param {number} longest The seconds of a full bar.
 */
function timeCells(seconds, backward, longest) {
  const bar = make('span.bar', make('i'), make('i.backward'));
  bar.style.setProperty('--forward', `${100 * (seconds - backward) / (longest || 1)}%`);
  bar.style.setProperty('--backward', `${100 * backward / (longest || 1)}%`);
  return [make('span.amount', timeText(seconds)), make('b.amount', percent(ofAll(seconds))), bar];
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} draw
 */
function firstRows(items, draw) {
  const rows = items.slice(0, FIRST_ROWS).map(draw);
  if (items.length <= FIRST_ROWS) return rows;
  const more = make('button.rest', `Show the other ${items.length - FIRST_ROWS}`);
  more.addEventListener('click', () => more.replaceWith(...items.slice(FIRST_ROWS).map(draw)));
  return [...rows, more];
}

function kernelRanking() {
  const longest = profile.kernels[0].seconds;
  const head = make('div.rank.heading', make('span.amount', 'Time'), make('span'), make('span'),
    make('span', 'Kernel'), make('span', 'Mostly'), make('span.amount', 'Launches'),
    make('span', 'Of its limit'));
  return make('div.ranking.kernels', head, firstRows(profile.kernels, (row) => {
    const { stage, plan } = entries[row.stage];
    const { origin } = row;
    return link('a.rank', { kernel: row.stage, tab: 'graph' },
      timeCells(row.seconds, origin.pass === 'backward' ? row.seconds : 0, longest),
      make('span.cut-off', make('b', stageName(stage)), make('br'),
        make('code.faint', typeText({ ...stageResult(stage), roles: '' }))),
      make('span.cut-off', originText(origin), plan.place && make('span.hint', ` · ${plan.place}`),
        make('br'), sourceLine(origin.line, true)),
      make('span.amount', row.launches.toLocaleString('en')),
      make('span', row.limit && make('b', percent(row.share_of_limit)),
        row.limit && make('span.hint', ` of ${row.limit}`)));
  }));
}

/**
 * @param {Total} total
 * @param {string} unknown What to call the time that has no name.
 */
function totalLabel({ name, line }, unknown) {
  if (line === null) return make(name ? 'span' : 'span.faint', name || unknown);
  const { function: owner } = trace.lines[line];
  return make('span', owner && make('b.owner', owner), sourceLine(line, true));
}

/**
 * @param {Total[]} totals A tree in depth-first order.
 * @param {string} unknown
 */
function totalRanking(totals, unknown) {
  /** @type {number[][]} */
  const children = totals.map(() => []);
  /** @type {number[]} */
  const roots = [];
  /** @type {number[]} */
  const path = [];
  totals.forEach(({ depth }, number) => {
    path[depth] = number;
    (depth > 0 ? children[path[depth - 1]] : roots).push(number);
  });

  /** @type {(number: number) => HTMLElement} */
  const draw = (number) => {
    const total = totals[number];
    const below = make('div');
    const toggle = make('button.toggle');
    const show = (/** @type {boolean} */ isOpen) => {
      set(toggle, { 'aria-expanded': String(isOpen), 'aria-label': isOpen ? 'Close' : 'Open' });
      below.replaceChildren(...(isOpen ? firstRows(children[number], draw) : []));
    };
    show(ofAll(total.seconds) >= OPEN_SHARE);
    toggle.addEventListener('click', () => show(!below.hasChildNodes()));
    const label = make('span.branch',
      totals.length > roots.length && (children[number].length > 0 ? toggle : make('span.toggle')),
      link('a.cut-off', { kernel: total.stage, tab: 'graph' }, totalLabel(total, unknown)));
    label.style.setProperty('--depth', String(total.depth));
    return make('div', make('div.rank',
      timeCells(total.seconds, total.backward_seconds, totals[0].seconds), label), below);
  };
  return make('div.ranking', firstRows(roots, draw));
}

/** @type {Map<string, () => HTMLElement>} */
const RANKINGS = new Map([
  ['kernels', kernelRanking],
  ['lines', () => totalRanking(profile.lines, 'No line is known')],
  ['callers', () => totalRanking(profile.callers, 'No line is known')],
  ['scopes', () => totalRanking(profile.scopes, 'Outside every scope')],
  ['ops', () => totalRanking(profile.operations, 'No op is known')],
]);

export function profilePanel() {
  if (profile.kernels.length === 0) return [notice('No kernel was timed.')];
  const names = [...RANKINGS.keys()].filter((name) => name !== 'scopes' || profile.scopes.length);
  const { kernel, by: wanted } = here();
  const chosen = names.find((name) => name === wanted) || 'kernels';
  const figure = (/** @type {string} */ value, /** @type {string} */ label) =>
    make('div', make('b', value), make('span', label));
  const shown = profile.kernels.reduce((sum, { seconds }) => sum + seconds, 0);
  const launches = profile.kernels.reduce((sum, row) => sum + row.launches, 0);
  const hasBackward = trace.origins && trace.origins.some(({ pass }) => pass === 'backward');
  return [
    make('div.title',
      make('div.identity', make('h1', 'Profile'), make('span.hint',
        `${counted(profile.kernels.length, 'kernel')}, launched ${counted(launches, 'time')}`,
        ofAll(shown) < 0.999 && `; ${percent(1 - ofAll(shown))} of the time was left out`)),
      make('div.figures', figure(timeText(profile.seconds), 'in kernels'),
        (trace.limits || []).flatMap((limits) => [
          figure(rounded(limits.bytes_per_second / 1e9), `GB/s of ${limits.device} memory`),
          figure(rounded(limits.flops_per_second / 1e9), 'GFLOP/s at peak')]))),
    set(make('nav.tabs', names.map((by) => set(
      link('a', { kernel, tab: 'profile', by }, by[0].toUpperCase() + by.slice(1)),
      { 'aria-current': by === chosen }))), { 'aria-label': 'Rankings' }),
    make('div.body',
      make('p.hint.key', chosen === 'kernels' ?
        'A kernel that works in the caches can pass 100% of the memory’s bandwidth.' : SPLIT_HINT,
      hasBackward && make('span', make('i'), 'Forward', make('i.backward'), 'Backward')),
      make('section.card', /** @type {() => HTMLElement} */ (RANKINGS.get(chosen))())),
  ];
}
