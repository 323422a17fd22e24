// Elements, and times and numbers as text. page.py joins the scripts into one module.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** el("td.number", "5"). Strings always become text nodes, so no name can turn into markup. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const lastDrawn = new WeakMap();

/** Leaves an unchanged part alone, and with it the reader's focus, selection and scrolling. */
function redraw(node, data, draw) {
  const key = JSON.stringify(data);
  if (lastDrawn.get(node) !== key) fill(node, draw());
  lastDrawn.set(node, key);
}

function button(selector, onclick, ...children) {
  return Object.assign(el(`button${selector}`, ...children), { type: "button", onclick });
}

function labelled(node, label) {
  return Object.assign(node, { title: label, ariaLabel: label });
}

/** Scrolls to `node` unless it begins in the upper half of the screen already. */
function reveal(node) {
  const { top } = node.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) node.scrollIntoView();
}

function table(headers, rows) {
  const head = el("thead", el("tr", headers.map((header) => el("th", header))));
  const body = el("tbody", rows.map((row) => el("tr", row.map((cell) => el("td", cell)))));
  return el("div.scrolls", el("table", head, body));
}

function panel(name, heading, ...children) {
  return el(`section.panel.${name}`, el("h2", heading), children);
}

function notice(lines) {
  return lines.length > 0 && el("ul.notice.warning", lines.map((text) => el("li", text)));
}

function tile(figure, meaning, tone = "") {
  return el(`div.tile.${tone}`, el("b", figure), el("span", meaning));
}

const dateFormat = (pattern) => {
  const format = uPlot.fmtDate(pattern);
  return (ms) => format(new Date(ms));
};
const dayText = dateFormat("{D} {MMM} {YYYY}");
const clockText = dateFormat("{HH}:{mm}:{ss}");
const timeText = (ms) => `${dayText(ms)} ${clockText(ms)}`;

function spanText(since, until) {
  const sameDay = dayText(since) === dayText(until);
  return `${timeText(since)} to ${sameDay ? clockText(until) : timeText(until)}`;
}

function durationText(ms) {
  const units = [[DAY, "days"], [HOUR, "h"], [MINUTE, "min"]];
  const [size, unit] = units.find(([size]) => ms >= 2 * size) ?? [SECOND, "s"];
  return `${Math.round(ms / size)} ${unit}`;
}

function numberText(value, digits = 5) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-5)) return value.toExponential(2);
  return String(Number(value.toPrecision(Math.max(digits, String(Math.round(size)).length))));
}

const valueText = (value, units) => (value == null ? "–" : `${numberText(value)} ${units}`.trim());
const countText = (count) => count.toLocaleString("en");
const plural = (count, noun) => (count === 1 ? noun : `${noun}s`);
const counted = (count, noun) => `${countText(count)} ${plural(count, noun)}`;
const words = (key) => key.replaceAll("_", " ");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
