/** Keeps the page in step with the URL and with the daemon. */

import { getTimeline, RequestError } from "./api.js";
import { byId, hideTooltip, typed } from "./dom.js";
import { showFilters } from "./filters.js";
import { loadProcesses, showProcesses } from "./processes.js";
import { forgetProfile, loadProfile, showProfile } from "./profile.js";
import { isDragging, showRanges } from "./ranges.js";
import { loadChart, showChart } from "./timeline.js";
import { currentView, linkTo } from "./view.js";

/** @import {Chart} from "./timeline.js" */
/** @typedef {typeof PANELS[number]} Panel */

const REFRESH_MS = 3000;
/** A page left open waits this many times as long as its last load took, to stay cheap. */
const REST_FACTOR = 20;
const PANELS = /** @type {const} */ (["timeline", "profile", "processes"]);

/** @type {Chart | null} */
let chart = null;
let loading = new AbortController();
let loadedFor = "";
let timer = 0;

/** @param {Panel[]} shown */
function showPanels(...shown) {
  for (const panel of PANELS) byId(panel).hidden = !shown.includes(panel);
}

function show() {
  const view = currentView();
  showFilters(view.filters);
  for (const tab of /** @type {const} */ (["profile", "processes"])) {
    const link = typed(`${tab}-tab`, HTMLAnchorElement);
    link.href = linkTo({ tab });
    link.ariaCurrent = tab === view.tab ? "page" : null;
  }
  if (chart) showChart(chart, view);
  if (chart && !isDragging()) showRanges(chart, view);
  if (!byId("profile").hidden) showProfile(view);
  if (!byId("processes").hidden) showProcesses(view);
}

/**
 * Leaves in `arrived` the panels that have their data, even if it then fails.
 * @param {Panel[]} arrived
 * @param {AbortSignal} signal
 */
async function loadPanels(arrived, signal) {
  const view = currentView();
  const present = await getTimeline({ last: "1ms" }, signal);
  const labels = Object.entries(present.labels).map((pair) => pair.join("="));
  byId("host").textContent = labels.join(" ") || location.host;
  document.title = `${byId("host").textContent} · pprof_exporter`;
  if (view.tab === "processes") {
    await loadProcesses(signal);
    arrived.push("processes");
    return;
  }
  chart = await loadChart(view, present, signal);
  if (chart) {
    arrived.push("timeline");
    await loadProfile(view, view.range ?? chart.range, signal);
  } else {
    forgetProfile();
  }
  arrived.push("profile");
}

/** @param {unknown} error */
function showError(error) {
  const status = error instanceof RequestError ? error.status : -1;
  const isRefusal = status === 401 || status === 403;
  const titles = { 0: "The exporter does not answer", 400: "This view cannot be shown" };
  byId("error-title").textContent = isRefusal
    ? "The exporter refuses to show its profiles"
    : (titles[/** @type {0 | 400} */ (status)] ?? "The profile could not be loaded");
  byId("error-text").textContent = error instanceof Error ? error.message : `${error}`;
  byId("start-over").hidden = status !== 400;
  byId("retry").hidden = status === 400;
  // Asking again would only repeat the refusal, or the prompt for a password.
  return { mayPass: !isRefusal && status !== 400 };
}

async function load(isRefresh = false) {
  clearTimeout(timer);
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  const start = performance.now();
  byId("main").ariaBusy = `${!isRefresh}`;
  /** @type {Panel[]} */
  const arrived = [];
  const failure = await loadPanels(arrived, signal).then(
    () => null,
    (error) => (signal.aborted ? null : showError(error)),
  );
  if (signal.aborted) return;
  byId("error").hidden = !failure;
  // What was on show stays there through an outage: the daemon's history may not.
  if (!(isRefresh && failure?.mayPass)) showPanels(...arrived);
  show();
  byId("main").ariaBusy = "false";
  const rest = Math.max(REFRESH_MS, failure ? 0 : REST_FACTOR * (performance.now() - start));
  if (!failure || failure.mayPass) timer = setTimeout(refresh, Math.min(rest, 60_000));
}

/** Nothing moves while the user is pointing at it, walking through it or copying from it. */
function refresh() {
  const isInUse =
    isDragging() ||
    getSelection()?.type === "Range" ||
    document.querySelector("canvas:hover, table:hover, #flame:focus-visible, td a:focus-visible");
  if (document.hidden || isInUse) timer = setTimeout(refresh, REFRESH_MS / 3);
  else load(true);
}

function followUrl() {
  hideTooltip();
  const wanted = linkTo({ zoom: "", search: "", sort: "" });
  if (wanted !== loadedFor) load();
  loadedFor = wanted;
  show();
}

byId("retry").onclick = () => load();
addEventListener("hashchange", followUrl);
addEventListener("resize", () => chart && showChart(chart, currentView()));
followUrl();
