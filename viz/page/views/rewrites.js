// A load's steps, and the diff between any two.

import { card, counted, link, make, menu, set, sourceLine } from '../elements.js';
import { go, here, within } from '../place.js';
import { notesOf, trace } from '../trace.js';
import { bindingList, compareNests, compareSteps, factTable } from './comparison.js';
import { loopPurpose } from './loops.js';

/**
 * @typedef {import('../records').Load} Load
 * @typedef {import('../records').Step} Step
 */

const STEP_PURPOSES = new Map([
  ['start', 'The cell that is computed. The steps follow it back to the memory that it reads.'],
  ['movement', 'Reads through the movement, from a cell of its result to one of its operand.'],
  ['operation', 'Follows the operation to the cell of its operand.'],
  ['address', 'Turns the coordinates into a row-major address.'],
]);

/**
 * The first rewrite, unless the place names a step.
 * @param {Load} load
 */
function chosenStep(load) {
  const rewrite = load.steps.findIndex((step) => step.kind === 'rewrite');
  return within(here().step, load.steps.length,
    rewrite >= 0 ? rewrite : Math.min(1, load.steps.length - 1));
}

/**
 * @param {Load} load
 * @param {number} distance
 */
export function moveStep(load, distance) {
  const step = Math.max(0, Math.min(load.steps.length - 1, chosenStep(load) + distance));
  go({ ...here(), step }, 'replaceState');
}

/**
 * @param {number} change
 * @param {string} unit
 */
function changeBadge(change, unit) {
  const text = `${change < 0 ? '−' : '+'}${Math.abs(change)}${unit}`;
  return change !== 0 && make(change < 0 ? 'span.badge.fewer' : 'span.badge.more', text);
}

/** @param {Load} load */
function divisionSummary(load) {
  const most = load.steps.reduce((count, step) => Math.max(count, step.divisions), 0);
  if (load.divisions.length === 0) {
    return make('p.summary', make('b', 'No division is left. '),
      most > 0 ? `There ${most === 1 ? 'was 1' : `were up to ${most}`} on the way.` : '');
  }
  const { kernel, load: number } = here();
  const left = load.divisions.length;
  return make('div.summary',
    make('b', `${counted(left, 'division')} ${left > 1 ? 'are' : 'is'} left.`),
    make('ul', load.divisions.map(({ expression, step }) => make('li',
      make('code', expression), ' comes from ',
      link('a', { kernel, tab: 'rewrites', load: number, step }, load.steps[step].name), ' ',
      sourceLine(load.steps[step].line)))));
}

/**
 * @param {Load} load
 * @param {number} chosen
 * @param {string} rule The rule that the reader is looking for.
 */
function stepList(load, chosen, rule) {
  const { against } = here();
  return set(make('nav.steps.scrolls', load.steps.map((step, number) => {
    const change = number === 0 ? 0 : step.divisions - load.steps[number - 1].divisions;
    const item = link('a.step', { ...here(), step: number }, make('span.number', String(number)),
      make('span.name', step.name), changeBadge(change, ' div'));
    item.classList.toggle('base', number === against);
    item.classList.toggle('wanted', step.name === rule);
    item.addEventListener('click', (event) => {
      if (!event.shiftKey) return;
      event.preventDefault();
      go({ ...here(), step: chosen, against: number });
    }, { capture: true });
    return set(item, { 'aria-current': number === chosen, 'data-kind': step.kind,
      'title': step.name });
  })), { 'aria-label': 'Steps' });
}

/** @param {import('../records').Bound} bound */
function boundText({ expression, lower, upper }) {
  return [lower, expression, upper].filter((part) => part !== null).join(' <= ');
}

/** @param {string} proof */
function proofText(proof) {
  if (proof === 'proven') return make('div.right', 'Z3 proved this step.');
  if (proof === 'refuted') return make('div.wrong', 'Z3 found this step wrong. Please report it.');
  return make('div', 'Z3 was missing or out of time, so this step was not proven by itself. ',
    make('code', 'quorem verify'), ' proves its rule.');
}

/**
 * @param {import('../trace.js').Entry} entry
 * @param {Load} load
 */
function stepNotes(entry, load) {
  return notesOf(entry).loads[entry.stage.loads.indexOf(load)];
}

