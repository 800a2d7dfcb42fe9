import { parse } from './parse.js';

/** @typedef {Map<string, number>} Values */

/** @type {Record<string, (left: number, right: number) => number | boolean>} */
const BINARY = {
  '*': (left, right) => left * right,
  '//': (left, right) => Math.floor(left / right),
  '%': (left, right) => left - right * Math.floor(left / right),
  '<': (left, right) => left < right,
  '<=': (left, right) => left <= right,
  '>': (left, right) => left > right,
  '>=': (left, right) => left >= right,
  '==': (left, right) => left === right,
  'min': Math.min,
  'max': Math.max,
};

/** @param {number} value */
function exact(value) {
  if (Number.isSafeInteger(value)) return value;
  throw new RangeError('The page computes only with integers below 2^53.');
}

/**
 * A condition gives 1 or 0. Throws RangeError where a number would be inexact.
 * @param {import('./parse.js').Tree} tree
 * @param {Values} values Gains the names that the expression defines with `:=`.
 * @returns {number}
 */
export function evaluate(tree, values) {
  const { operator, children, text } = tree;
  switch (operator) {
    case 'leaf':
      if (text === 'True' || text === 'False') return Number(text === 'True');
      return exact(Number(values.has(text) ? values.get(text) : text));
    case 'negate':
      return 0 - evaluate(children[0], values);
    case 'sum':
      return children.reduce(
        (sum, term) => exact(sum + (term.subtracted ? -1 : 1) * evaluate(term, values)), 0);
    case 'and':
      return Number(children.every((child) => evaluate(child, values)));
    case ':=':
      return Number(values.set(children[0].text, evaluate(children[1], values))
        .get(children[0].text));
    default: {
      const operands = children.map((child) => evaluate(child, values));
      const links = operator.split(' ').map(
        (symbol, place) => Number(BINARY[symbol](operands[place], operands[place + 1])));
      return exact(Math.min(...links));
    }
  }
}

/**
 * @param {string} text
 * @param {Values} values
 */
export function valueOf(text, values) {
  return evaluate(parse(text), values);
}

/**
 * The row-major coordinates of an address.
 * @param {number} address
 * @param {number[]} shape
 */
export function unflatten(address, shape) {
  const cell = shape.map(() => 0);
  for (let axis = shape.length - 1, rest = address; axis >= 0; axis -= 1) {
    cell[axis] = rest % shape[axis];
    rest = Math.floor(rest / shape[axis]);
  }
  return cell;
}

/**
 * @param {number[]} cell
 * @param {number[]} shape
 */
export function flatten(cell, shape) {
  return cell.reduce((address, coordinate, axis) => exact(address * shape[axis] + coordinate), 0);
}

/** @param {number[]} shape */
export function cellCount(shape) {
  return shape.reduce((count, size) => count * size, 1);
}
