/** The flame graph, root at the top. Its canvas holds only the rows that are scrolled into view. */

import { byId, hideTooltip, make, quiet, showTooltip, swatch, typed } from "./dom.js";
import { cores, coresChange, counted, percent, shorten } from "./format.js";

/** @import {CallNode, Kind} from "./call_tree.js" */

/**
 * @typedef {object} Box
 * @property {CallNode | null} node null: a run of nodes that are each too narrow to draw
 * @property {number} x
 * @property {number} width
 */

/** @type {Record<Kind, string>} */
export const KIND_NAMES = {
  service: "Service",
  native: "Native",
  inlined: "Inlined",
  python: "Python",
  jit: "JIT",
  kernel: "Kernel",
  marker: "Cut short",
  failed: "Unwind failed",
};

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 1.5;
const NARROWEST_LABEL = 26;
const PADDING = 4;

/**
 * @param {CallNode} focus
 * @param {number} fullWidth
 */
function layOut(focus, fullWidth) {
  /** @type {Box[][]} */
  const rows = [];
  for (let node = /** @type {CallNode | null} */ (focus); node; node = node.parent)
    rows[node.depth] = [{ node, x: 0, width: fullWidth }];
  const scale = fullWidth / focus.size;
  for (let depth = focus.depth; rows[depth].length; depth++)
    rows.push(rows[depth].flatMap(({ node, x }) => placeChildren(node?.children ?? [], x, scale)));
  return rows.slice(0, -1);
}

/**
 * @param {CallNode[]} nodes
 * @param {number} left
 * @param {number} scale
 */
function placeChildren(nodes, left, scale) {
  /** @type {Box[]} */
  const boxes = [];
  const rest = { node: null, x: left, width: 0 };
  for (const node of nodes) {
    const width = node.size * scale;
    if (width < NARROWEST_BOX) {
      rest.width += width;
    } else {
      boxes.push({ node, x: rest.x, width });
      rest.x += width;
    }
  }
  return rest.width >= NARROWEST_BOX ? [...boxes, rest] : boxes;
}

/** @param {CallNode} node */
function describe({ tree, callee, weight, selfWeight }) {
  const all = tree.root.weight.cores;
  const figures = tree.isComparison
    ? [
        `${cores(weight.baseline)} → ${cores(weight.cores)} cores`,
        `${coresChange(weight.cores - weight.baseline)} since the baseline`,
      ]
    : [
        `${percent(weight.cores / all)} total, ${percent(selfWeight.cores / all)} self`,
        `${cores(weight.cores)} cores, ${counted(weight.samples, "sample")}`,
      ];
  return [
    make("strong", {}, callee.name),
    make("div", {}, swatch(callee.kind), quiet(`${KIND_NAMES[callee.kind]} ${callee.place}`)),
    ...figures.map((text) => make("div", {}, text)),
  ];
}

export class Flame {
  #scroller = byId("flame");
  #canvas = typed("canvas", HTMLCanvasElement);
  /** @type {Box[][]} */
  #rows = [];
  /** @type {CallNode | undefined} */
  #focus;
  /** @type {CallNode | undefined} under the pointer, or picked with the keyboard */
  #picked;
  /** @type {boolean[] | null} */
  #matches = null;

  /** @param {(key: string) => void} zoom */
  constructor(zoom) {
    const scroller = this.#scroller;
    new ResizeObserver(() => this.#arrange()).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
    scroller.onscroll = () => this.#draw();
    scroller.onblur = () => this.#pick();
    this.#canvas.onpointerleave = () => this.#pick();
    this.#canvas.onpointermove = (event) => this.#pick(this.#nodeAt(event), event);
    this.#canvas.onclick = (event) => {
      const node = this.#nodeAt(event);
      if (node) zoom(node.key);
    };
    scroller.onkeydown = (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === "Escape") zoom("");
      else if (event.key === "Enter" && this.#picked) zoom(this.#picked.key);
      else if (event.key.startsWith("Arrow")) this.#step(event.key);
      else return;
      event.preventDefault();
    };
  }

  /**
   * @param {CallNode} focus
   * @param {boolean[] | null} matches by callee
   */
  show(focus, matches) {
    this.#matches = matches;
    if (focus === this.#focus) {
      this.#draw();
      return;
    }
    const hasMoved = focus.key !== this.#focus?.key;
    this.#pick();
    this.#focus = focus;
    this.#arrange();
    if (hasMoved) this.#scroller.scrollTop = (focus.depth - 4) * ROW_HEIGHT;
  }

