import { treeOf } from './trace.js';

/**
 * @typedef {import('./records').Tree} Tree
 * @typedef {Map<string, number>} Values
 */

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
  '!=': (left, right) => left !== right,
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
 * @param {Tree} tree
 * @param {Values} values Gains the names that the expression defines with `:=`.
 * @returns {number}
 */
function evaluate({ operation, operands }, values) {
  if (operands.length === 0) {
    if (operation === 'True' || operation === 'False') return Number(operation === 'True');
    return exact(Number(values.has(operation) ? values.get(operation) : operation));
  }
  switch (operation) {
    case '-':
      return 0 - evaluate(operands[0], values);
    case '+':
      return operands.reduce((sum, term) => exact(sum + evaluate(term, values)), 0);
    case 'and':
      return Number(operands.every((operand) => evaluate(operand, values)));
    case 'or':
      return Number(operands.some((operand) => evaluate(operand, values)));
    case 'if':
      return evaluate(operands[evaluate(operands[1], values) ? 0 : 2], values);
    case ':=':
      values.set(operands[0].operation, evaluate(operands[1], values));
      return evaluate(operands[0], values);
    default: {
      const numbers = operands.map((operand) => evaluate(operand, values));
      const links = operation.split(' ').map(
        (symbol, place) => Number(BINARY[symbol](numbers[place], numbers[place + 1])));
      return exact(Math.min(...links));
    }
  }
}

/**
 * @param {string} text An expression of a view.
 * @param {Values} values
 */
export function valueOf(text, values) {
  return evaluate(treeOf(text), values);
}

/**
 * `text`, with each name that has a value replaced by it.
 * @param {string} text An expression of a view.
 * @param {Values} values
 */
export function withValues(text, values) {
  const letters = [...text];
  // From right to left, so that the positions still to come stay valid.
  const replace = (/** @type {Tree} */ { operation, start, operands }) => {
    [...operands].reverse().forEach(replace);
    if (operands.length > 0 || !values.has(operation)) return;
    letters.splice(start, [...operation].length, String(values.get(operation)));
  };
  replace(treeOf(text));
  return letters.join('');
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
