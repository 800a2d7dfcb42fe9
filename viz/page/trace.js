// The embedded trace, the notes that viz/html.cc derived from it, and lookups in both.

/**
 * @typedef {import('./records').Load} Load
 * @typedef {import('./records').Plan} Plan
 * @typedef {import('./records').Stage} Stage
 */

/**
 * A stage, with its number among all those of the trace.
 * @typedef {{number: number, stage: Stage, plan: Plan, planNumber: number}} Entry
 */

/** @type {[import('./records').TraceRecord, import('./records').Notes]} */
export const [trace, traceNotes] = JSON.parse(
  /** @type {string} */ (/** @type {HTMLElement} */ (document.getElementById('trace')).textContent),
);

export const { profile } = traceNotes;

/** @type {Entry[]} */
export const entries = trace.plans
  .flatMap((plan, planNumber) => plan.stages.map((stage) => ({ stage, plan, planNumber })))
  .map((entry, number) => ({ ...entry, number }));

/**
 * @param {Entry} entry
 * @returns {import('./records').StageNotes}
 */
export function notesOf(entry) {
  return JSON.parse(traceNotes.stages[entry.number]);
}

const trees = new Map(traceNotes.trees);

/** @param {string} text An expression of a view. */
export function treeOf(text) {
  return /** @type {import('./records').Tree} */ (trees.get(text));
}

/** @param {Stage} stage */
export function stageName(stage) {
  return stage.kernels.map((kernel) => kernel.name).join(' + ') || 'no kernel';
}

/** @param {Stage} stage */
export function stageResult(stage) {
  return stage.nodes[stage.nodes.length - 1];
}

/**
 * Null unless every kernel was timed.
 * @param {Stage} stage
 */
export function stageSeconds(stage) {
  const times = stage.kernels.map((kernel) => kernel.seconds);
  if (times.length === 0 || times.includes(null)) return null;
  return times.map(Number).reduce((sum, seconds) => sum + seconds);
}

/** @param {Plan} plan */
export function sizeValues(plan) {
  return new Map(plan.sizes.map((size) => [size.name, size.value]));
}

/**
 * How much a load has to show, by which the page chooses where to open.
 * @param {Load} load
 */
export function interest(load) {
  const rewrites = load.steps.filter((step) => step.kind === 'rewrite').length;
  const last = load.views[load.views.length - 1];
  const cells = load.views[0].shape.reduce((count, size) => count * Number(size), 1);
  if (cells === 1) return 0;
  const fitsWhole = cells <= 320 && load.views.length > 1;
  return Math.min(load.views.length, 4) + Math.min(rewrites, 4) + Number(last.valid !== 'True') +
    3 * Number(fitsWhole);
}
