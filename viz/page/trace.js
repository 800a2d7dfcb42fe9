// The trace's format, as viz/record/records.h writes it, and what the page looks up in it.

/**
 * @typedef {[name: string, expression: string][]} Bindings
 * @typedef {{file: string, line: number, code: string}} Line
 * @typedef {{name: string, before: string, after: string, guard: string, purpose: string}} Rule
 * @typedef {{name: string, operation: string, operands: string[], dtype: string, shape: string[],
 *   roles: string, line: ?number, storage: string, reason: string}} GraphNode
 * @typedef {{operation: string, line: ?number, shape: string[], address: string,
 *   valid: string}} View
 * @typedef {{expression: string, lower: ?number, upper: ?number}} Bound
 * @typedef {{before: string, after: string, bindings: Bindings, bounds: Bound[],
 *   facts: string, proof: string}} Rewrite
 * @typedef {{kind: string, name: string, line: ?number, tensor: string, coordinates: string[],
 *   valid: string, divisions: number, operators: number, rewrite: ?Rewrite,
 *   loop_step: ?number}} Step
 * @typedef {{source: string, views: View[], loops: Bindings, steps: Step[],
 *   divisions: {expression: string, step: number}[]}} Load
 * @typedef {{loops: Bindings, guard: string, accesses: {address: string, valid: string}[]}} Nest
 * @typedef {{name: string, before: Nest, after: Nest, substitution: Bindings}} LoopStep
 * @typedef {{name: string, source: string, seconds: ?number}} Kernel
 * @typedef {{kernels: Kernel[], bytes: number, flops: number, nodes: GraphNode[], loads: Load[],
 *   loop_steps: LoopStep[]}} Stage
 * @typedef {{name: string, lower: number, upper: number, value: number}} Size
 * @typedef {{device: string, runs: number, sizes: Size[], stages: Stage[]}} Plan
 * @typedef {{cuts: string[], rules: Rule[], lines: Line[], plans: Plan[]}} Trace
 */

/**
 * A stage, with its number among all those of the trace.
 * @typedef {{number: number, stage: Stage, plan: Plan, planNumber: number}} Entry
 */

/** @type {Trace} */
export const trace = JSON.parse(
  /** @type {string} */ (/** @type {HTMLElement} */ (document.getElementById('trace')).textContent),
);

/** @type {Entry[]} */
export const entries = trace.plans
  .flatMap((plan, planNumber) => plan.stages.map((stage) => ({ stage, plan, planNumber })))
  .map((entry, number) => ({ ...entry, number }));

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
