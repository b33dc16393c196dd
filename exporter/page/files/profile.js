/** The panel under the timeline: it loads a range's profile, and shows it as the view asks. */

import { getProfile, profileAddress } from "./api.js";
import { CallTree, weighThrough } from "./call_tree.js";
import { byId, fill, make, quiet, swatch, typed } from "./dom.js";
import { offerLabels } from "./filters.js";
import { Flame, KIND_NAMES } from "./flame.js";
import { cores, coresChange, counted, percent, span } from "./format.js";
import { showFunctions } from "./functions.js";
import { decodePprof } from "./pprof.js";
import { currentView, go, linkTo } from "./view.js";

/** @import {CallNode, Callee, Weight} from "./call_tree.js" */
/** @import {Pprof} from "./pprof.js" */
/** @import {Range, View} from "./view.js" */

/**
 * @typedef {{name: "range" | "baseline", range: Range, address: string}} Side
 * @typedef {{key: string, sides: Side[], tree: CallTree, notes: string[], failedShare: number}} Loaded
 */

const MERGED_WINDOW_SECONDS = 10;

/** @type {Loaded | undefined} */
let loaded;
let shownSearch = "";

const search = typed("search", HTMLInputElement);
const interpreter = typed("interpreter", HTMLInputElement);
const flame = new Flame((zoom) => explore({ zoom }));

/**
 * Whoever looks into a live profile stops it, so that the URL names what they see.
 * @param {Partial<View>} change
 */
function explore(change, isSmallStep = false) {
  go({ range: currentView().range ?? loaded?.sides[0].range ?? null, ...change }, isSmallStep);
}

search.oninput = () => explore({ search: search.value }, Boolean(currentView().search));
interpreter.onchange = () => go({ interpreter: interpreter.checked });
byId("unzoom").onclick = () => {
  go({ zoom: "" });
  byId("flame").focus();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.select();
});

/**
 * @param {CallTree} tree
 * @param {(callee: Callee) => boolean} test
 */
function shareThrough({ root, callees }, test) {
  const weight = weighThrough(root, callees.map(test));
  return (weight.cores + weight.baseline) / root.size;
}

/**
 * @param {Side} side
 * @param {Pprof} profile
 */
function coverageNotes({ name, range }, { start, seconds, samples }) {
  const held = { from: start, until: start + seconds };
  if (!samples.length) return [`The ${name} has no samples.`];
  const slack = Math.max(1, seconds / 50);
  const isClose = [held.from - range.from, held.until - range.until].every(
    (gap) => Math.abs(gap) < slack,
  );
  return isClose ? [] : [`For this ${name} the history has ${span(held)}.`];
}

/**
 * A link may outlive the short windows of its range. If none starts in it any more, this takes
 * the merged one that holds it.
 * @param {Side["name"]} name
 * @param {Range} range
 * @param {View} view
 * @param {AbortSignal} signal
 */
async function loadSide(name, range, view, signal) {
  const load = async (/** @type {Range} */ asked) => {
    const address = profileAddress(asked, view);
    const bytes = await getProfile(address, signal);
    const start = performance.now();
    const profile = decodePprof(bytes);
    performance.measure("decode", { start });
    return { side: { name, range, address }, profile };
  };
  const exact = await load(range);
  if (exact.profile.seconds > 1e-6) return exact;
  return load({ ...range, from: range.from - (range.from % MERGED_WINDOW_SECONDS) });
}

/**
 * @param {View} view
 * @param {Range} range
 * @param {AbortSignal} signal
 */
export async function loadProfile(view, range, signal) {
  const key = JSON.stringify([profileAddress(range, view), view.baseline]);
  if (key === loaded?.key) return;
  performance.clearMeasures(); // or a live page would gather them for ever
  const replies = await Promise.all([
    loadSide("range", range, view, signal),
    ...(view.baseline ? [loadSide("baseline", view.baseline, view, signal)] : []),
  ]);
  signal.throwIfAborted();

  const start = performance.now();
  const sides = replies.map(({ side }) => side);
  const profiles = replies.map(({ profile }) => profile);
  const tree = new CallTree(profiles[0], profiles[1]);
  const notes = sides.flatMap((side, index) => coverageNotes(side, profiles[index]));
  const trimmed = shareThrough(tree, ({ kind, name }) => kind === "marker" && name === "[trimmed]");
  if (trimmed) notes.push(`${percent(trimmed)} is trimmed: filter, or drag a shorter range.`);
  const failedShare = shareThrough(tree, ({ kind }) => kind === "failed");
  loaded = { key, sides, tree, notes, failedShare };
  offerLabels(profiles[0].labels);
  performance.measure("index", { start });
}

