// What the page's scripts share. They are joined into one, in the order that page.py gives.

const UNKNOWN = "–";
let words = {};

async function unpack(holder) {
  const encoded = holder.querySelector(":scope > script").textContent;
  const bytes = Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// An entry of the catalogue's section page-script. `KEY-one` serves for a count of one.
function say(key, values = {}) {
  const entry = (values.count === 1 && words[`${key}-one`]) || words[key];
  return entry.replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString("en"));
}

// Strings become text nodes, so a name is never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function legend(entries) {
  return entries.map(([color, name]) => element("span", {}, element("i", { style: `background: ${color}` }), name));
}

// As basics/units.py writes them.
function scaled(value, units, isPrecise) {
  if (value === null) return UNKNOWN;
  let at = 0;
  for (; Math.abs(value) >= (at ? 999.95 : 999.5) && at < units.length - 1; at++) value /= 1000;
  return `${value.toFixed(at === 0 ? 0 : isPrecise && Math.abs(value) < 9.995 ? 2 : 1)} ${units[at]}`;
}
const withPrefixes = (unit) => ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit);
const formatTime = (ns) => scaled(ns, ["ns", "µs", "ms", "s"], true);
const formatBytes = (bytes) => scaled(bytes, withPrefixes("B"));
const formatFlops = (flops) => scaled(flops, withPrefixes("FLOP"));
const formatCount = (count) => count?.toLocaleString("en", { maximumFractionDigits: 1 }) ?? UNKNOWN;
const formatShare = (share) => `${(100 * share).toFixed(share >= 0.0995 || !share ? 0 : 1)} %`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

// Of those that are known; null if none is.
function total(items, key) {
  return items.reduce((sum, item) => (item[key] === null ? sum : sum + item[key]), null);
}

const nameOfGroup = (ops) => (ops.length > 1 ? `${ops[0].stem} ×${formatCount(ops.length)}` : ops[0].label);

function groupBy(items, keyOf) {
  return [...Map.groupBy(items, keyOf).values()];
}
