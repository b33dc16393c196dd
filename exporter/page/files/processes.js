/** The table of processes: how their stacks have fared, and what to do about those that failed. */

import { getAdvice, getProcesses } from "./api.js";
import { byId, cssPercent, fill, make, quiet } from "./dom.js";
import { accepts, filtersWith, offerLabels } from "./filters.js";
import { clock, count, counted, percent } from "./format.js";
import { linkTo } from "./view.js";

/** @import {Advice, Process} from "./api.js" */
/** @import {View} from "./view.js" */

const FIRST_ROWS = 100;
const HEADINGS = [
  "Process",
  "PID",
  "Service",
  "Runtime",
  "Samples",
  "Complete stacks",
  "Last seen",
];
const THREAD_LABELS = ["tid", "thread", "cpu"];
/** @type {Record<string, string | undefined>} */
const RUNTIME_NAMES = { native: "Native", cpython: "CPython", jit: "JIT" };

/** @type {Process[]} */
let processes = [];
/** @type {Advice | undefined} */
let advice;
let showsAll = false;

/** @param {Process} process */
const total = ({ samples }) => samples.complete + samples.truncated + samples.failed;

/** @param {AbortSignal} signal */
export async function loadProcesses(signal) {
  advice ??= await getAdvice(signal);
  processes = await getProcesses(signal);
  processes.sort((a, b) => b.samples.failed - a.samples.failed || total(b) - total(a));
  offerLabels(new Set(processes.flatMap(({ labels }) => Object.keys(labels))));
}

/** @param {string} text in which backticks mark code */
const withCode = (text) =>
  text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));

/**
 * The path is the process's own choice, and the command will be pasted into root's shell.
 * @param {string} word
 */
const shellQuoted = (word) =>
  /^[\w/.+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/**
 * @param {string} term
 * @param {(Node | string)[]} content
 */
const definition = (term, ...content) => [make("dt", {}, term), make("dd", {}, ...content)];

/**
 * @param {NonNullable<Process["last_error"]>} error
 * @param {Process} process
 */
function lastError({ file, offset }, { pid, labels }) {
  if (!file || offset === null) return [];
  const address = `0x${offset.toString(16)}`;
  // Control characters would act on the terminal, even inside quotes.
  const isPlainPath = file.startsWith("/") && !/\p{Cc}/u.test(file);
  if (!isPlainPath) return definition("Last at", make("code", {}, `${file}+${address}`));
  const path = labels.container_id ? `/proc/${pid}/root${file}` : file;
  const command = `pprof_exporter inspect ${shellQuoted(path)} --address ${address}`;
  return definition("Look closer", make("code", { className: "command" }, command));
}

/** @param {Process} process */
function failureRow(process) {
  const failures = Object.entries(process.failures).sort((a, b) => b[1] - a[1]);
  const items = failures.map(([reason, samples]) => {
    const share = `${percent(samples / total(process))}, ${counted(samples, "sample")}`;
    const error = process.last_error;
    const details = [
      ...definition("Cause", ...withCode(advice?.[reason]?.cause ?? "")),
      ...definition("Remedy", ...withCode(advice?.[reason]?.remedy ?? "")),
      ...(error?.reason === reason ? lastError(error, process) : []),
    ];
    const name = make("div", {}, make("code", { className: "reason" }, reason), quiet(share));
    return make("div", { className: "failure" }, name, make("dl", {}, ...details));
  });
  const cell = make("td", { colSpan: HEADINGS.length }, ...items);
  return items.length > 0 && make("tr", { className: "failures" }, cell);
}

/** @param {Process} process */
function completeness(process) {
  const share = process.samples.complete / total(process);
  const filled = make("span", {});
  filled.style.width = cssPercent(share);
  const { truncated } = process.samples;
  return [
    make("span", { className: "meter" }, filled),
    percent(share),
    truncated > 0 && quiet(` ${count(truncated)} too deep`),
  ];
}

/** @param {Process} process */
function processRows(process) {
  const { pid, labels, runtime } = process;
  const href = linkTo({ tab: "profile", zoom: "", filters: filtersWith("pid", `${pid}`) });
  const link = make("a", { href, title: "Show its flame graph" }, `${labels.comm || "[none]"}`);
  const cells = [
    [link, " ", quiet(`${labels.exe ?? ""}`)],
    [`${pid}`],
    [`${labels.service ?? ""}`],
    [RUNTIME_NAMES[runtime] ?? runtime],
    [count(total(process))],
    completeness(process),
    [clock(process.last_sample)],
  ].map((content) => make("td", {}, ...content));
  return make("tbody", {}, make("tr", {}, ...cells), failureRow(process));
}

/** @param {View} view */
export function showProcesses(view) {
  const filters = Object.entries(view.filters).filter(([label]) => !THREAD_LABELS.includes(label));
  const found = processes.filter(({ pid, labels }) =>
    filters.every(([key, filter]) =>
      accepts(filter, `${key === "pid" ? pid : (labels[key] ?? "")}`),
    ),
  );
  if (!found.length) {
    const which = filters.length ? "that matches the filters " : "";
    const text = make("p", {}, `No process ${which}was sampled in the last ten minutes.`);
    const content = [make("h2", {}, "No processes"), text];
    fill(byId("processes"), make("div", { className: "placeholder" }, ...content));
    return;
  }
  const shown = showsAll ? found : found.slice(0, FIRST_ROWS);
  const failing = found.filter(({ samples }) => samples.failed).length;
  const title = make("h2", {}, counted(found.length, "process", "processes"));
  const summary = `sampled in the last ten minutes; ${count(failing)} with failed stacks`;
  const head = make("thead", {}, make("tr", {}, ...HEADINGS.map((text) => make("th", {}, text))));
  const onclick = () => {
    showsAll = true;
    showProcesses(view);
  };
  fill(
    byId("processes"),
    make("div", { className: "bar" }, title, quiet(summary)),
    make("table", {}, head, ...shown.map(processRows)),
    shown.length < found.length && make("p", {}, make("button", { onclick }, "Show them all")),
  );
}
