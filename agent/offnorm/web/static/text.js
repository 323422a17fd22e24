// Elements, and numbers as text. page.py joins the scripts into one module.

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

/** Redraws a list, but only its items that changed, so that the reader keeps their place in it. */
function redrawList(node, items, draw) {
  const before = lastDrawn.get(node) ?? new Map();
  const keyed = items.map((item) => [JSON.stringify(item), item]);
  const rows = new Map(keyed.map(([key, item]) => [key, before.get(key) ?? draw(item)]));
  for (const [key, row] of before) if (!rows.has(key)) row.remove();
  let next = node.firstChild;
  for (const row of rows.values()) {
    if (row === next) next = next.nextSibling;
    else node.insertBefore(row, next);
  }
  lastDrawn.set(node, rows);
  return [...rows.values()];
}

/** Marks the chosen one of a list's rows, and scrolls the list to it when that changes. */
function markCurrent(rows, isCurrent) {
  rows.forEach((row, i) => {
    const [current, list] = [isCurrent(i), row.parentNode];
    if (current && row.ariaCurrent !== "true") {
      const top = row.offsetTop - list.scrollTop;
      if (top < 0 || top + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 3;
    }
    row.ariaCurrent = String(current);
  });
}

function choice(label, options, onchange) {
  const items = options.map(([value, text]) => Object.assign(el("option", text), { value }));
  const node = labelled(el("select", items), label);
  return Object.assign(node, { onchange: () => onchange(node.value) });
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

function panel(name, heading, ...children) {
  return el(`section.panel.${name}`, el("h2", heading), children);
}

function notice(lines) {
  return lines.length > 0 && el("ul.notice.warning", lines.map((text) => el("li", text)));
}

function tile(figure, meaning, tone = "") {
  return el(`div.tile.${tone}`, el("b", figure), el("span", meaning));
}

function numberText(value, digits = 5) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-5)) return Number(value.toPrecision(digits)).toExponential();
  return String(Number(value.toPrecision(Math.max(digits, String(Math.round(size)).length))));
}

/** Enough digits to show how far apart these values are. */
function digitsFor(values) {
  const sorted = [...new Set(values.filter(Number.isFinite))].sort((a, b) => a - b);
  const closest = Math.min(...sorted.slice(1).map((value, i) => value - sorted[i]));
  const size = Math.max(...sorted.map(Math.abs));
  return sorted.length < 2 ? 6 : Math.min(Math.max(Math.ceil(Math.log10(size / closest)) + 2, 4), 15);
}

const valueText = (value, units, digits) => (value == null ? "–" : `${numberText(value, digits)} ${units}`.trim());
const shareText = (part, whole) => {
  const share = whole ? (100 * part) / whole : 0;
  return `${share > 99 && share < 100 ? 99 : numberText(share, 2)}%`;
};
const countText = (count) => count.toLocaleString("en");
const plural = (count, noun) => (count === 1 ? noun : `${noun}s`);
const counted = (count, noun) => `${countText(count)} ${plural(count, noun)}`;
const words = (key) => key.replaceAll("_", " ");
const joined = (parts) => parts.filter(Boolean).flatMap((part, i) => (i ? [" · ", part] : [part]));
const attention = (text) => el("span.attention.warning", text);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
