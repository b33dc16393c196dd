/** Building elements. Text is only ever added as text: nothing here parses markup. */

/** @typedef {Node | string | false} Child */

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function typed(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's content. A focused button hands the focus to its namesake.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...children.filter((child) => child !== false));
  if (!(focused instanceof HTMLButtonElement)) return;
  const buttons = [...parent.querySelectorAll("button")];
  buttons.find(({ name }) => name === focused.name)?.focus({ preventScroll: true });
}

/** @param {string} text */
export const quiet = (text) => make("span", { className: "quiet" }, text);

/** @param {string} colour the name of a CSS variable */
export function swatch(colour) {
  const element = make("span", { className: "swatch" });
  element.style.background = `var(--${colour})`;
  return element;
}

/** @param {number} share */
export const cssPercent = (share) => `${100 * share}%`;

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {Child[]} lines
 */
export function showTooltip({ clientX, clientY }, ...lines) {
  const tooltip = byId("tooltip");
  fill(tooltip, ...lines);
  tooltip.hidden = false;
  const gap = 14;
  const { clientWidth, clientHeight } = document.documentElement;
  const x = Math.max(0, Math.min(clientX + gap, clientWidth - tooltip.offsetWidth - gap));
  const fitsBelow = clientY + gap + tooltip.offsetHeight < clientHeight;
  const y = fitsBelow ? clientY + gap : clientY - gap - tooltip.offsetHeight;
  tooltip.style.translate = `${x}px ${y}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
