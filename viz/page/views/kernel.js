// The main panel: one kernel, and the tabs that show it.

import {
  counted, link, make, notice, originText, percent, rounded, set, shapeText, sourceLine, timeText,
  typeText,
} from '../elements.js';
import { TABS, best, here, within } from '../place.js';
import { entries, interest, profile, stageName, stageResult, stageSeconds } from '../trace.js';
import { codeTab } from './code.js';
import { graphTab } from './graph.js';
import { loopsTab } from './loops.js';
import { mapTab } from './map.js';
import { rewritesTab } from './rewrites.js';

/** @typedef {import('../trace.js').Entry} Entry */

/** The number of the load that the place names, or else of the one with most to show. */
export function chosenLoad() {
  const { loads } = entries[here().kernel].stage;
  return within(here().load, loads.length, best(loads, interest));
}

/** @param {Entry} entry */
function rankOf({ number }) {
  return profile.kernels.find(({ stage }) => stage === number);
}

/** @param {Entry} entry */
function measurements(entry) {
  const { stage, plan } = entry;
  const rank = rankOf(entry);
  const seconds = stageSeconds(stage);
  const figure = (/** @type {string} */ value, /** @type {string} */ label) =>
    make('div', make('b', value), make('span', label));
  const sizes = plan.sizes.map(({ name, value }) => figure(String(value), name));
  if (!seconds) {
    const why = plan.runs === 0 ? 'Planned, but not run' : 'Not timed by this device';
    return make('div.figures', sizes, stage.kernels.length > 0 && make('span.hint', why));
  }
  return make('div.figures', sizes,
    figure(timeText(seconds), plan.runs === 1 ? '1 run' : `best of ${counted(plan.runs, 'run')}`),
    stage.bytes > 0 && figure(rounded(stage.bytes / seconds / 1e9), 'GB/s'),
    stage.flops > 0 && figure(rounded(stage.flops / seconds / 1e9), 'GFLOP/s'),
    rank !== undefined && rank.limit && figure(percent(rank.share_of_limit), `of ${rank.limit}`));
}

/** @param {Entry} entry */
function loadChoices({ number: kernel, stage }) {
  const chosen = chosenLoad();
  const chips = stage.loads.map((load, number) => set(
    link('a.chip', { kernel, tab: here().tab, load: number },
      make('code', load.source), make('span.hint', shapeText(load.views[0].shape)),
      load.divisions.length > 0 && make('span.badge.more', `${load.divisions.length} div`)),
    { 'aria-current': number === chosen }));
  return make('nav.loads.scrolls', make('span.hint', 'Loads'), chips);
}

/**
 * @param {Entry} entry
 * @param {string} rule
 */
function tabBody(entry, rule) {
  const { tab } = here();
  if (tab === 'graph') return [graphTab(entry)];
  if (tab === 'loops') return [loopsTab(entry)];
  if (tab === 'code') return [codeTab(entry.stage)];
  const load = entry.stage.loads[chosenLoad()];
  if (!load) return [notice('There is no load to show.')];
  return [
    entry.stage.loads.length > 1 && loadChoices(entry),
    tab === 'map' ? mapTab(entry.plan, load) : rewritesTab(entry, load, rule)];
}

/** @param {string} rule The rule that the reader is looking for. */
export function kernelPanel(rule) {
  const { kernel, load, tab: current } = here();
  const entry = entries[kernel];
  const result = stageResult(entry.stage);
  const rank = rankOf(entry);
  const tabs = TABS.map((tab) => set(
    link('a', { kernel, tab, load }, tab[0].toUpperCase() + tab.slice(1)),
    { 'aria-current': tab === current }));
  return [
    make('div.title',
      make('div.identity',
        make('h1', stageName(entry.stage), make('code', typeText(result))),
        sourceLine(rank ? rank.origin.line : result.line, true),
        rank !== undefined && make('div', originText(rank.origin))),
      measurements(entry)),
    set(make('nav.tabs', tabs), { 'aria-label': 'Views' }),
    make('div.body', tabBody(entry, rule)),
  ];
}
