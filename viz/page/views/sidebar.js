// The list of kernels, or of what a search found.

import { counted, link, make, notice, set, sourceLine, timeText, typeText } from '../elements.js';
import { here } from '../place.js';
import { search } from '../search.js';
import { entries, stageName, stageResult, stageSeconds } from '../trace.js';

const MOST_HITS = 300;

export function kernelList() {
  const slowest = Math.max(...entries.map(({ stage }) => stageSeconds(stage) || 0));
  return entries.flatMap(({ number, stage, plan, planNumber }) => {
    const seconds = stageSeconds(stage);
    const result = stageResult(stage);
    const divisions = stage.loads.reduce((sum, load) => sum + load.divisions.length, 0);
    const item = link('a.item', { kernel: number, tab: here().tab },
      make('span.spread', make('b', stageName(stage)),
        divisions > 0 && make('span.badge.more', `${divisions} div`),
        seconds !== null && make('span.time', timeText(seconds))),
      make('span.spread', make('code', typeText({ ...result, roles: '' })),
        sourceLine(result.line)));
    item.style.setProperty('--share', `${seconds ? 100 * seconds / slowest : 0}%`);
    const heading = stage === plan.stages[0] && make('h2.spread', `Plan ${planNumber}`,
      make('span', `${plan.device} · ${plan.runs === 0 ? 'not run' : counted(plan.runs, 'run')}${
        plan.place ? ` · ${plan.place}` : ''}`));
    return [heading, set(item, { 'aria-current': number === here().kernel })];
  });
}

/**
 * @param {string} query
 * @param {string} rule
 */
export function hitList(query, rule) {
  const { kernel, tab, load, step } = here();
  const items = [];
  let isCut = false;
  for (const { place, title, text } of search(query, rule)) {
    isCut = items.length === MOST_HITS;
    if (isCut) break;
    const isHere = place.kernel === kernel && place.tab === tab && place.load === load &&
      place.step === step;
    items.push(set(
      link('a.item', place, make('span.spread', make('b', title),
        make('span.time', `plan ${entries[place.kernel].planNumber}`)), make('code', text)),
      { 'aria-current': isHere }));
  }
  if (items.length === 0) return [notice('Nothing matches.')];
  return [make('h2', `${isCut ? 'The first ' : ''}${counted(items.length, 'result')}`), ...items];
}
