/**
 * The stacks of a profile, and of its baseline if it has one, as a tree of calls.
 *
 * A profile may have two million frames, of which a few thousand are wide enough to draw, so a
 * node's children are only worked out when they are asked for. Weights are in cores, that is CPU
 * time over the range's length, so that ranges of different lengths compare.
 */

/** @import {Frame, Pprof} from "./pprof.js" */

/**
 * @typedef {"service" | "native" | "inlined" | "python" | "jit" | "kernel" | "marker" | "failed"} Kind
 * @typedef {{id: number, name: string, place: string, kind: Kind, hash: number}} Callee
 * @typedef {{cores: number, baseline: number, samples: number}} Weight
 * @typedef {Weight & {calls: number[]}} Stack its callees' IDs, root first
 */

/** @type {Record<string, Kind | undefined>} */
const BY_BRACKETED_NAME = {
  "[python]": "python",
  "[jit]": "jit",
  "[vdso]": "native",
  "[kernel]": "kernel",
};

/**
 * @param {Frame} frame
 * @returns {Kind}
 */
function kindOf({ name, module, isInlined }) {
  if (module === "[none]")
    return name.startsWith("[unwind failed") ? "failed" : (BY_BRACKETED_NAME[name] ?? "marker");
  // The other names in brackets are the kernel's, its modules' and BPF's.
  if (module.startsWith("[")) return BY_BRACKETED_NAME[module] ?? "kernel";
  return isInlined ? "inlined" : "native";
}

/**
 * Without its directory a binary is the same before and after a release.
 * @param {Frame} frame
 */
function placeOf({ file, module }) {
  if (module === "[python]") return file;
  return module === "[none]" ? "" : module.slice(module.lastIndexOf("/") + 1);
}

/**
 * @param {number} hash
 * @param {number} value
 */