/**
 * @param {CallNode} focus
 * @param {boolean[] | null} matches
 */
function showSummary(focus, matches) {
  const { tree, weight } = focus;
  const amount = (/** @type {Weight} */ part) =>
    tree.isComparison
      ? `${coresChange(part.cores - part.baseline)} cores`
      : percent(part.cores / tree.root.weight.cores);
  const found = matches && weighThrough(focus, matches);
  const before = tree.isComparison ? `${cores(weight.baseline)} → ` : "";
  fill(
    byId("summary"),
    make("strong", {}, `${before}${cores(weight.cores)} cores`),
    quiet(tree.isComparison ? amount(weight) : counted(weight.samples, "sample")),
    found
      ? make("mark", {}, found.cores + found.baseline ? `Found: ${amount(found)}` : "Not found")
      : false,
  );
}

/** @param {CallTree} tree */
function showLegend({ isComparison, callees }) {
  const kinds = new Set(callees.map(({ kind }) => `${kind}`));
  const entries = isComparison
    ? Object.entries({ more: "More than the baseline", unchanged: "The same", less: "Less" })
    : Object.entries(KIND_NAMES).filter(([kind]) => kinds.has(kind));
  fill(byId("kinds"), ...entries.map(([colour, text]) => make("span", {}, swatch(colour), text)));
}

/** @param {Side[]} sides */
function showDownloads(sides) {
  byId("download-baseline").hidden = sides.length < 2;
  for (const { name, range, address } of sides) {
    const link = typed(`download-${name}`, HTMLAnchorElement);
    link.href = address;
    link.download = `cpu-${location.hostname}-${range.from}-${range.until}.pb.gz`;
  }
}

/** @param {boolean} isEmpty */
function showPlaceholder(isEmpty, title = "", text = "") {
  byId("profile").classList.toggle("empty", isEmpty);
  byId("empty").hidden = !isEmpty;
  fill(byId("empty"), make("h2", {}, title), make("p", {}, text));
}

/** For a daemon that has only just started. */
export function forgetProfile() {
  loaded = undefined;
}

/** @param {View} view */
export function showProfile(view) {
  if (search.value !== view.search) search.value = view.search;
  interpreter.checked = view.interpreter;
  if (!loaded) {
    showPlaceholder(true, "No history yet", "The first samples will appear here in a moment.");
    return;
  }
  const { sides, tree, notes, failedShare } = loaded;
  if (!tree.root.size) {
    const text = Object.keys(view.filters).length
      ? "Nothing that matches the filters used the CPU in this range."
      : "Nothing that the exporter watches used the CPU in this range. Idle time is not sampled.";
    showPlaceholder(true, "No samples", text);
    return;
  }
  const start = performance.now();
  showPlaceholder(false);
  const zoomed = tree.find(view.zoom);
  const focus = zoomed ?? tree.root;
  const matches = view.search ? tree.match(view.search) : null;
  byId("unzoom").hidden = !view.zoom;
  showDownloads(sides);
  showSummary(focus, matches);
  showLegend(tree);
  const href = linkTo({ tab: "processes" });
  fill(
    byId("notes"),
    !zoomed && quiet("The frame to zoom to is not in this profile."),
    ...notes.map(quiet),
    failedShare > 0 && make("a", { href }, `Why did ${percent(failedShare)} of stacks fail?`),
  );
  flame.show(focus, matches);
  if (view.search !== shownSearch) flame.revealMatch();
  shownSearch = view.search;
  showFunctions(focus, matches, view, explore);
  performance.measure("draw", { start });
}
