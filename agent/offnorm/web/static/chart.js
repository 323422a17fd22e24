// One signal's chart. Everything is grey except alarms.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const AXIS_FONT = "11px system-ui, sans-serif";
const CANDIDATE_STRIP = 9; // pixels under the plot

const TIME_LABELS = [
  [28 * DAY, "{MMM} {YYYY}"],
  [DAY, "{D} {MMM}"],
  [MINUTE, "{HH}:{mm}"],
  [SECOND, "{HH}:{mm}:{ss}"],
  [0, "{mm}:{ss}.{fff}"],
];

function axis(options) {
  const lines = { stroke: colour("grid"), width: 1 };
  return { font: AXIS_FONT, stroke: colour("muted"), grid: lines, ticks: { show: false }, ...options };
}

function timeLabels(_plot, ticks, _axis, _space, spacing) {
  const label = dateFormat(TIME_LABELS.find(([least]) => spacing >= least)[1]);
  const day = dateFormat("{D} {MMM}");
  return ticks.map((t) => (spacing < DAY && t === startOfDay(t) ? day(t) : label(t)));
}

function startOfDay(ms) {
  return new Date(ms).setHours(0, 0, 0, 0);
}

class Chart {
  /** `reader` is told of a drag (`zoom`), a double click (`home`) and a click on an alarm (`explain`). */
  constructor(caption, reader) {
    Object.assign(this, { caption, reader, points: [], gaps: [], incidents: [], view: [0, 1] });
    this.health = el("span.health");
    this.grain = el("span.grain");
    this.readout = el("span.readout");
    this.canvas = labelled(el("div.plot"), `Chart of ${caption.name}`);
    Object.assign(this.canvas, { role: "img", title: "" });
    const remark = !caption.judged && el("span.muted", "not judged");
    const title = [el("b", caption.name), caption.units && el("span.muted", caption.units), remark, this.grain];
    this.node = el("figure.chart", el("figcaption", title, this.health, this.readout), this.canvas);
    this.plot = new uPlot(this.options(), [[], [], [], [], []], this.canvas);
    this.plot.over.onclick = ({ offsetX }) => this.clicked(offsetX);
    this.resizing = new ResizeObserver(() => this.plot.setSize(this.size()));
    this.resizing.observe(this.canvas);
  }

  destroy() {
    this.resizing.disconnect();
    this.plot.destroy();
  }

  /** `known` is the span whose readings have been loaded: only there can a gap be told. */
  show({ rows, known, view, incidents }) {
    if (rows !== this.rows || String(known) !== String(this.known)) {
      this.gaps = known[1] > known[0] ? gapsIn(rows, ...known, this.caption) : [];
      this.everything = withBlanks(rows, this.gaps);
    }
    Object.assign(this, { rows, known, view, incidents });
    this.points = inView(this.everything, view, this.size().width);
    const column = (key) => this.points.map((row) => row[key] ?? null);
    this.plot.setData([this.points.map(middle), ...["high", "low", "max", "min"].map(column)]);
    const spread = this.points.filter((row) => row.min < row.max).map((row) => row.last - row.first);
    const usual = spread.length > this.points.length / 2 && spread.sort((a, b) => a - b)[spread.length >> 1];
    fill(this.grain, usual >= SECOND && `lowest and highest of each ${durationText(usual + usualPeriod(rows))}`);
  }

  size() {
    return { width: this.canvas.clientWidth || 300, height: this.canvas.clientHeight || 130 };
  }