function mix(hash, value) {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** @param {Stack[]} stacks */
export function weigh(stacks) {
  const sum = { cores: 0, baseline: 0, samples: 0 };
  for (const stack of stacks) addWeight(sum, stack);
  return sum;
}

/**
 * @param {Weight} sum
 * @param {Weight} weight
 */
function addWeight(sum, { cores, baseline, samples }) {
  sum.cores += cores;
  sum.baseline += baseline;
  sum.samples += samples;
}

export class CallNode {
  /** @type {CallNode[] | undefined} */
  #children;

  /**
   * @param {CallTree} tree
   * @param {CallNode | null} parent
   * @param {Callee} callee
   * @param {Stack[]} stacks those that pass through it
   */
  constructor(tree, parent, callee, stacks) {
    this.tree = tree;
    this.parent = parent;
    this.callee = callee;
    this.stacks = stacks;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {number} of the names on its path */
    this.hash = parent ? mix(parent.hash, callee.hash) : 0;
    this.weight = weigh(stacks);
    /** Both sides count, or what has vanished since the baseline could not be seen. */
    this.size = this.weight.cores + this.weight.baseline;
  }

  /** Short however deep the node is, and the same in any profile that has this path. */
  get key() {
    return this.parent ? (this.hash >>> 0).toString(36) : "";
  }

  /** @returns {CallNode[]} the largest first */
  get children() {
    if (this.#children) return this.#children;
    /** @type {Map<number, Stack[]>} */
    const groups = new Map();
    for (const stack of this.stacks) {
      if (stack.calls.length === this.depth) continue;
      const id = stack.calls[this.depth];
      if (!groups.get(id)?.push(stack)) groups.set(id, [stack]);
    }
    this.#children = [...groups]
      .map(([id, stacks]) => new CallNode(this.tree, this, this.tree.callees[id], stacks))
      .sort((a, b) => b.size - a.size || a.hash - b.hash);
    return this.#children;
  }

  get selfWeight() {
    return weigh(this.stacks.filter(({ calls }) => calls.length === this.depth));
  }
}

export class CallTree {
  /** @type {Callee[]} by ID */
  callees = [];
  /** @type {Map<string, Callee>} */
  #byText = new Map();

  /**
   * @param {Pprof} profile
   * @param {Pprof} [baseline]
   */
  constructor(profile, baseline) {
    this.isComparison = Boolean(baseline);
    const stacks = this.#stacksOf(profile, false);
    const all = baseline ? stacks.concat(this.#stacksOf(baseline, true)) : stacks;
    this.root = new CallNode(this, null, this.#callee("all", "", "service"), all);
  }

  /**
   * @param {string} name
   * @param {string} place
   * @param {Kind} kind
   */
  #callee(name, place, kind) {
    const text = `${kind}\0${place}\0${name}`;
    let callee = this.#byText.get(text);
    if (!callee) {
      callee = { id: this.callees.length, name, place, kind, hash: 0 };
      for (let i = 0; i < text.length; i++) callee.hash = mix(callee.hash, text.charCodeAt(i));
      this.callees.push(callee);
      this.#byText.set(text, callee);
    }
    return callee;
  }

  /**
   * @param {Pprof} profile
   * @param {boolean} isBaseline
   * @returns {Stack[]}
   */
  #stacksOf(profile, isBaseline) {
    /** @type {number[][]} filled on demand, or the frames that name services would be markers too */
    const idsByLocation = new Array(profile.locations.length);
    const idsOf = (/** @type {number} */ location) =>
      profile.locations[location]
        .map((frame) => this.#callee(frame.name, placeOf(frame), kindOf(frame)).id)
        .reverse();
    return profile.samples.map(({ locations, count }) => {
      const [service] = profile.locations[locations[locations.length - 1]];
      const calls = [this.#callee(service.name, "", "service").id];
      for (let i = locations.length - 2; i >= 0; i--) {
        idsByLocation[locations[i]] ??= idsOf(locations[i]);
        for (const id of idsByLocation[locations[i]]) calls.push(id);
      }
      const cores = (count * profile.period) / profile.seconds;
      return isBaseline
        ? { calls, cores: 0, baseline: cores, samples: 0 }
        : { calls, cores, baseline: 0, samples: count };
    });
  }

  /**
   * @param {string} key
   * @returns {CallNode | undefined}
   */
  find(key) {
    if (!key) return this.root;
    const wanted = Number.parseInt(key, 36) | 0;
    for (const { calls } of this.root.stacks) {
      for (let depth = 0, hash = 0; depth < calls.length; depth++) {
        hash = mix(hash, this.callees[calls[depth]].hash);
        if (hash !== wanted) continue;
        /** @type {CallNode | undefined} */
        let node = this.root;
        for (const id of calls.slice(0, depth + 1))
          node = node?.children.find(({ callee }) => callee.id === id);
        return node;
      }
    }
    return undefined;
  }

  /**
   * Which callees a search finds, by ID: those with the text in their name, in any case. In double
   * quotes it must be the whole name.
   * @param {string} search
   */
  match(search) {
    const exact = /^"(.*)"$/s.exec(search)?.[1];
    const part = search.toLowerCase();
    return this.callees.map(({ name }) =>
      exact ? name === exact : name.toLowerCase().includes(part),
    );
  }
}

/**
 * @param {CallNode} node
 * @param {boolean[]} isWanted by callee
 */
export const weighThrough = (node, isWanted) =>
  weigh(node.stacks.filter(({ calls }) => calls.some((id) => isWanted[id])));

/** @typedef {{callee: Callee, self: Weight, total: Weight}} FunctionWeight */

/**
 * Each function from a node down. Recursion counts once towards a total.
 * @param {CallNode} node
 * @returns {FunctionWeight[]}
 */
export function weighFunctions({ tree, stacks, depth }) {
  const rows = tree.callees.map((callee) => ({ callee, self: weigh([]), total: weigh([]) }));
  const lastStack = new Int32Array(rows.length).fill(-1);
  stacks.forEach((stack, index) => {
    const { calls } = stack;
    addWeight(rows[calls[calls.length - 1]].self, stack);
    for (let i = Math.max(depth - 1, 0); i < calls.length; i++) {
      if (lastStack[calls[i]] !== index) addWeight(rows[calls[i]].total, stack);
      lastStack[calls[i]] = index;
    }
  });
  return rows.filter(({ callee }) => lastStack[callee.id] >= 0 && callee.kind !== "service");
}
