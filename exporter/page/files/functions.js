/** The table of the functions that cost most, or in a comparison changed most. */

import { weighFunctions } from "./call_tree.js";
import { byId, fill, make, quiet, swatch } from "./dom.js";
import { cores, coresChange, count, percent, splitName } from "./format.js";

/** @import {CallNode, FunctionWeight, Weight} from "./call_tree.js" */
/** @import {View} from "./view.js" */

const MAX_ROWS = 100;
const COLUMNS = /** @type {const} */ (["self", "total"]);

/** @type {WeakMap<CallNode, FunctionWeight[]>} a search asks again at each keystroke */
const weighed = new WeakMap();

/** @param {Weight} weight */
const changeOf = ({ cores, baseline }) => cores - baseline;

/**
 * @param {Weight} weight
 * @param {CallNode} focus
 */
function weightCell(weight, { tree }) {
  if (!tree.isComparison) {
    const title = `${cores(weight.cores)} cores`;
    return make("td", { title }, percent(weight.cores / tree.root.weight.cores));
  }
  const text = coresChange(changeOf(weight));
  const className = { "+": "more", "−": "less" }[text[0]] ?? "quiet";
  const title = `${cores(weight.baseline)} → ${cores(weight.cores)} cores`;
  return make("td", { className, title }, text);
}

/**
 * @param {CallNode} focus
 * @param {boolean[] | null} matches by callee
 * @param {View} view
 * @param {(change: Partial<View>) => void} change
 */
export function showFunctions(focus, matches, view, change) {
  const all = weighed.get(focus) ?? weighFunctions(focus);
  weighed.set(focus, all);
  const sort = view.sort === "total" ? "total" : "self";
  const rank = (/** @type {Weight} */ weight) => Math.abs(changeOf(weight));
  // A row's own click must not take its neighbours away.
  const isNarrowed = matches && !view.search.startsWith('"');
  const rows = all
    .filter(({ callee }) => !isNarrowed || matches[callee.id])
    .sort((a, b) => rank(b[sort]) - rank(a[sort]) || rank(b.total) - rank(a.total));

  const headings = COLUMNS.map((name) => {
    const onclick = () => change({ sort: name === "self" ? "" : name });
    const text = focus.tree.isComparison ? `${name} ±` : name;
    const ariaSort = name === sort ? "descending" : null;
    return make("th", { ariaSort }, make("button", { name, onclick }, text));
  });
  const body = rows.slice(0, MAX_ROWS).map((row) => {
    const { name, place, kind, hash } = row.callee;
    const { head, tail } = splitName(name);
    const isChosen = view.search === `"${name}"`;
    const onclick = () => change({ search: isChosen ? "" : `"${name}"` });
    const button = make(
      "button",
      { name: `${hash}`, title: `${name}\n${place}`, ariaPressed: `${isChosen}`, onclick },
      swatch(kind),
      make("code", {}, make("span", {}, head), tail),
      head !== place && quiet(place.slice(place.lastIndexOf("/") + 1)),
    );
    const cells = COLUMNS.map((column) => weightCell(row[column], focus));
    return make("tr", {}, make("td", {}, button), ...cells);
  });
  const head = make("thead", {}, make("tr", {}, make("th", {}, "Function"), ...headings));
  fill(
    byId("functions"),
    make("table", {}, head, make("tbody", {}, ...body)),
    !rows.length && make("p", { className: "quiet" }, "No function matches."),
    rows.length > MAX_ROWS &&
      make(
        "p",
        { className: "quiet" },
        `Search to find the other ${count(rows.length - MAX_ROWS)}.`,
      ),
  );
}
