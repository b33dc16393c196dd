/** What the user is looking at. The URL's fragment is its only store, so any view can be shared. */

/**
 * @typedef {{from: number, until: number}} Range whole Unix seconds
 * @typedef {Record<string, string>} Filters by label, with values as the HTTP interface takes them
 * @typedef {object} View
 * @property {"profile" | "processes"} tab
 * @property {string} last a key of REACHES
 * @property {Range | null} range null: all of the timeline, following the present
 * @property {Range | null} baseline
 * @property {Filters} filters
 * @property {boolean} interpreter
 * @property {string} zoom a node's key
 * @property {string} search
 * @property {string} sort a column of the functions' table
 */

/** @type {Record<string, number>} */
export const REACHES = { "1m": 60, "5m": 300, "15m": 900, "1h": 3600, all: Infinity };

const DEFAULT_REACH = "5m";
const FILTER_PREFIX = "label.";

/** @param {string | null} text */
function parseRange(text) {
  const [from, until] =
    /^\d{1,10}-\d{1,10}$/
      .exec(text ?? "")?.[0]
      .split("-")
      .map(Number) ?? [];
  return from < until ? { from, until } : null;
}

/** @param {Range | null} range */
const rangeText = (range) => (range ? `${range.from}-${range.until}` : "");

/** @returns {View} */
export function currentView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const last = fields.get("last") ?? "";
  const filters = [...fields]
    .filter(([key]) => key.startsWith(FILTER_PREFIX))
    .map(([key, value]) => [key.slice(FILTER_PREFIX.length), value]);
  return {
    tab: fields.get("tab") === "processes" ? "processes" : "profile",
    last: Object.hasOwn(REACHES, last) ? last : DEFAULT_REACH,
    range: parseRange(fields.get("range")),
    baseline: parseRange(fields.get("baseline")),
    filters: Object.fromEntries(filters),
    interpreter: fields.get("interpreter") === "show",
    zoom: fields.get("zoom") ?? "",
    search: fields.get("search") ?? "",
    sort: fields.get("sort") ?? "",
  };
}

/** @param {Partial<View>} change */
export function linkTo(change) {
  const view = { ...currentView(), ...change };
  const fields = Object.entries({
    tab: view.tab === "profile" ? "" : view.tab,
    last: view.last === DEFAULT_REACH ? "" : view.last,
    range: rangeText(view.range),
    baseline: rangeText(view.baseline),
    interpreter: view.interpreter ? "show" : "",
    zoom: view.zoom,
    search: view.search,
    sort: view.sort,
  }).filter(([, value]) => value);
  for (const [label, value] of Object.entries(view.filters))
    fields.push([FILTER_PREFIX + label, value]);
  return `#${new URLSearchParams(fields)}`;
}

/**
 * Changes the view, and tells those who listen for `hashchange`.
 * @param {Partial<View>} change
 * @param {boolean} isSmallStep one of many, such as a keystroke, which Back should skip
 */
export function go(change, isSmallStep = false) {
  const link = linkTo(change);
  if (link === linkTo({})) return;
  history[isSmallStep ? "replaceState" : "pushState"](null, "", link);
  dispatchEvent(new Event("hashchange"));
}
