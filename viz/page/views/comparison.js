// Before and after, side by side.

import { make } from '../elements.js';

/** @typedef {import('../elements.js').Child} Child */

/**
 * @param {string} text
 * @param {import('../records').Marks} marks
 * @param {number} side 0 for before, and 1 for after.
 */
function markedText(text, marks, side) {
  const letters = [...text];
  const element = make('span');
  let done = 0;
  for (const [start, end] of marks) {
    element.append(letters.slice(done, start).join(''),
      make(side ? 'ins' : 'del', letters.slice(start, end).join('')));
    done = end;
  }
  element.append(letters.slice(done).join(''));
  return element;
}

/**
 * @param {Child[]} captions
 * @param {(side: number) => Child[]} body
 */
function sideBySide(captions, body) {
  return make('div.sides', ['before', 'after'].map((name, side) =>
    make(`figure.${name}`, make('figcaption', captions[side]), make('div.text', body(side)))));
}

/**
 * @param {import('../records').Step[]} pair
 * @param {import('../records').ListMarks[]} marks On each step's coordinates, then its validity.
 * @param {Child[]} captions
 */
export function compareSteps(pair, marks, captions) {
  const isMasked = pair.some((step) => step.valid !== 'True');
  const isLong = pair.some((step) =>
    step.coordinates.length > 1 && step.coordinates.join(', ').length > 36);
  return sideBySide(captions, (side) => [
    make(isLong ? 'div.cell-read.tall' : 'div.cell-read',
      make('span.faint', `${pair[side].tensor}[`),
      pair[side].coordinates.map((text, axis, all) => make('span.coordinate',
        markedText(text, marks[side][axis], side),
        axis + 1 < all.length && make('span.faint', ', '))),
      make('span.faint', ']')),
    isMasked && make('div.validity', make('span.faint', 'if '),
      markedText(pair[side].valid, marks[side][pair[side].coordinates.length], side)),
  ]);
}

/**
 * @param {import('../records').LoopStep} step
 * @param {import('../records').NestDiff} marks
 */
export function compareNests({ before, after }, { guard, addresses, valid }) {
  const nests = [before, after];
  return sideBySide(['Loops before', 'Loops after'], (side) => {
    let depth = 0;
    const row = (/** @type {Child[]} */ ...children) => {
      const element = make('div.nested', children);
      element.style.marginLeft = `${2 * depth}ch`;
      return element;
    };
    const opening = (/** @type {Child[]} */ ...children) => {
      const element = row(...children, ':');
      depth += 1;
      return element;
    };
    const loops = nests[side].loops.map(([name, extent]) => {
      const text = `for ${name} in range(${extent})`;
      const stays = nests[1 - side].loops.some(([other]) => other === name);
      return opening(markedText(text, stays ? [] : [[0, text.length]], side));
    });
    const test = nests[side].guard !== 'True' &&
      opening('if ', markedText(nests[side].guard, guard[side][0], side));
    const accesses = nests[side].accesses.map((access, number) => row(
      make('span.faint', '['), markedText(access.address, addresses[side][number], side),
      make('span.faint', ']'), access.valid !== 'True' && make('span', make('span.faint', ' if '),
        markedText(access.valid, valid[side][number], side))));
    return [...loops, test, ...accesses];
  });
}

/**
 * A table of named things. Rows with nothing to say are left out.
 * @param {[name: string, value: Child | Child[]][]} rows
 */
export function factTable(rows) {
  return make('dl.facts', rows
    .filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value))
    .flatMap(([name, value]) => [make('dt', name), make('dd', value)]));
}

/** @param {import('../records').Bindings} bindings */
export function bindingList(bindings) {
  return bindings.map(([name, value]) => make('code.binding', `${name} = ${value}`));
}
