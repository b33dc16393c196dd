/** Filters by label: those in force, and the form that adds one. */

import { getTimeline } from "./api.js";
import { byId, fill, make, quiet, typed } from "./dom.js";
import { currentView, go } from "./view.js";

/** @import {Filters} from "./view.js" */

const MAX_SUGGESTIONS = 100;

const labelField = typed("filter-label", HTMLSelectElement);
const valueField = typed("filter-value", HTMLInputElement);

/** @param {string} value */
export const escapeValue = (value) => value.replace(/[,\\]/g, "\\$&");

/**
 * @param {string} filter
 * @param {string} value
 */
export function accepts(filter, value) {
  const alternatives = [...`${filter},`.matchAll(/((?:\\[,\\]|[^,])*),/g)];
  return alternatives.some(([, text]) => text.replace(/\\([,\\])/g, "$1") === value);
}

/**
 * The filters in force, with one of them changed.
 * @param {string} label
 * @param {string | null} value null: without it
 */
export function filtersWith(label, value) {
  const { [label]: _, ...others } = currentView().filters;
  return value === null ? others : { ...others, [label]: value };
}

/**
 * Which labels there are depends on the host and its flags, so they are learned from replies.
 * @param {Iterable<string>} labels
 */
export function offerLabels(labels) {
  for (const label of labels)
    if (![...labelField.options].some(({ value }) => value === label))
      labelField.add(new Option(label));
}

/** @param {Filters} filters */
export function showFilters(filters) {
  const chips = Object.entries(filters).map(([name, value]) => {
    const onclick = () => go({ filters: filtersWith(name, null) });
    const title = `Remove the filter ${name}=${value}`;
    const text = make("span", {}, value || "(absent)");
    return make("button", { className: "chip", title, onclick }, quiet(name), text, quiet("×"));
  });
  fill(byId("chips"), ...chips);
}

async function suggestValues() {
  const by = labelField.value;
  const query = { ...filtersWith(by, null), from: 0, by, top: MAX_SUGGESTIONS };
  // One can type without suggestions, and what fails here fails in view at the next load.
  const timeline = await getTimeline(query).catch(() => null);
  if (by !== labelField.value) return;
  const values = timeline?.series.flatMap(({ labels }) => labels?.[by] ?? []) ?? [];
  fill(byId("filter-values"), ...values.map((value) => new Option(escapeValue(value))));
}

offerLabels(["service", "comm", "exe", "pid", "uid"]);
valueField.onfocus = suggestValues;
byId("filter").onsubmit = (event) => {
  event.preventDefault();
  if (valueField.value) go({ filters: filtersWith(labelField.value, valueField.value) });
  else valueField.focus();
  valueField.value = "";
};
