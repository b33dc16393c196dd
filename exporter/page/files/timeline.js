/** The chart of CPU by service, and its legend. */

import { getTimeline } from "./api.js";
import { byId, cssPercent, fill, make, quiet, swatch, typed } from "./dom.js";
import { escapeValue, filtersWith } from "./filters.js";
import { clock, cores, span } from "./format.js";
import { go, REACHES } from "./view.js";

/** @import {Timeline} from "./api.js" */
/** @import {Range, View} from "./view.js" */

/**
 * @typedef {object} Service
 * @property {string | null} name null: all the others
 * @property {string} colour
 * @property {number[]} cores by step
 * @property {number} mean
 *
 * @typedef {{range: Range, step: number, steps: Range[], services: Service[]}} Chart
 */

const COLOUR_COUNT = 8;
const MAX_STEPS = 180; // beyond 15 minutes, this makes steps of whole 10 s windows
const ROUND_SECONDS = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600];
const TICK_SPACING = 110;

/** @type {(string | undefined)[]} a service keeps its colour for as long as it is charted */
let colourOwners = [];

/** @param {number} least */
const roundSeconds = (least) =>
  ROUND_SECONDS.find((seconds) => seconds >= least) ?? 3600 * Math.ceil(least / 3600);

/** @param {string[]} names */
function assignColours(names) {
  colourOwners = Array.from({ length: COLOUR_COUNT }, (_, index) =>
    names.find((name) => name === colourOwners[index]),
  );
  for (const name of names)
    if (!colourOwners.includes(name)) colourOwners[colourOwners.indexOf(undefined)] = name;
}

/**
 * It reaches back as far as the view asks, or to the view's ranges. Null if the history is empty.
 * @param {View} view
 * @param {Timeline} present any fresh reply; the daemon's clock is the one that counts
 * @param {AbortSignal} signal
 * @returns {Promise<Chart | null>}
 */
export async function loadChart(view, present, signal) {
  const until = Math.floor(Number(present.until));
  const oldest = Number(present.oldest);
  if (until - oldest < 1) return null;
  const starts = [view.range, view.baseline].map((range) => range?.from ?? until);
  const from = Math.max(Math.floor(oldest), Math.min(until - REACHES[view.last], ...starts));
  const step = roundSeconds((until - from) / MAX_STEPS);
  const query = { ...view.filters, from, until, step, by: "service", top: COLOUR_COUNT };
  const reply = await getTimeline(query, signal);
  return { range: { from, until }, step, ...readSeries(reply, step) };
}

/**
 * @param {Timeline} reply
 * @param {number} step
 */
function readSeries({ series, period_ns, ...times }, step) {
  const [first, from, until] = [times.first_step, times.from, times.until].map(Number);
  const steps = (series[0]?.samples ?? []).map((_, index) => ({
    from: Math.max(first + index * step, from),
    until: Math.min(first + (index + 1) * step, until),
  }));
  const period = period_ns / 1e9;
  const names = series.map(({ labels }) => labels && (labels.service ?? ""));
  assignColours(names.filter((name) => name !== null));
  const services = series.map(({ samples }, index) => ({
    name: names[index],
    colour: names[index] === null ? "marker" : `series-${colourOwners.indexOf(names[index])}`,
    // In a sliver of a step, one sample would be a spike.
    cores: steps.map((at, i) => (samples[i] * period) / Math.max(at.until - at.from, 0.5)),
    mean: (samples.reduce((sum, count) => sum + count) * period) / (until - from),
  }));
  return { steps, services };
}

/**
 * How far along the chart a time is, from 0 to 1.
 * @param {Chart} chart
 * @param {number} time
 */
export const position = ({ range }, time) =>
  Math.min(Math.max((time - range.from) / (range.until - range.from), 0), 1);

/**
 * A round number of cores with a round half. Sampling overshoots a full host by a little.
 * @param {number} peak
 */
function axisTop(peak) {
  const least = (peak || 1) / 1.06;
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((times) => times * unit >= least) ?? 10);
}

/** @param {Chart} chart */
function drawAreas(chart) {
  let sums = chart.steps.map(() => 0);
  const edges = chart.services.map(({ cores }) => {
    sums = sums.map((sum, index) => sum + cores[index]);
    return sums;
  });
  const top = axisTop(Math.max(0, ...sums));
  const paths = edges.map((heights, index) => {
    const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
    const outline = chart.steps.map(
      ({ until }, i) => `V${1 - heights[i] / top}H${position(chart, until)}`,
    );
    path.setAttribute("d", `M${position(chart, chart.steps[0].from)} 1${outline.join("")}V1Z`);
    path.style.fill = `var(--${chart.services[index].colour})`;
    return path;
  });
  fill(typed("areas", SVGSVGElement), ...paths.reverse());
  const [most, half] = [top, top / 2].map((value) => Number(value.toPrecision(3)));
  fill(byId("levels"), ...[`${most} ${most === 1 ? "core" : "cores"}`, `${half}`, "0"].map(quiet));
}

/** @param {Chart} chart */
function drawTicks(chart) {
  const { from, until } = chart.range;
  const every = roundSeconds(((until - from) * TICK_SPACING) / Math.max(innerWidth - 100, 200));
  const ticks = [];
  for (let time = every * Math.ceil(from / every); time < until - every / 3; time += every) {
    const tick = quiet(clock(time));
    tick.style.left = cssPercent(position(chart, time));
    ticks.push(tick);
  }
  fill(byId("ticks"), ...ticks);
}

/** @param {Service} service */
const title = ({ name }) => (name === null ? "others" : name || "[none]");

/**
 * @param {Service} service
 * @param {View} view
 */
function legendEntry(service, { filters }) {
  const content = [swatch(service.colour), title(service), quiet(cores(service.mean))];
  if (service.name === null) return make("span", {}, ...content);
  const name = escapeValue(service.name);
  const isOnly = filters.service === name;
  const onclick = () => go({ filters: filtersWith("service", isOnly ? null : name) });
  const hint = isOnly ? "Show every service" : "Show only this service";
  return make("button", { name, title: hint, onclick }, ...content);
}

/**
 * @param {Chart} chart
 * @param {View} view
 */
export function showChart(chart, view) {
  drawAreas(chart);
  drawTicks(chart);
  const entries = chart.services.map((service) => legendEntry(service, view));
  fill(byId("services"), ...entries, !entries.length && quiet("No service used the CPU."));
}

/**
 * The lines of a tooltip.
 * @param {Chart} chart
 * @param {number} time
 */
export function describeStep({ steps, services }, time) {
  const index = steps.findIndex(({ until }) => time <= until);
  if (index < 0) return [make("strong", {}, clock(time))];
  const lines = services
    .filter((service) => service.cores[index])
    .map((service) => {
      const figure = make("span", { className: "end" }, cores(service.cores[index]));
      return make("div", { className: "figure" }, swatch(service.colour), title(service), figure);
    });
  return [make("strong", {}, span(steps[index])), ...lines];
}
