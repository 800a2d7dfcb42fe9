// Where the reader is. It is kept in the address's fragment, so that every place has a link.

import { entries, interest, profile } from './trace.js';

/**
 * @typedef {object} Place
 * @property {number} kernel The number of an entry.
 * @property {string} tab One of TABS, or `profile`.
 * @property {string} [by] What the profile ranks.
 * @property {number} [load]
 * @property {number} [view] The last movement that the map applies.
 * @property {string} [cell]
 * @property {number} [step] Of the load, or in the tab of loops, of the kernel.
 * @property {number} [against] The step to compare with, if not the one before.
 */

export const TABS = ['graph', 'map', 'rewrites', 'loops', 'code'];
/** A trace with so many timed kernels opens on its profile. */
const MANY_KERNELS = 6;

/** @type {{place: Place, draw: () => void}} */
const visit = { place: { kernel: 0, tab: 'graph' }, draw: () => {} };

export function here() {
  return visit.place;
}

/** The tab in which another kernel opens from here. */
export function kernelTab() {
  return visit.place.tab === 'profile' ? 'graph' : visit.place.tab;
}

/**
 * The number of the item with the highest score, and of equals the first.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} score
 */
export function best(items, score) {
  const scores = items.map(score);
  return scores.reduce((found, value, number) => (value > scores[found] ? number : found), 0);
}

/**
 * `wanted` if it numbers one of `count` things, and else `otherwise`.
 * @param {number | undefined} wanted
 * @param {number} count
 * @param {number} otherwise
 */
export function within(wanted, count, otherwise) {
  return wanted !== undefined && wanted < count ? wanted : otherwise;
}

/** @returns {Place} */
function readFragment() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const number = (/** @type {string} */ name) =>
    /^\d+$/.test(fields.get(name) || '') ? Number(fields.get(name)) : undefined;
  const richest = best(entries, ({ stage }) => Math.max(0, ...stage.loads.map(interest)));
  const kernel = within(number('kernel'), entries.length, richest);
  const opensOnProfile = profile.kernels.length >= MANY_KERNELS && !fields.has('kernel');
  const tab = fields.get('tab') || (opensOnProfile ? 'profile' : '');
  const hasLoads = entries[kernel].stage.loads.length > 0;
  return {
    kernel,
    tab: [...TABS, 'profile'].includes(tab) ? tab : hasLoads ? 'map' : 'graph',
    by: fields.get('by') || undefined,
    load: number('load'),
    view: number('view'),
    cell: fields.get('cell') || undefined,
    step: number('step'),
    against: number('against'),
  };
}

/** @param {Place} place */
export function fragmentOf(place) {
  const fields = Object.entries(place).filter(([, value]) => value !== undefined);
  return `#${fields.map(([name, value]) => `${name}=${value}`).join('&')}`;
}

/**
 * Changes the place, without drawing it.
 * @param {Place} place
 * @param {'pushState' | 'replaceState'} [how]
 */
export function remember(place, how = 'replaceState') {
  visit.place = place;
  try {
    history[how](null, '', fragmentOf(place));
  } catch (error) {
    // A notebook's frame has no address of its own.
  }
}

/**
 * @param {Place} place
 * @param {'pushState' | 'replaceState'} [how]
 */
export function go(place, how = 'pushState') {
  remember(place, how);
  visit.draw();
}

/**
 * Calls `draw` now, and whenever the place changes.
 * @param {() => void} draw
 */
export function followPlace(draw) {
  const arrive = () => {
    visit.place = readFragment();
    draw();
  };
  visit.draw = draw;
  window.addEventListener('popstate', arrive);
  arrive();
}
