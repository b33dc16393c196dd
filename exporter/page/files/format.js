/** Numbers and times as people read them. Times are Unix seconds, shown in the browser's zone. */

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1 - 1e-9) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} value */
const rounded = (value) => value.toFixed(value >= 10 ? 1 : value >= 1 ? 2 : 3);

/** @param {number} value */
export const cores = (value) => (value > 0 && value < 0.001 ? "<0.001" : rounded(value));

/** @param {number} value */
export function coresChange(value) {
  const text = rounded(Math.abs(value));
  return Number(text) ? `${value < 0 ? "−" : "+"}${text}` : text;
}

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/**
 * @param {number} value
 * @param {string} one
 */
export const counted = (value, one, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.round(seconds);
  const parts = { h: Math.floor(whole / 3600), m: Math.floor(whole / 60) % 60, s: whole % 60 };
  const words = Object.entries(parts).map(([unit, value]) => (value ? value + unit : ""));
  return words.join("") || "0s";
}

/** @param {number} time */
export const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");

/** @param {import("./view.js").Range} range */
export const span = ({ from, until }) => `${clock(from)} – ${clock(until)}`;

/**
 * Parts a name from the end that tells it from its neighbours: an offset, or a method.
 * @param {string} name
 */
export function splitName(name) {
  const tail = /(\+0x[\da-f]+|::[\w~]{1,28})$/.exec(name)?.[0] ?? "";
  return { head: name.slice(0, name.length - tail.length), tail };
}

/**
 * @param {string} name
 * @param {number} letters
 */
export function shorten(name, letters) {
  if (name.length <= letters) return name;
  const { head, tail } = splitName(name);
  if (tail.length < letters) return `${head.slice(0, letters - tail.length - 1)}…${tail}`;
  return `${(tail.startsWith("::") ? tail.slice(2) : name).slice(0, letters - 1)}…`;
}
