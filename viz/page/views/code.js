// The generated C or SPIR-V.

import { card, counted, make, notice, timeText } from '../elements.js';

/** The first kind that matches wins. Only in SPIR-V does a comment start with a semicolon. */
const LEXICON = Object.entries({
  comment: /\/\/.*|\/\*.*?\*\/|^\s*;.*|(?<= ); .*/,
  keyword: /^#\w+|\b(?:for|if|else|return|static|inline|typedef|const|restrict|Op[A-Z]\w+)\b/,
  type: /\b(?:(?:u?int|b?float|bool|mask)\d*(?:x\d+)?|void|char|double|long|short|(?:un)?signed)\b/,
  call: /\b[A-Za-z_]\w*(?=\()/,
  name: /%\w+|\b[A-Za-z_]\w*/,
  literal: /\b\d[\w.]*(?:(?<=[ep])[+-]\w+)?|"[^"]*"/,
});
const LEXEME = new RegExp(LEXICON.map(([, { source }]) => `(${source})`).join('|'), 'g');

/** @param {string} text */
function highlightedLine(text) {
  const line = make('span.line');
  let done = 0;
  for (const match of text.matchAll(LEXEME)) {
    const [kind] = LEXICON[match.slice(1).findIndex(Boolean)];
    if (kind === 'name') continue;
    line.append(text.slice(done, match.index), make(`span.${kind}`, match[0]));
    done = Number(match.index) + match[0].length;
  }
  line.append(`${text.slice(done)}\n`);
  return line;
}

/**
 * @param {string[]} lines
 * @param {number} skipped How many lines come before them.
 */
function listing(lines, skipped) {
  const element = make('pre.listing', lines.map(highlightedLine));
  element.style.counterReset = `line ${skipped}`;
  return element;
}

/** @param {import('../records').Stage} stage */
export function codeTab(stage) {
  if (stage.kernels.length === 0) {
    return notice('Nothing runs: the result is the same memory as its source.');
  }
  return make('div.stack', stage.kernels.map(({ name, source, seconds }) => {
    const lines = source.trimEnd().split('\n');
    const time = seconds === null ? '' : ` · ${timeText(seconds)}`;
    const start = source.startsWith('typedef') ?
      Math.max(0, lines.findIndex((line) => line.includes(name))) : 0;
    return card(name, counted(lines.length, 'line') + time,
      start > 0 && make('details.prelude',
        make('summary.hint', `Types and helpers, ${counted(start, 'line')}`),
        listing(lines.slice(0, start), 0)),
      listing(lines.slice(start), start));
  }));
}
