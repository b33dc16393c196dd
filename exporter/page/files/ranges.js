/** Choosing the range and the baseline on the timeline, by pointer or by keyboard. */

import { byId, cssPercent, fill, hideTooltip, make, quiet, showTooltip, typed } from "./dom.js";
import { duration, span } from "./format.js";
import { describeStep, position } from "./timeline.js";
import { currentView, go, REACHES } from "./view.js";

/** @import {Chart} from "./timeline.js" */
/** @import {Range, View} from "./view.js" */

const SIDES = /** @type {const} */ (["baseline", "range"]);
const LEAST_DRAG_PIXELS = 4;
const LIVE = { range: null, baseline: null };

const plot = byId("plot");
const last = typed("last", HTMLSelectElement);

/** @type {Chart} set before the timeline is first shown */
let chart;
/** @type {typeof SIDES[number]} the one that a drag sets */
let active = "range";
/** @type {PointerEvent | null} */
let dragStart = null;

export const isDragging = () => dragStart !== null;

/**
 * @param {typeof SIDES[number]} side
 * @param {Range | null} range
 */
function showBand(side, range) {
  byId(`band-${side}`).hidden = !range || range.until <= chart.range.from;
  for (const edge of /** @type {const} */ (["from", "until"]))
    plot.style.setProperty(`--${side}-${edge}`, cssPercent(position(chart, range?.[edge] ?? 0)));
}

/**
 * @param {typeof SIDES[number]} side
 * @param {Range} range
 * @param {boolean} isChoice
 */
function rangeLabel(side, range, isChoice) {
  const title = new Date(1000 * range.from).toString();
  const content = [span(range), quiet(duration(range.until - range.from))];
  if (!isChoice) return make("span", { title }, ...content);
  const onclick = () => {
    active = side;
    showRanges(chart, currentView());
  };
  const properties = { name: side, title, ariaPressed: `${side === active}`, onclick };
  return make("button", properties, make("strong", {}, side), ...content);
}

/**
 * @param {Chart} shown
 * @param {View} view
 */
export function showRanges(shown, view) {
  chart = shown;
  if (!view.baseline) active = "range";
  for (const side of SIDES) showBand(side, view[side]);
  last.value = view.last;
  byId("live").ariaPressed = `${!view.range}`;
  byId("compare").ariaPressed = `${Boolean(view.baseline)}`;
  fill(
    byId("ranges"),
    view.baseline ? rangeLabel("baseline", view.baseline, true) : false,
    rangeLabel("range", view.range ?? chart.range, Boolean(view.baseline)),
    view.baseline
      ? quiet(`Drag to set the ${active}`)
      : !view.range && quiet("Drag on the chart to choose a range"),
  );
}

/** @param {PointerEvent} event */
function timeAt({ clientX }) {
  const { x, width } = plot.getBoundingClientRect();
  const { from, until } = chart.range;
  return from + Math.min(Math.max((clientX - x) / width, 0), 1) * (until - from);
}

/**
 * Whole steps, so that a range is what the chart shows of it.
 * @param {PointerEvent[]} ends
 */
function rangeBetween(...ends) {
  const { range, step } = chart;
  const times = ends.map(timeAt);
  return {
    from: Math.max(step * Math.floor(Math.min(...times) / step), range.from),
    until: Math.min(step * Math.ceil(Math.max(...times) / step), range.until),
  };
}

function endDrag() {
  dragStart = null;
  hideTooltip();
  showRanges(chart, currentView());
}

plot.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  dragStart = event;
  plot.setPointerCapture(event.pointerId);
});
plot.addEventListener("pointermove", (event) => {
  if (!dragStart) return showTooltip(event, ...describeStep(chart, timeAt(event)));
  const range = rangeBetween(dragStart, event);
  showBand(active, range);
  showTooltip(event, rangeLabel(active, range, false));
});
plot.addEventListener("pointerup", (event) => {
  if (!dragStart) return;
  const range = rangeBetween(dragStart, event);
  const isDrag = Math.abs(event.clientX - dragStart.clientX) >= LEAST_DRAG_PIXELS;
  endDrag();
  if (isDrag && range.from < range.until) go({ [active]: range });
});
plot.addEventListener("pointercancel", endDrag);
plot.addEventListener("pointerleave", hideTooltip);

plot.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return dragStart ? endDrag() : go(LIVE);
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const { range: whole, step } = chart;
  const chosen = currentView()[active];
  // The first key chooses the latest tenth or so.
  const tenth = step * Math.ceil((whole.until - whole.from) / step / 10);
  const shift = direction * step;
  const { from, until } = chosen
    ? { from: chosen.from + (event.shiftKey ? 0 : shift), until: chosen.until + shift }
    : { from: whole.until - tenth, until: whole.until };
  if (from >= whole.from && from < until && until <= whole.until)
    go({ [active]: { from, until } }, Boolean(chosen));
});

/** The baseline starts as the time before the range; if there is none, as its first half. */
byId("compare").onclick = () => {
  const view = currentView();
  if (view.baseline) return go({ baseline: null });
  const { from, until } = view.range ?? chart.range;
  const edge = from > chart.range.from ? from : Math.floor((from + until) / 2);
  const start = Math.min(Math.max(edge - (until - edge), chart.range.from), edge - 1);
  active = "baseline";
  go({ baseline: { from: start, until: edge }, range: { from: edge, until } });
};
byId("live").onclick = () => go(currentView().range ? LIVE : { range: chart.range });

for (const name of Object.keys(REACHES))
  last.add(new Option(name === "all" ? "All history" : `Last ${name}`, name));
last.onchange = () => go({ last: last.value });