  options() {
    const edge = { stroke: colour("range-edge"), width: 0.5, points: { show: false } };
    // A reading with no neighbour has no line, so it needs a dot.
    const alone = (plot, index) => {
      const values = plot.data[index];
      return [...values.keys()].filter((i) => values[i - 1] == null && values[i + 1] == null);
    };
    const dots = { show: false, size: 4, fill: colour("line"), filter: alone };
    const line = { stroke: colour("line"), width: 1, points: dots };
    return {
      ...this.size(),
      ms: 1,
      padding: [6, 10, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false, dist: 6 },
        sync: { key: "charts", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
        bind: { dblclick: () => () => this.reader.home() },
      },
      scales: { x: { range: () => this.view }, y: { range: () => this.valueRange() } },
      axes: [
        axis({ size: 28, gap: CANDIDATE_STRIP + 2, space: 80, values: timeLabels }),
        axis({ size: 62, space: 24, values: (_, ticks) => ticks.map(tickText) }),
      ],
      series: [{}, edge, edge, line, line],
      bands: [
        { series: [1, 2], fill: colour("range") },
        { series: [3, 4], fill: colour("envelope") },
      ],
      hooks: {
        drawAxes: [() => this.paint(() => this.drawBehind())],
        draw: [() => this.paint(() => this.drawInFront())],
        setCursor: [(plot) => this.read(this.points[plot.cursor.idx])],
        setSelect: [(plot) => this.selected(plot)],
      },
    };
  }

  selected(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > 0) this.reader.zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  clicked(x) {
    const [from, to] = [x - 5, x + 5].map((edge) => this.plot.posToVal(edge, "x"));
    const hit = this.incidents.findLast(({ since, cleared }) => since <= to && from <= (cleared ?? Infinity));
    if (hit) this.reader.explain(hit);
  }

  visible() {
    return this.points.filter((row) => row.last >= this.view[0] && row.first <= this.view[1]);
  }

  /** Every reading fits. The expected range and limits do too, unless they would flatten it. */
  valueRange() {
    const rows = this.visible().filter((row) => row.min != null);
    if (!rows.length) return [0, 1];
    let [least, most] = [Infinity, -Infinity];
    for (const row of rows) [least, most] = [Math.min(least, row.min), Math.max(most, row.max)];
    const room = most - least || Math.abs(most) / 20 || 1;
    const [floor, ceiling] = [least - room, most + room];
    for (const { low, high } of [...rows, this.caption]) {
      if (low != null && low >= floor) least = Math.min(least, low);
      if (high != null && high <= ceiling) most = Math.max(most, high);
    }
    const margin = Math.max((most - least || room) * 0.08, Math.abs(most) * 1e-9);
    return [least - margin, most + margin];
  }

  read(row) {
    if (!row) return fill(this.readout);
    if (row.blank) return fill(this.readout, `No readings, ${spanText(row.first, row.last)}`);
    const range = (low, high) => [...new Set([low, high].map((v) => numberText(v, 15)))].join(" to ");
    fill(
      this.readout,
      `${timeText(row.first)}  `,
      el("b", row.min == null ? "bad" : range(row.min, row.max)),
      row.low != null && `  expected ${numberText(row.low)} to ${numberText(row.high)}`,
      row.bad > 0 && row.min != null && `  ${countText(row.bad)} bad`,
    );
  }

  paint(draw) {
    const { ctx } = this.plot;
    ctx.save();
    Object.assign(ctx, { font: `${11 * uPlot.pxRatio}px system-ui, sans-serif`, textBaseline: "top" });
    draw();
    ctx.restore();
  }

  /** Fills a span of time, at least `least` pixels wide. Returns where, if it is in view. */
  shade(since, until, style, { top, height, least = 1 } = {}) {
    if (until < this.view[0] || since > this.view[1]) return null;
    const { ctx, bbox } = this.plot;
    const x = (time) => this.plot.valToPos(time, "x", true);
    const left = x(Math.max(since, this.view[0]));
    const width = Math.max(x(Math.min(until, this.view[1])) - left, least * uPlot.pxRatio);
    ctx.fillStyle = style;
    ctx.fillRect(left, top ?? bbox.top, width, height ?? bbox.height);
    return { left, width };
  }

  label(text, place) {
    const { ctx, bbox } = this.plot;
    const inset = 4 * uPlot.pxRatio;
    if (!place || ctx.measureText(text).width + 2 * inset > place.width) return;
    Object.assign(ctx, { fillStyle: colour("muted"), textAlign: "left" });
    ctx.fillText(text, place.left + inset, bbox.top + inset);
  }

