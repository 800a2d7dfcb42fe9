import { card, link, make, notice, set } from '../elements.js';
import { here } from '../place.js';
import { notesOf } from '../trace.js';
import { bindingList, compareNests } from './comparison.js';

const LOOP_PURPOSES = new Map([
  ['split-loop', 'One loop becomes two, where an index divides it, and the division goes.'],
  ['merge-loops', 'Two loops become one, since that adds no division.'],
  ['shrink-loop', 'The loop skips the iterations in which its guard fails.'],
  ['remove-loop', 'Nothing changes along the loop.'],
  ['share-loops', 'The value is computed inside the outer loops of its user.'],
]);

/** @param {string} name */
export function loopPurpose(name) {
  return LOOP_PURPOSES.get(name) || null;
}

/** @param {import('../trace.js').Entry} entry */
export function loopsTab(entry) {
  const { stage } = entry;
  if (stage.loop_steps.length === 0) return notice('No loop was split, merged, shrunk or removed.');
  const marks = notesOf(entry).loop_steps;
  const { kernel, step: chosen } = here();
  return make('div.stack', stage.loop_steps.map((step, number) => set(
    card(link('a', { kernel, tab: 'loops', step: number }, step.name), loopPurpose(step.name),
      compareNests(step, marks[number]), make('p.padded', bindingList(step.substitution))),
    { 'aria-current': number === chosen })));
}
