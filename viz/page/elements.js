// Small pieces of the page. Text only ever enters as a text node, so it cannot become markup.

import { fragmentOf, go } from './place.js';
import { trace } from './trace.js';

/** @typedef {Node | string | false | null} Child */

/**
 * @param {string} description A tag, and any classes: `div.card.wide`.
 * @param {...(Child | Child[])} children
 */
export function make(description, ...children) {
  const [tag, ...classes] = description.split('.');
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(' ');
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | number | boolean>} attributes Those that are false are left out.
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, String(value));
  }
  return element;
}

/**
 * @param {string} description
 * @param {import('./place.js').Place} place
 * @param {...(Child | Child[])} children
 */
export function link(description, place, ...children) {
  const element = set(make(description, ...children), { href: fragmentOf(place) });
  element.addEventListener('click', (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(place);
  });
  return element;
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function menu(label, options, chosen, choose) {
  const element = set(document.createElement('select'), { 'aria-label': label });
  for (const [value, text] of options) element.add(new Option(text, value));
  element.value = chosen;
  element.addEventListener('change', () => choose(element.value));
  return element;
}

/**
 * @param {Child | Child[]} title
 * @param {Child} hint
 * @param {...(Child | Child[])} children
 */
export function card(title, hint, ...children) {
  const head = make('header', make('h2', title), hint && make('p.hint', hint));
  return make('section.card', head, ...children);
}

/** @param {string} text */
export function notice(text) {
  return make('p.empty', text);
}

/**
 * Scrolls `list`, and nothing around it, until its current item shows.
 * @param {Element} list
 */
export function revealCurrent(list) {
  const item = list.querySelector('[aria-current]');
  if (!item) return;
  const outer = list.getBoundingClientRect();
  const inner = item.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    list.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}

/**
 * `model.py:12`, and if `quoted`, the code there.
 * @param {?number} number
 */
export function sourceLine(number, quoted = false) {
  if (number === null) return null;
  const { file, line, code } = trace.lines[number];
  const name = make('span.file', `${file.slice(file.lastIndexOf('/') + 1)}:${line}`);
  const element = make('span.source', name, quoted && code !== '' && make('code', code));
  return set(element, { title: `${file}:${line}\n${code}` });
}

/**
 * The op that the user called, whether this is its derivative, and its scope.
 * @param {import('./records').Origin} origin
 */
export function originText({ operation, pass, scope }) {
  return make('span.origin', operation, pass && make('span.badge.more', pass),
    scope && set(make('span.hint', scope), { title: scope }));
}

/** @param {(string | number)[]} shape */
export function shapeText(shape) {
  return `(${shape.join(', ')}${shape.length === 1 ? ',' : ''})`;
}

/** @param {import('./records').GraphNode} node */
export function typeText(node) {
  return `${node.dtype}[${node.roles || node.shape.join(', ')}]`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * To three digits.
 * @param {number} value
 */
export function rounded(value) {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 });
}

/** @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

/** @param {number} seconds */
export function timeText(seconds) {
  if (seconds >= 1) return `${rounded(seconds)} s`;
  return seconds >= 1e-3 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds * 1e6)} µs`;
}