  drawBehind() {
    const { learning } = this.caption;
    if (learning) {
      const [top, height] = [2 * uPlot.pxRatio, 3 * uPlot.pxRatio];
      this.label("learning", this.shade(...learning, colour("envelope"), { top, height }));
      this.shade(learning[1], learning[1], colour("envelope"));
    }
    const tones = Object.fromEntries(SEVERITIES.map((name) => [name, colour(name)]));
    // The most severe comes last, and so covers the others.
    for (const { since, raised, cleared, severity } of this.incidents.toSorted((a, b) => rank(a) - rank(b))) {
      const [tone, end] = [tones[severity], cleared ?? this.view[1]];
      this.shade(since, end, `color-mix(in srgb, ${tone} 14%, white)`, { least: 2 });
      this.shade(raised, raised, `color-mix(in srgb, ${tone} 60%, white)`);
      this.shade(raised, end, tone, { top: 0, height: 5 * uPlot.pxRatio, least: 4 });
    }
    const stripes = this.plot.ctx.createPattern(hatching(), "repeat");
    for (const gap of this.gaps) this.label("no readings", this.shade(...gap, stripes));
  }

  drawInFront() {
    const { bbox } = this.plot;
    const px = uPlot.pxRatio;
    this.drawCandidates(bbox.top + bbox.height + 2 * px, (CANDIDATE_STRIP - 3) * px);
    for (const side of ["high", "low"]) this.drawLimit(side, this.caption[side]);
  }

  /** A faint tick for each, so that thousands add up to a shade and no more. */
  drawCandidates(top, height) {
    const anomalies = this.incidents.filter((incident) => incident.kind === "anomaly");
    const confirmed = (row) =>
      anomalies.some(({ since, cleared }) => row.last >= since && row.first <= (cleared ?? Infinity));
    const pixel = (this.view[1] - this.view[0]) / this.plot.bbox.width;
    const counts = new Map();
    for (const row of this.visible().filter((row) => row.candidates && !confirmed(row))) {
      const time = Math.round(middle(row) / pixel) * pixel;
      counts.set(time, (counts.get(time) ?? 0) + row.candidates);
    }
    const [most, ink] = [Math.max(...counts.values()), colour("muted")];
    for (const [time, count] of counts) {
      this.plot.ctx.globalAlpha = 0.12 + (0.5 * count) / most;
      this.shade(time, time, ink, { top, height });
    }
    this.plot.ctx.globalAlpha = 1;
  }

  /** A limit that is off the scale is still named, at the edge beyond which it lies. */
  drawLimit(side, limit) {
    if (limit == null) return;
    const { ctx, bbox } = this.plot;
    const px = uPlot.pxRatio;
    const y = this.plot.valToPos(limit, "y", true);
    const arrow = y < bbox.top ? " ↑" : y > bbox.top + bbox.height ? " ↓" : "";
    Object.assign(ctx, { strokeStyle: colour("line"), lineWidth: px, textAlign: "left" });
    if (!arrow) {
      ctx.setLineDash([6 * px, 4 * px]);
      ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
      ctx.setLineDash([]);
    }
    const text = `${side} limit ${numberText(limit, 15)}${arrow}`;
    const top = Math.min(Math.max(y + 3 * px, bbox.top + 3 * px), bbox.top + bbox.height - 13 * px);
    Object.assign(ctx, { strokeStyle: colour("panel"), lineWidth: 3 * px, fillStyle: colour("text") });
    ctx.strokeText(text, bbox.left + 64 * px, top);
    ctx.fillText(text, bbox.left + 64 * px, top);
  }
}

function tickText(value) {
  const plain = numberText(value, 12);
  if (plain.length <= 7 || Math.abs(value) < 1e4) return plain;
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 6 });
}

function hatching() {
  const tile = new OffscreenCanvas(8, 8);
  const ctx = Object.assign(tile.getContext("2d"), { strokeStyle: colour("border") });
  ctx.stroke(new Path2D("M0 8L8 0"));
  return tile;
}
