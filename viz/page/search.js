import { entries, stageName, trace } from './trace.js';

/** @typedef {{place: import('./place.js').Place, title: string, text: string}} Hit */

/**
 * Everything that holds `query`, ignoring case and spaces. With a rule, only that rule's steps.
 * @param {string} query
 * @param {string} rule
 * @returns {Generator<Hit>}
 */
export function* search(query, rule) {
  const squeezed = (/** @type {string} */ text) => text.toLowerCase().replace(/ /g, '');
  const wanted = squeezed(query);
  const holds = (/** @type {string} */ text) => squeezed(text).includes(wanted);
  const lineTexts = trace.lines.map(({ file, line, code }) => `${file}:${line} ${code}`);
  const originTexts = (trace.origins || []).map(({ operation, scope }) => `${operation} ${scope}`);

  for (const { number: kernel, stage } of entries) {
    const name = stageName(stage);
    if (rule === '') {
      if (holds(name)) yield { place: { kernel, tab: 'code' }, title: name, text: '' };
      const node = stage.nodes.find(({ operation, line, origin }) =>
        holds(operation) || (line !== null && holds(lineTexts[line])) ||
        (typeof origin === 'number' && holds(originTexts[origin])));
      if (node) {
        yield { place: { kernel, tab: 'graph' }, title: `${name} · graph`, text: node.operation };
      }
    }
    for (const [load, { steps }] of stage.loads.entries()) {
      for (const [step, { name: title, kind, tensor, coordinates, valid }] of steps.entries()) {
        if (rule !== '' && (title !== rule || kind !== 'rewrite')) continue;
        const mask = valid === 'True' ? '' : ` if ${valid}`;
        const text = `${tensor}[${coordinates.join(', ')}]${mask}`;
        const place = { kernel, tab: 'rewrites', load, step };
        if (holds(title) || holds(text)) yield { place, title: `${name} · ${title}`, text };
      }
    }
    for (const [step, { name: title, substitution }] of stage.loop_steps.entries()) {
      const text = substitution.map((pair) => pair.join(' = ')).join(', ');
      if ((rule === '' || title === rule) && (holds(title) || holds(text))) {
        yield { place: { kernel, tab: 'loops', step }, title: `${name} · ${title}`, text };
      }
    }
  }
}

/** How often each rule and each kind of loop step was used, most used first. */
export function ruleCounts() {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { stage } of entries) {
    const rewrites = stage.loads.flatMap(({ steps }) => steps.filter((step) => step.rewrite));
    for (const { name } of [...rewrites, ...stage.loop_steps]) {
      counts.set(name, (counts.get(name) || 0) + 1);
    }
  }
  return [...counts].sort((left, right) => right[1] - left[1]);
}