  /** Scrolls to the widest frame that the search has found, which may be far down. */
  revealMatch() {
    /** @type {Box} */
    let widest = { node: null, x: 0, width: 0 };
    for (const row of this.#rows)
      for (const box of row)
        if (box.width > widest.width && box.node && this.#matches?.[box.node.callee.id])
          widest = box;
    if (widest.node) this.#reveal(widest.node, 6);
  }

  /**
   * @param {CallNode} node
   * @param {number} rowsBelow to bring into view too
   */
  #reveal({ depth }, rowsBelow) {
    const scroller = this.#scroller;
    const least = (depth + 1 + rowsBelow) * ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), depth * ROW_HEIGHT);
  }

  #arrange() {
    if (!this.#focus || !this.#scroller.clientWidth) return;
    this.#rows = layOut(this.#focus, this.#scroller.clientWidth);
    byId("flame-rows").style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    this.#draw();
  }

  /** @param {MouseEvent} event */
  #nodeAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node ?? undefined;
  }

  /**
   * @param {CallNode} [node]
   * @param {{clientX: number, clientY: number}} [point]
   */
  #pick(node, point) {
    if (node && point) showTooltip(point, ...describe(node));
    else if (this.#picked) hideTooltip();
    if (node === this.#picked) return;
    this.#picked = node;
    this.#canvas.classList.toggle("points", Boolean(node));
    this.#draw();
  }

  /** @param {string} key */
  #step(key) {
    const from = this.#picked ?? this.#focus;
    if (!from) return;
    const boxesAt = (/** @type {number} */ depth) =>
      (this.#rows[depth] ?? []).filter(({ node }) => node);
    const row = boxesAt(from.depth);
    const index = row.findIndex(({ node }) => node === from);
    const box =
      {
        ArrowLeft: row[index - 1],
        ArrowRight: row[index + 1],
        ArrowUp: boxesAt(from.depth - 1).find(({ node }) => node === from.parent),
        ArrowDown: boxesAt(from.depth + 1).find(({ node }) => node?.parent === from),
      }[key] ?? row[index];
    if (!box?.node) return;
    this.#reveal(box.node, 0);
    const { x, y } = this.#scroller.getBoundingClientRect();
    const middle = (box.node.depth + 0.5) * ROW_HEIGHT - this.#scroller.scrollTop;
    this.#pick(box.node, { clientX: x + box.x, clientY: y + middle });
  }

  #draw() {
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    const canvas = this.#canvas;
    const height = Math.min(clientHeight, this.#rows.length * ROW_HEIGHT);
    canvas.width = Math.round(clientWidth * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.height = `${height}px`;
    const context = canvas.getContext("2d");
    if (!context) return;
    const painter = new Painter(context, getComputedStyle(canvas));
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    this.#rows.slice(first, Math.ceil((scrollTop + height) / ROW_HEIGHT)).forEach((row, index) => {
      const y = (first + index) * ROW_HEIGHT - Math.round(scrollTop);
      const isAboveFocus = first + index < (this.#focus?.depth ?? 0);
      for (const box of row) {
        const isFound = box.node && this.#matches?.[box.node.callee.id];
        painter.box(box, y, this.#matches ? !isFound : isAboveFocus);
        if (box.node === this.#picked) painter.outline(box, y);
      }
    });
  }
}

class Painter {
  #context;
  #style;
  #letterWidth;
  /** @type {Record<string, string>} */
  #colours = {};

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {CSSStyleDeclaration} style
   */
  constructor(context, style) {
    this.#context = context;
    this.#style = style;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `${style.fontSize} ${style.fontFamily}`;
    context.textBaseline = "middle";
    this.#letterWidth = context.measureText("m").width;
  }

  /**
   * @param {string} colour the name of a CSS variable
   * @param {number} opacity
   */
  #use(colour, opacity) {
    this.#colours[colour] ??= this.#style.getPropertyValue(`--${colour}`);
    this.#context.fillStyle = this.#context.strokeStyle = this.#colours[colour];
    this.#context.globalAlpha = opacity;
  }

  /**
   * @param {Box} box
   * @param {number} y
   * @param {boolean} isFaded
   */
  box({ node, x, width }, y, isFaded) {
    const left = Math.round(x);
    const inner = Math.max(Math.round(x + width) - left - 1, 1);
    const paint = (/** @type {string} */ colour, /** @type {number} */ opacity) => {
      this.#use(colour, isFaded ? opacity / 4 : opacity);
      this.#context.fillRect(left, y, inner, ROW_HEIGHT - 1);
    };
    if (!node) {
      paint("marker", 0.45);
      return;
    }
    if (node.tree.isComparison) {
      const change = (node.weight.cores - node.weight.baseline) / node.size;
      paint("unchanged", 1);
      paint(change > 0 ? "more" : "less", Math.abs(change) ** 0.7);
    } else {
      // Neighbours of one kind differ a little in shade.
      paint(node.callee.kind, 1 - (node.callee.hash & 3) * 0.07);
    }
    if (width < NARROWEST_LABEL) return;
    const room = inner - 2 * PADDING;
    const label = shorten(node.callee.name, Math.floor(room / this.#letterWidth));
    this.#use("frame-text", isFaded ? 0.55 : 1);
    this.#context.fillText(label, left + PADDING, y + ROW_HEIGHT / 2, room);
  }

  /**
   * @param {Box} box
   * @param {number} y
   */
  outline({ x, width }, y) {
    this.#use("text", 1);
    this.#context.strokeRect(Math.round(x) + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
  }
}
