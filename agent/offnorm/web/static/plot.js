// What all charts share: a caption, a line that says what is drawn, and axes. Only alarms have colour.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const PRINTED_WIDTH = 680; // fits A4 and Letter

function axis(options) {
  const lines = { stroke: colour("grid"), width: 1 };
  return { font: "11px system-ui, sans-serif", stroke: colour("muted"), grid: lines, ticks: { show: false }, ...options };
}

function tickLabels(_plot, ticks) {
  const digits = Math.max(digitsFor(ticks), 12);
  const plain = ticks.map((value) => numberText(value, digits));
  const compact = ticks.map((value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: digits }));
  const longest = (texts) => Math.max(...texts.map((text) => text.length));
  return longest(plain) > 7 && longest(compact) < longest(plain) ? compact : plain;
}

/** `factor()` takes the values to the units that they are named in. */
function valueAxis(factor = () => 1) {
  const size = (_plot, labels) => Math.max(62, 14 + 6.5 * Math.max(0, ...(labels ?? []).map((text) => text.length)));
  return axis({ size, space: 24, values: (plot, ticks) => tickLabels(plot, ticks.map((tick) => tick * factor())) });
}

function extremes(values) {
  return values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)], [Infinity, -Infinity]);
}

function withMargin([least, most]) {
  if (least > most) return [0, 1];
  const margin = Math.max((most - least || Math.abs(most) / 20 || 1) * 0.08, Math.abs(most) * 1e-9);
  return [least - margin, most + margin];
}

const unitsText = (caption) => (caption.rate ? `rate, ${unitsOf(caption)}` : caption.units);

class Plot {
  constructor(caption) {
    this.caption = caption;
    this.units = el("span", unitsText(caption));
    this.health = el("span.health");
    this.grain = el("span.grain");
    this.readout = el("span.readout");
    this.canvas = Object.assign(el("div.plot"), { role: "img", ariaLabel: `Chart of ${caption.name}` });
    const title = [el("b", caption.name), el("span.muted", joined([caption.units && this.units, caption.description, caption.former && "no longer in the config"]))];
    this.node = el("figure.chart", el("figcaption", title, this.health), el("div.remarks", this.grain, this.readout), this.canvas);
  }

  start(options, data) {
    this.plot = new uPlot({ ...this.size(), padding: [6, 10, 0, 0], legend: { show: false }, ...options }, data, this.canvas);
    this.resizing = new ResizeObserver(() => this.resize());
    this.resizing.observe(this.canvas);
  }

  destroy() {
    this.resizing.disconnect();
    this.plot.destroy();
  }

  size() {
    return { width: this.printing ? PRINTED_WIDTH : this.canvas.clientWidth || 300, height: this.canvas.clientHeight || 130 };
  }

  resize() {
    const size = this.size();
    if (size.width !== this.plot.width || size.height !== this.plot.height) this.plot.setSize(size);
  }

  paint(draw) {
    const { ctx } = this.plot;
    ctx.save();
    Object.assign(ctx, { font: `${11 * uPlot.pxRatio}px system-ui, sans-serif`, textBaseline: "top", textAlign: "left" });
    draw();
    ctx.restore();
  }
}
