// Puts the page together, and keeps it in step with the place, the search and the keyboard.

import { counted, link, make, menu, notice, revealCurrent, set } from './elements.js';
import { TABS, followPlace, go, here, kernelTab } from './place.js';
import { ruleCounts } from './search.js';
import { entries, profile, trace } from './trace.js';
import { chosenLoad, kernelPanel } from './views/kernel.js';
import { profilePanel } from './views/profile.js';
import { moveStep } from './views/rewrites.js';
import { hitList, kernelList } from './views/sidebar.js';

const STEP_KEYS = new Map([
  ['ArrowLeft', -1], ['ArrowRight', 1], ['Home', -Infinity], ['End', Infinity]]);
const KERNEL_KEYS = new Map([['k', -1], ['j', 1]]);

const sidebar = set(make('nav.sidebar'), { 'aria-label': 'Kernels' });
const panel = make('main');
const profileLink = link('a.to-profile', { kernel: 0, tab: 'profile' }, 'Profile');
const searchBox = set(document.createElement('input'), {
  'type': 'search', 'aria-label': 'Search', 'placeholder': 'Search ops, lines, indices' });
const ruleMenu = menu('Rule', [['', 'All rules'], ...ruleCounts().map(
  ([name, count]) => /** @type {[string, string]} */ ([name, `${name} (${count})`]))], '', draw);

/** What the sidebar and the panel last showed. */
const drawn = { sidebar: '', panel: '' };

function drawSidebar() {
  const isSearch = searchBox.value.trim() !== '' || ruleMenu.value !== '';
  const { kernel, tab } = here();
  sidebar.hidden = tab === 'profile' && !isSearch;
  const wanted =
    JSON.stringify(isSearch ? [searchBox.value, ruleMenu.value, here()] : [kernel, tab]);
  if (wanted === drawn.sidebar) return;
  drawn.sidebar = wanted;
  const { scrollTop } = sidebar;
  sidebar.replaceChildren(
    make('div', isSearch ? hitList(searchBox.value, ruleMenu.value) : kernelList()));
  sidebar.scrollTop = scrollTop;
  revealCurrent(sidebar);
}

function drawPanel() {
  const wanted = JSON.stringify([here().kernel, here().tab, here().by, chosenLoad()]);
  const scrollers = () => [...panel.querySelectorAll('.body, .scrolls')];
  const offsets = wanted === drawn.panel ? scrollers().map((list) => list.scrollTop) : [];
  const focused = document.activeElement && document.activeElement.getAttribute('aria-label');
  drawn.panel = wanted;
  try {
    panel.replaceChildren(
      ...(here().tab === 'profile' ? profilePanel() : kernelPanel(ruleMenu.value)));
  } catch (error) {
    panel.replaceChildren(notice(`This part of the trace is damaged: ${error}`));
    throw error;
  }
  scrollers().forEach((list, number) => {
    list.scrollTop = offsets[number] || 0;
    if (list.matches('.scrolls')) revealCurrent(list);
  });
  const chosenCard = panel.querySelector('.card[aria-current]:not(:first-child)');
  if (chosenCard) chosenCard.scrollIntoView({ block: 'nearest' });
  for (const button of panel.querySelectorAll('button')) {
    if (focused && button.getAttribute('aria-label') === focused) button.focus();
  }
}

function draw() {
  profileLink.toggleAttribute('aria-current', here().tab === 'profile');
  drawSidebar();
  drawPanel();
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isTyping = /** @type {Element} */ (event.target).matches('input, select');
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const { kernel, tab, load } = here();
  const shownLoad = entries[kernel].stage.loads[chosenLoad()];
  const steps = STEP_KEYS.get(event.key);
  const kernels = KERNEL_KEYS.get(event.key);
  if (steps && tab === 'rewrites' && shownLoad) {
    moveStep(shownLoad, steps);
  } else if (kernels && entries[kernel + kernels]) {
    go({ kernel: kernel + kernels, tab: kernelTab() });
  } else if (TABS[Number(event.key) - 1]) {
    go({ kernel, tab: TABS[Number(event.key) - 1], load });
  } else if (event.key === 'p') {
    go({ kernel, tab: 'profile' });
  } else if (event.key === '/') {
    searchBox.focus();
  } else {
    return;
  }
  event.preventDefault();
}

function themeButton() {
  const root = document.documentElement;
  const label = 'Switch between light and dark';
  const button = set(make('button.theme'), { 'aria-label': label, 'title': label });
  const system = matchMedia('(prefers-color-scheme: dark)');
  const choose = (/** @type {boolean} */ isDark) => {
    root.dataset.theme = isDark ? 'dark' : 'light';
  };
  choose(system.matches);
  system.addEventListener('change', () => choose(system.matches));
  button.addEventListener('click', () => choose(root.dataset.theme !== 'dark'));
  return button;
}

const kernelCount = entries.reduce((sum, { stage }) => sum + stage.kernels.length, 0);
const totals = `${counted(trace.plans.length, 'plan')}, ${counted(kernelCount, 'kernel')}`;
document.body.append(
  make('header.top',
    make('div.brand', make('span.logo', '%'), make('b', 'Quorem'), make('span.hint', totals)),
    profile.kernels.length > 0 && profileLink, searchBox, ruleMenu, themeButton()),
  ...trace.cuts.map((sentence) => set(make('p.cut', sentence), { role: 'status' })),
  make('div.columns', sidebar, panel));

if (entries.length === 0) {
  panel.append(notice(
    'Nothing was computed. Tensors are lazy: realize() one that has cells inside the trace.'));
} else {
  searchBox.addEventListener('input', drawSidebar);
  document.addEventListener('keydown', pressKey);
  followPlace(draw);
}
