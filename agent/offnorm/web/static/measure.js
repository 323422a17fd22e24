// A small picture of what a check judged: its latest values, the figure that they gave, and the bounds.

const PICTURE = { width: 250, height: 76, inset: 7, labels: 62 };

function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

/** As the check's words have it: an angle within its turn, and a slow rate per hour. */
const figureText = (value, digits, measure) => {
  if (value == null) return numberText(value);
  const turn = measure?.wraps_at;
  return numberText(turn ? ((value % turn) + turn) % turn : value * factorOf(measure), digits);
};
const factorOf = (measure) => (measure?.per_hour ? HOUR / SECOND : 1);
const unitsOf = ({ units = "", per_hour }) => (per_hour ? units.replace(/s$/, "h") : units);

function crossingText({ measure, value, bound }) {
  const [figure, level] = [value, bound].map((one) => figureText(one, digitsFor([value, bound]), measure));
  const taken = measure.last > 1 ? `Median of the last ${measure.last}` : "Last of the";
  return `${taken} ${measure.what}: ${`${figure} ${unitsOf(measure)}`.trim()}, past ${level}`;
}

/** With a `bound`, what is allowed is shaded, and a bar lies along the `last` values at the figure that was judged. */
function picture(values, caption, { value, low, high, bound, last = 1, measure } = {}) {
  const known = values.filter(Number.isFinite);
  if (known.length < 2 && bound == null) return null;
  const { width, height, inset, labels } = PICTURE;
  const [least, most] = withMargin(extremes([...known, value, bound, measure?.swing ? 0 : null].filter(Number.isFinite)));
  const right = bound == null ? width : width - labels;
  const x = (i) => inset + ((right - 2 * inset) * i) / Math.max(known.length - 1, 1);
  const y = (level) => Math.min(Math.max((height * (most - level)) / (most - least), 0), height);
  const parts = [
    drawing("polyline", { points: known.map((level, i) => `${x(i)},${y(level)}`).join(" ") }),
    known.map((level, i) => drawing("circle", { cx: x(i), cy: y(level), r: 1.5 })),
  ];
  if (bound != null) {
    const [top, bottom] = [y(high ?? Infinity), y(low ?? -Infinity)];
    // The two figures are named 12 pixels apart at least, in their own order.
    const middle = Math.min(Math.max((y(value) + y(bound)) / 2, 12), height - 12);
    const apart = Math.min(Math.max(Math.abs(y(value) - y(bound)) / 2, 6), middle - 6, height - 6 - middle) * (value > bound ? -1 : 1);
    const named = (level, at, kind) => drawing("text", { x: right + 3, y: at, class: kind }, figureText(level, digitsFor([value, bound]), measure));
    parts.unshift(drawing("rect", { y: top, width: right, height: bottom - top }));
    parts.push(
      drawing("path", { class: "bound", d: `M0 ${y(bound)}H${right}` }),
      drawing("path", { class: "judged", d: `M${x(Math.max(known.length - last, 0)) - inset / 2} ${y(value)}H${right}` }),
      named(value, middle + apart, "judged"),
      named(bound, middle - apart, "bound"),
    );
  }
  const svg = drawing("svg", { viewBox: `0 0 ${width} ${height}` }, parts);
  return labelled(el("span.picture", svg, el("span.muted", caption)), values.map((level) => figureText(level, 5, measure)).join(", "));
}

function measurePicture(onset) {
  const { measure, value, low, high } = onset;
  const { what, values, last } = measure;
  const bound = low == null || (high != null && value > (low + high) / 2) ? high : low;
  return picture(values, `Latest ${what}; the bar was judged`, { ...onset, bound, last });
}
