// Reads the Python syntax in which a trace holds its expressions.

/**
 * @typedef {object} Tree
 * @property {string} operator `leaf`, `sum`, `and`, `negate`, a function, a symbol such as `//`, or
 *   for a chain of comparisons, their symbols: `<= <`.
 * @property {Tree[]} children
 * @property {string} text Without any brackets around it.
 * @property {number} start
 * @property {number} end
 * @property {boolean} [subtracted] Of a term of a sum.
 */

const TOKEN = /[\w\u0080-\uffff]+|\/\/|:=|[<>=]=|[^ ]/g;
const COMPARISONS = ['<', '<=', '>', '>=', '=='];

class Parser {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.tokens = [...text.matchAll(TOKEN)];
    this.next = 0;
    /** Where the last token that was taken ends. */
    this.end = 0;
  }

  peek() {
    return this.next < this.tokens.length ? this.tokens[this.next][0] : '';
  }

  position() {
    return this.peek() === '' ? this.text.length : Number(this.tokens[this.next].index);
  }

  /** @param {string} [wanted] */
  take(wanted) {
    const token = this.peek();
    if (wanted === undefined ? token === '' : token !== wanted) {
      throw new SyntaxError(`cannot read the expression ${this.text}`);
    }
    this.end = this.position() + token.length;
    this.next += 1;
    return token;
  }

  /**
   * @param {string} operator
   * @param {Tree[]} children
   * @param {number} start
   * @returns {Tree}
   */
  tree(operator, children, start) {
    return { operator, children, start, end: this.end, text: this.text.slice(start, this.end) };
  }

  /** @returns {Tree} */
  conjunction() {
    const start = this.position();
    const children = [this.comparison()];
    while (this.peek() === 'and' && this.take()) children.push(this.comparison());
    return children.length === 1 ? children[0] : this.tree('and', children, start);
  }

  comparison() {
    const start = this.position();
    const children = [this.sum()];
    const symbols = [];
    while (COMPARISONS.includes(this.peek())) {
      symbols.push(this.take());
      children.push(this.sum());
    }
    return symbols.length === 0 ? children[0] : this.tree(symbols.join(' '), children, start);
  }

  sum() {
    const start = this.position();
    const children = [this.product()];
    while (this.peek() === '+' || this.peek() === '-') {
      const subtracted = this.take() === '-';
      children.push({ ...this.product(), subtracted });
    }
    return children.length === 1 ? children[0] : this.tree('sum', children, start);
  }

  product() {
    const start = this.position();
    let left = this.atom();
    while (['*', '//', '%'].includes(this.peek())) {
      const symbol = this.take();
      left = this.tree(symbol, [left, this.atom()], start);
    }
    return left;
  }

  /** @returns {Tree} */
  atom() {
    const start = this.position();
    const token = this.take();
    if (token === '-') return this.tree('negate', [this.atom()], start);
    if (token === '(') {
      const inner = this.conjunction();
      this.take(')');
      return inner;
    }
    const leaf = this.tree('leaf', [], start);
    if (this.peek() === ':=') return this.tree(this.take(), [leaf, this.sum()], start);
    if (this.peek() !== '(') return leaf;
    this.take();
    const first = this.sum();
    this.take(',');
    const second = this.sum();
    this.take(')');
    return this.tree(token, [first, second], start);
  }
}

/** @param {string} text */
export function parse(text) {
  const parser = new Parser(text);
  const tree = parser.conjunction();
  parser.take('');
  return tree;
}

/**
 * `text`, with each name that has a value replaced by it.
 * @param {string} text
 * @param {Map<string, number>} values
 */
export function withValues(text, values) {
  return text.replace(TOKEN, (token) => (values.has(token) ? String(values.get(token)) : token));
}

/** @param {string} text */
export function tokensOf(text) {
  return text.match(TOKEN) || [];
}
