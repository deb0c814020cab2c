// Helpers for all the scripts. A report fits its schema, but its text is untrusted and many fields are optional.
"use strict";

const MOST_RANKS = 1 << 20;
const GROUP_COLOURS = 7;

const list = (value) => (Array.isArray(value) ? value : []);
const objects = (value) => list(value).filter((item) => item && typeof item === "object");
const number = (value, fallback = 0) => (Number.isFinite(value) ? value : fallback);
const string = (value) => (typeof value === "string" ? value : Number.isFinite(value) ? String(value) : "");
const rankList = (value) => list(value).filter((rank) => Number.isInteger(rank) && rank >= 0 && rank < MOST_RANKS);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const baseName = (path) => string(path).split("/").pop();
const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Spells out characters that are invisible or would reorder the text around them.
function printable(text) {
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// Replaces the children. Strings become text nodes, arrays are flattened and false values are skipped.
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) parent.append(child instanceof Node ? child : printable(string(child)));
  }
  return parent;
}

// `name` is a tag with its classes, as in "div.frame.own".
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.className = classes.join(" ");
  return fill(made, children);
}

function styled(target, properties) {
  for (const [name, value] of Object.entries(properties)) target.style.setProperty(name, value);
  return target;
}

function button(name, action, ...children) {
  const made = element(name, children);
  made.addEventListener("click", action);
  return made;
}

const swatch = (colour) => styled(element("span.swatch"), { background: `var(--${colour})` });
const heading = (tag, title, note) => element(tag, title, note && element("small", note));

// Shows a section of the page, or hides it if it is given nothing.
function section(id, ...children) {
  const target = document.getElementById(id);
  target.hidden = children.length === 0;
  return fill(target, children);
}

// Appends the items a batch at a time, so that thousands of them cost nothing until they are asked for.
function appendInBatches(parent, items, size, render, from = 0) {
  parent.append(...items.slice(from, from + size).map(render));
  const left = items.length - from - size;
  if (left <= 0) return parent;
  const more = button("button.more", () => {
    more.remove();
    appendInBatches(parent, items, size, render, from + size);
  }, `Show more (${left.toLocaleString("en")} left)`);
  parent.append(more);
  return parent;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element("table", row("th", headings), rows.map((cells) => row("td", cells)));
}

function duration(seconds) {
  const short = (value) => Number(value.toPrecision(value < 10 ? 2 : 3));
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return `${short(seconds * 1000)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function moment(seconds) {
  const date = new Date(number(seconds) * 1000);
  return date.getTime() > 0 ? `${date.toISOString().slice(0, -5).replace("T", " ")} UTC` : "";
}

// "rank 2", "ranks 0-1,3-7", or a count where the ranges would not fit.
function ranksText(ranks) {
  const sorted = Uint32Array.from(ranks).sort();
  const runs = [];
  for (let first = 0, last = 0; first < sorted.length; first = ++last) {
    while (sorted[last + 1] === sorted[last] + 1) last++;
    if (runs.length === 4) return `${counted(sorted.length, "rank")}: ${runs.join(",")},…`;
    runs.push(last > first ? `${sorted[first]}-${sorted[last]}` : sorted[first]);
  }
  return `${sorted.length === 1 ? "rank" : "ranks"} ${runs.join(",")}`;
}

function placeText(frame) {
  return frame.file ? `${baseName(frame.file)}:${string(frame.line)}` : baseName(frame.module);
}

const isNotice = (incident) => ["stall", "straggler", "slowdown", "memory"].includes(incident.kind)
  || (incident.kind === "nonfinite" && incident.action === "reported");
const toneOf = (incident) => (isNotice(incident) ? "warn" : "bad");
const kindTag = (incident) => element(`span.tag.${toneOf(incident)}`, string(incident.kind).replace("_", " "));

// An incident's groups, each with its colour. Red is for culprits alone.
function groupsOf(incident) {
  const culprits = new Set(objects(incident.culprits).map((culprit) => culprit.rank));
  let coloured = 0;
  return objects(incident.groups).map((group) => {
    const ranks = rankList(group.ranks);
    const guilty = culprits.has(ranks[0]);
    const colour = guilty ? "bad" : coloured < GROUP_COLOURS ? `group${coloured++}` : "rest";
    return { ranks, guilty, colour, frames: objects(group.frames), state: string(group.state) };
  });
}

// Sizes a canvas in CSS pixels, and returns a context that draws in them.
function contextOf(canvas, width, height) {
  const scale = Math.ceil(devicePixelRatio);
  canvas.width = width * scale;
  canvas.height = height * scale;
  styled(canvas, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

// By name, the function that draws each canvas again when the size or the colours change.
const painters = new Map();

function paintAlways(name, paint) {
  painters.set(name, paint);
  paint();
}
