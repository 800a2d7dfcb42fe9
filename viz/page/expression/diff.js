// Finds the subexpressions in which two expressions differ. The order of terms does not count, and
// a mark always covers a whole subexpression. python/quorem/viz/_diff.py does the same for the
// terminal, and a test holds the two together.

import { parse } from './parse.js';

/**
 * @typedef {import('./parse.js').Tree} Tree
 * @typedef {[start: number, end: number][]} Marks
 * @typedef {{text: string, marks: Marks}} Marked
 */

const UNORDERED = ['sum', 'and'];

/**
 * The same for trees that differ only in the order of terms.
 * @param {Tree} tree
 * @returns {string}
 */
function structure(tree) {
  if (tree.operator === 'leaf') return tree.text;
  const parts = tree.children.map(signedStructure);
  return `${tree.operator}(${(UNORDERED.includes(tree.operator) ? parts.sort() : parts).join()})`;
}

/** @param {Tree} tree */
function signedStructure(tree) {
  return (tree.subtracted ? '-' : '') + structure(tree);
}

/**
 * Whether the two apply one operator, and agree in some operand.
 * @param {Tree} left
 * @param {Tree} right
 */
function areAlike(left, right) {
  return left.operator === right.operator && (UNORDERED.includes(left.operator) ||
    left.children.some((child, place) => structure(child) === structure(right.children[place])));
}

/**
 * @param {Tree} before
 * @param {Tree} after
 * @param {Marks} removed
 * @param {Marks} added
 */
function compareTrees(before, after, removed, added) {
  if (structure(before) === structure(after)) return;
  const list = UNORDERED.find((operator) => [before.operator, after.operator].includes(operator));
  const members = (/** @type {Tree} */ tree) =>
    tree.operator === list ? tree.children : [{ ...tree, subtracted: false }];
  if (list !== undefined && compareMembers(members(before), members(after), removed, added)) return;
  if (list === undefined && areAlike(before, after)) {
    before.children.forEach((child, place) =>
      compareTrees(child, after.children[place], removed, added));
  } else {
    removed.push([before.start, before.end]);
    added.push([after.start, after.end]);
  }
}

/**
 * Marks nothing, and returns false, if the two have nothing in common.
 * @param {Tree[]} before
 * @param {Tree[]} after
 * @param {Marks} removed
 * @param {Marks} added
 */
function compareMembers(before, after, removed, added) {
  const others = [...after];
  const takeOther = (/** @type {(other: Tree) => boolean} */ fits) => {
    const place = others.findIndex(fits);
    return place < 0 ? null : others.splice(place, 1)[0];
  };
  const changed = before.filter((member) => {
    const wanted = signedStructure(member);
    return !takeOther((other) => signedStructure(other) === wanted);
  });
  const lone = [];
  for (const member of changed) {
    const twin = takeOther(
      (other) => !other.subtracted === !member.subtracted && areAlike(member, other));
    if (twin) compareTrees(member, twin, removed, added);
    else lone.push(member);
  }
  if (lone.length === before.length) return false;
  for (const member of lone) removed.push([member.start, member.end]);
  for (const other of others) added.push([other.start, other.end]);
  return true;
}

/**
 * @param {string} before
 * @param {string} after
 * @returns {[Marked, Marked]}
 */
export function diff(before, after) {
  /** @type {[Marked, Marked]} */
  const sides = [{ text: before, marks: [] }, { text: after, marks: [] }];
  if (before !== after) compareTrees(parse(before), parse(after), sides[0].marks, sides[1].marks);
  for (const { marks } of sides) marks.sort((left, right) => left[0] - right[0]);
  return sides;
}

/**
 * Lists of one length are compared place by place. Otherwise, what the other list lacks is marked.
 * @param {string[]} before
 * @param {string[]} after
 * @returns {[Marked[], Marked[]]}
 */
export function diffLists(before, after) {
  if (before.length === after.length) {
    const pairs = before.map((text, place) => diff(text, after[place]));
    return [pairs.map((pair) => pair[0]), pairs.map((pair) => pair[1])];
  }
  /** @type {(texts: string[], others: string[]) => Marked[]} */
  const mark = (texts, others) =>
    texts.map((text) => ({ text, marks: others.includes(text) ? [] : [[0, text.length]] }));
  return [mark(before, after), mark(after, before)];
}