/**
 * @param {import('../trace.js').Entry} entry
 * @param {Load} load
 * @param {number} number
 */
function stepDetails(entry, load, number) {
  const step = load.steps[number];
  const rule = trace.rules.find(({ name }) => name === step.name);
  const used = stepNotes(entry, load).slice(Math.max(number - 1, 0), number + 1)
    .flatMap(({ loops }) => loops);
  const ranges = load.loops.filter(([name]) => used.includes(name))
    .map(([name, extent]) => make('code.binding', `0 <= ${name} < ${extent}`));
  if (step.rewrite && rule) {
    const { before, after, bindings, bounds, facts, proof } = step.rewrite;
    const arrow = (/** @type {string[]} */ ...sides) =>
      make('code', sides[0], make('span.arrow', ' → '), sides[1]);
    return [factTable([
      ['Rule', [arrow(rule.before, rule.after), make('div.hint', rule.purpose)]],
      ['Here', arrow(before, after)],
      ['Bindings', bindingList(bindings)],
      ['Guard', rule.guard === 'True' ? 'None: it always holds.' : make('code', rule.guard)],
      ['Bounds', bounds.map((bound) => make('code.binding', boundText(bound)))],
      ['Ranges', ranges],
      ['Given', facts !== 'True' && make('code', facts)],
      ['Proof', proofText(proof)],
    ])];
  }
  const loopStep = step.loop_step === null ? null : entry.stage.loop_steps[step.loop_step];
  return [
    factTable([
      ['Step', STEP_PURPOSES.get(step.kind) || loopPurpose(step.name)],
      ['Ranges', ranges],
      ['Source', sourceLine(step.line, true)],
      ['Substitution', loopStep && bindingList(loopStep.substitution)],
    ]),
    loopStep && compareNests(loopStep, notesOf(entry).loop_steps[Number(step.loop_step)]),
  ];
}

/**
 * @param {Load} load
 * @param {number} chosen
 */
function stepControls(load, chosen) {
  const button = (/** @type {string} */ label, /** @type {number} */ distance) => {
    const element = set(make('button', distance < 0 ? '←' : '→'), {
      'aria-label': label, 'title': label, 'disabled': !load.steps[chosen + distance] });
    element.addEventListener('click', () => moveStep(load, distance));
    return element;
  };
  /** @type {[string, string][]} */
  const options = load.steps.map((step, number) => [String(number), `${number} · ${step.name}`]);
  const against = within(here().against, load.steps.length, -1);
  return make('div.controls',
    make('label', 'Compare with ', menu('Compare with', [['-1', 'the step before'], ...options],
      String(against), (value) =>
        go({ ...here(), step: chosen, against: value === '-1' ? undefined : Number(value) }))),
    button('Previous step', -1), button('Next step', 1));
}

/**
 * @param {import('../trace.js').Entry} entry
 * @param {Load} load
 * @param {string} rule
 */
export function rewritesTab(entry, load, rule) {
  const chosen = chosenStep(load);
  const numbers = [within(here().against, load.steps.length, Math.max(chosen - 1, 0)), chosen];
  const pair = numbers.map((number) => load.steps[number]);
  const notes = stepNotes(entry, load);
  const marks = numbers.map((number, side) => {
    const runs = notes[number].marks.filter(([from]) => from <= numbers[1 - side]);
    return runs[runs.length - 1][1];
  });
  const captions = pair.map((step, side) => make('span.caption',
    make('span', `${side ? 'After' : 'Before'}: step ${numbers[side]}`),
    make('span', counted(step.divisions, 'division'),
      side === 1 && changeBadge(step.divisions - pair[0].divisions, '')),
    make('span', counted(step.operators, 'operator'),
      side === 1 && changeBadge(step.operators - pair[0].operators, ''))));
  const detail = card(pair[1].name, null,
    compareSteps(pair, marks, captions), stepDetails(entry, load, chosen));
  detail.classList.add('detail');
  /** @type {Element} */ (detail.firstChild).append(stepControls(load, chosen));
  return make('div.stack', divisionSummary(load), make('div.rewrites',
    card('Steps', 'Use ← and →. Shift-click to compare.', stepList(load, chosen, rule)), detail));
}
