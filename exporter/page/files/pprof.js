/** Decodes what the page needs of the daemon's pprof; the field numbers are profile.proto's. */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} file
 * @property {string} module
 * @property {boolean} isInlined
 *
 * @typedef {object} Pprof
 * @property {{locations: number[], count: number}[]} samples their locations are leaf first
 * @property {Frame[][]} locations by ID; each is innermost first
 * @property {string[]} labels the keys that its samples have
 * @property {number} start in Unix seconds
 * @property {number} seconds
 * @property {number} period in seconds
 */

const PROFILE = { sample: 2, mapping: 3, location: 4, function: 5, string: 6 };
const HEADER = { time: 9, duration: 10, period: 12 };
const SAMPLE = { locations: 1, values: 2, label: 3 };
const LABEL = { key: 1 };
const MAPPING = { file: 5 };
const LOCATION = { mapping: 2, line: 4 };
const LINE = { function: 1 };
const FUNCTION = { name: 2, file: 4 };
const ID = 1;
const LENGTH_PREFIXED = 2;

/** @typedef {[from: number, end: number]} Extent of a field's content */

/** A message's fields by number. pprof has only integers, and fields with a length. */
class Message {
  /** @type {number[]} */
  #integers = [];
  /** @type {Extent[][]} */
  #extents = [];
  #bytes;
  #at;

  /**
   * @param {Uint8Array} bytes
   * @param {Extent} extent
   */
  constructor(bytes, [from, end]) {
    this.#bytes = bytes;
    for (this.#at = from; this.#at < end; ) {
      const tag = this.#varint();
      const value = this.#varint();
      if ((tag & 7) === LENGTH_PREFIXED) {
        this.#extents[tag >> 3] ??= [];
        this.#extents[tag >> 3].push([this.#at, this.#at + value]);
        this.#at += value;
      } else {
        this.#integers[tag >> 3] = value;
      }
    }
  }

  /** Times pass 32 bits, so this multiplies instead of shifting. */
  #varint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @param {number} field */
  integer(field) {
    return this.#integers[field] ?? 0;
  }

  /** @param {number} field */
  packed(field) {
    const values = [];
    for (const [from, end] of this.#extents[field] ?? [])
      for (this.#at = from; this.#at < end; ) values.push(this.#varint());
    return values;
  }

  /** @param {number} field */
  messages(field) {
    return (this.#extents[field] ?? []).map((extent) => new Message(this.#bytes, extent));
  }

  /** @param {number} field */
  texts(field) {
    const decoder = new TextDecoder();
    return (this.#extents[field] ?? []).map((at) => decoder.decode(this.#bytes.subarray(...at)));
  }

  /** @param {number} field */
  table(field) {
    /** @type {Message[]} */
    const byId = [];
    for (const message of this.messages(field)) byId[message.integer(ID)] = message;
    return byId;
  }
}

/**
 * @param {Message} profile
 * @param {string[]} strings
 */
function readLocations(profile, strings) {
  const mappings = profile.table(PROFILE.mapping);
  const functions = profile.table(PROFILE.function);
  return profile.table(PROFILE.location).map((location) =>
    location.messages(LOCATION.line).map((line, index, lines) => ({
      name: strings[functions[line.integer(LINE.function)].integer(FUNCTION.name)],
      file: strings[functions[line.integer(LINE.function)].integer(FUNCTION.file)],
      module: strings[mappings[location.integer(LOCATION.mapping)].integer(MAPPING.file)],
      isInlined: index < lines.length - 1,
    })),
  );
}

/**
 * @param {Uint8Array} bytes
 * @returns {Pprof}
 */
export function decodePprof(bytes) {
  const profile = new Message(bytes, [0, bytes.length]);
  const strings = profile.texts(PROFILE.string);
  /** @type {Set<string>} */
  const labels = new Set();
  const samples = profile.messages(PROFILE.sample).map((sample) => {
    for (const label of sample.messages(SAMPLE.label))
      labels.add(strings[label.integer(LABEL.key)]);
    return { locations: sample.packed(SAMPLE.locations), count: sample.packed(SAMPLE.values)[0] };
  });
  return {
    samples,
    locations: readLocations(profile, strings),
    labels: [...labels],
    start: profile.integer(HEADER.time) / 1e9,
    seconds: profile.integer(HEADER.duration) / 1e9,
    period: profile.integer(HEADER.period) / 1e9,
  };
}
