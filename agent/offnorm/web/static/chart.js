// One signal over time.

const CANDIDATE_STRIP = 9; // pixels under the plot
const DOUBLE_CLICK = 300; // ms
const MOST_TOLD = 3; // ways in which one signal was judged

class Chart extends Plot {
  /** `reader` is told of a drag (`zoom`), a double click (`home`) and a click on an alarm (`explain`). */
  constructor(caption, reader) {
    super(caption);
    Object.assign(this, { reader, shown: [], points: [], gaps: [], marks: [], span: [0, 1] });
    this.start(this.options(), [[], [], [], [], []]);
    this.plot.over.onclick = (event) => this.clicked(event);
  }

  /** `known` is the span whose readings have been loaded: only there can a gap be told. */
  show({ rowsFor, known, span, losses = [], learning }, marks) {
    const rows = rowsFor(this.caption);
    if (rows !== this.rows || String([known, losses]) !== String([this.known, this.losses])) {
      this.gaps = known[1] > known[0] ? gapsIn(rows, ...known, this.caption, losses) : [];
      this.everything = withBlanks(rows, this.gaps);
    }
    Object.assign(this, { rows, known, span, losses, marks, learning: learning?.(this.caption) });
    const withOnsets = marks.filter(({ onset }) => onset);
    this.shown = withoutIdleBands(inView(this.everything, span, this.size().width), rows, withOnsets);
    this.points = pointsOf(this.shown);
    this.describe(marks.filter(({ chosen, measure }) => chosen && measure));
    const column = (key) => this.points.map(({ row }) => row[key] ?? null);
    this.plot.setData([this.points.map(({ time }) => time), ...["high", "low", "max", "min"].map(column)]);
  }

  /** Says what is drawn. A slow rate is named per hour, as its alarm's words name it. */
  describe(explained) {
    const [rows, told] = [this.visible(), explained.filter((mark) => this.isInView(mark)).slice(0, MOST_TOLD)];
    const isSlow = this.caption.rate && this.caption.units.endsWith("/s") && rows.every((row) => !(Math.abs(row.max) >= 1));
    this.naming = { per_hour: told.length ? told[0].measure.per_hour : isSlow };
    this.node.classList.toggle("explained", explained.length > 0);
    fill(this.units, unitsText({ ...this.caption, ...this.naming }));
    const [, most] = extremes(rows.filter((row) => !row.blank).map(countIn));
    const idle = rows.some((row) => row.idle) && "no band: another bound was crossed";
    const thinned = most > 1 && `lowest and highest of up to ${countText(most)} readings at a time`;
    const steps = told.some((mark) => meansOf(mark, []).length) && "thick steps: the latest means";
    fill(this.grain, joined([...told.map((mark) => el("b", crossingText(mark))), steps, idle, thinned]));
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
    let ticks;
    const splits = (plot, _axis, since, until) => {
      const pixel = (until - since) / Math.max(plot.width - 70, 80);
      ticks = timeTicks(since, until - 15 * pixel, 80 * pixel); // a later label would be cut off
      return [...ticks.keys()];
    };
    return {
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false, dist: 6 },
        sync: { key: "charts", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
        bind: { dblclick: () => () => this.reader.home() },
      },
      scales: { x: { time: false, range: () => this.span }, y: { range: () => this.valueRange() } },
      axes: [axis({ size: 28, gap: CANDIDATE_STRIP + 2, splits, values: (_, times) => times.map((time) => ticks.get(time)) }), valueAxis(() => factorOf(this.naming))],
      series: [{}, edge, edge, line, line],
      bands: [
        { series: [1, 2], fill: colour("range") },
        { series: [3, 4], fill: colour("envelope") },
      ],
      hooks: {
        drawAxes: [() => this.paint(() => this.drawBehind())],
        draw: [() => this.paint(() => this.drawInFront())],
        setCursor: [(plot) => this.read(this.points[plot.cursor.idx]?.row)],
        setSelect: [(plot) => this.selected(plot)],
      },
    };
  }

  selected(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > 0) this.reader.zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  /** Waits, because explaining would move the chart from under the second half of a double click. */
  clicked({ offsetX, detail }) {
    clearTimeout(this.click);
    const [from, to] = [offsetX - 5, offsetX + 5].map((edge) => this.plot.posToVal(edge, "x"));
    const hit = this.marks.findLast(({ since, ended }) => since <= to && from <= ended);
    if (hit && detail < 2) this.click = setTimeout(() => this.reader.explain(hit.incident), DOUBLE_CLICK);
  }

  visible() {
    return this.shown.filter((row) => row.last >= this.span[0] && row.first <= this.span[1]);
  }

  isInView({ since, ended }) {
    return since <= this.span[1] && ended >= this.span[0];
  }

  /** The marks in view whose bound is in this chart's units. */
  bounded() {
    const fits = (mark) => mark.bound != null && (mark.measure ?? mark).units === this.caption.units && !(this.caption.role === "cycle" && mark.measure?.feature);
    return this.marks.filter((mark) => fits(mark) && this.isInView(mark)).flatMap((mark) => placed(mark, this.rows));
  }

  /** Every reading fits, and the chosen alarm's bound. The range and limits do, unless they would flatten it. */
  valueRange() {
    const rows = this.visible().filter((row) => row.good);
    const chosen = this.bounded().filter((mark) => mark.chosen);
    const crossed = chosen.flatMap(({ levels, figures, measure }) => (measure ? [...levels, ...figures] : levels));
    const [least, most] = extremes([...rows.flatMap((row) => [row.min, row.max]), ...crossed]);
    const room = most - least || Math.abs(most) / 20 || 1;
    const edges = [...rows.flatMap(({ low, high }) => [low, high]), ...Object.values(this.caption.limits)];
    const near = edges.filter((edge) => edge != null && edge >= least - room && edge <= most + room);
    return least > most ? [0, 1] : withMargin(extremes([least, most, ...near]));
  }

  missing({ lost }) {
    return lost ? "no longer kept" : this.caption.feature ? "no cycle ended" : "no readings";
  }

  read(row) {
    if (!row) return fill(this.readout);
    if (row.blank) return fill(this.readout, `${spanText(row.first, row.last)}  ${this.missing(row)}`);
    const range = (low, high) => [...new Set([low, high].map((v) => figureText(v, this.naming.per_hour ? 7 : 15, this.naming)))].join(" to ");
    fill(
      this.readout,
      `${row.last - row.first < SECOND ? timeText(row.first) : spanText(row.first, row.last)}  `,
      el("b", row.good ? (row.words ?? range(row.min, row.max)) : "bad"),
      row.low != null && `  expected ${range(row.low, row.high)}`,
      row.bad > 0 && row.good > 0 && `  ${countText(row.bad)} bad`,
    );
  }

  /** Fills a span of time, at least `least` pixels wide. Returns where, if it is in view. */
  shade(since, until, style, { top, height, least = 1 } = {}) {
    if (until < this.span[0] || since > this.span[1]) return null;
    const { ctx, bbox } = this.plot;
    const x = (time) => this.plot.valToPos(time, "x", true);
    const left = x(Math.max(since, this.span[0]));
    const width = Math.max(x(Math.min(until, this.span[1])) - left, least * uPlot.pxRatio);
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
    this.named.push({ top: bbox.top + inset, start: place.left + inset, end: place.left + inset + ctx.measureText(text).width });
  }

  drawBehind() {
    this.named = []; // where texts stand
    const { learning } = this;
    if (learning) {
      const [top, height] = [2 * uPlot.pxRatio, 3 * uPlot.pxRatio];
      this.label("learning", this.shade(...learning, colour("envelope"), { top, height }));
      this.shade(learning[1], learning[1], colour("envelope"));
    }
    const tones = Object.fromEntries(SEVERITIES.map((name) => [name, colour(name)]));
    for (const { since, raised, ended, incident } of this.marks) {
      const tone = tones[incident.severity];
      this.shade(since, ended, `color-mix(in srgb, ${tone} 14%, white)`, { least: 2 });
      this.shade(raised, raised, `color-mix(in srgb, ${tone} 60%, white)`);
      this.shade(raised, ended, tone, { top: 0, height: 5 * uPlot.pxRatio, least: 4 });
    }
    const stripes = this.plot.ctx.createPattern(hatching(), "repeat");
    this.gaps.forEach((gap, i) => {
      if (this.gaps[i - 1]?.last === gap.first && this.gaps[i - 1].lost !== gap.lost) this.shade(gap.first, gap.first, colour("envelope"));
      this.label(this.missing(gap), this.shade(gap.first, gap.last, stripes));
    });
  }

  drawInFront() {
    const { bbox } = this.plot;
    const px = uPlot.pxRatio;
    this.drawCandidates(bbox.top + bbox.height + 2 * px, (CANDIDATE_STRIP - 3) * px);
    this.drawWords();
    const crossed = this.bounded();
    const then = crossed.filter(({ chosen, incident }) => chosen && incident.kind === "limit");
    const today = Object.values(this.caption.limits);
    for (const [key, limit] of Object.entries(this.caption.limits)) {
      const changed = then.some(({ value, bound }) => value > bound === key.endsWith("high") && !today.includes(bound));
      const name = key.startsWith("warn_") ? `${key.slice(5)} warning` : `${key} limit`;
      if (!changed) this.drawLevel(limit, `${name} ${numberText(limit, 15)}`, colour("line"), { above: key === "high" || key === "warn_low" });
    }
    for (const mark of crossed) this.drawCrossed(mark);
  }

  /** What a code means, along each stretch of it that has room. */
  drawWords() {
    const { ctx, bbox } = this.plot;
    const rows = this.visible();
    const x = (time) => this.plot.valToPos(Math.min(Math.max(time, this.span[0]), this.span[1]), "x", true);
    let start = 0;
    rows.forEach(({ words, min, last }, i) => {
      if (words && rows[i + 1]?.words === words) return;
      const left = x(rows[start].first) + 4 * uPlot.pxRatio;
      start = i + 1;
      if (!words || left + ctx.measureText(words).width > x(last)) return;
      const y = this.plot.valToPos(min, "y", true);
      ctx.fillStyle = colour("text");
      ctx.fillText(words, left, y + (y > bbox.top + bbox.height / 2 ? -14 : 4) * uPlot.pxRatio);
    });
  }

  /** A limit held throughout its alarm. A learned bound is known as it was crossed, and moves with any load. */
  drawCrossed(mark) {
    const { since, ended, bound, value, levels, figures, measure, chosen, incident } = mark;
    const [tone, isLimit, then] = [colour(incident.severity), incident.kind === "limit", ringedAt(mark, this.rows)];
    if (isLimit && Object.values(this.caption.limits).includes(bound)) return;
    const margin = (chosen * (this.span[1] - this.span[0])) / 10;
    const means = chosen ? meansOf(mark, this.gaps) : [];
    this.drawMeans(means, tone);
    const learned = mark.at_load ? [then - margin / 5, then + margin / 5] : [Math.min(since - margin, ...means.map((mean) => mean.since)), then + margin];
    const span = !isLimit ? learned : chosen ? this.span : [since, ended];
    const name = isLimit ? "limit then" : measure?.swing ? "swing allowed" : "bound when raised";
    const text = chosen && `${name} ${figureText(bound, digitsFor([bound, value]), measure)}`;
    const course = !measure?.swing && movedWithLoad(this.rows, mark, [Math.max(since, this.span[0]), Math.min(ended, this.span[1])]);
    levels.forEach((level, i) => this.drawLevel(level, !i && text, tone, { span, course, from: isLimit ? null : then, above: figures[0] < level }));
    if (!chosen || isLimit || !within(then, [this.span[0], this.span[1] + 1])) return;
    const [x, ys] = [this.plot.valToPos(then, "x", true), figures.map((figure) => this.plot.valToPos(figure, "y", true))];
    const r = 4 * uPlot.pxRatio;
    const rings = ys.map((y) => `M${x - r} ${y}a${r} ${r} 0 1 0 0 -0.01`);
    const joinedRings = new Path2D(`${rings.join("")}M${x} ${ys[0]}V${ys.at(-1)}`);
    Object.assign(this.plot.ctx, { strokeStyle: tone, lineWidth: 1.5 * uPlot.pxRatio }).stroke(joinedRings);
  }

  drawMeans(means, tone) {
    const { ctx, bbox } = this.plot;
    const place = (time, level) => `${this.plot.valToPos(time, "x", true)} ${this.plot.valToPos(level, "y", true)}`;
    const steps = means.flatMap(({ since, until, level }) => [place(since, level), place(until, level)]);
    if (!steps.length) return;
    this.paint(() => {
      ctx.clip(new Path2D(`M${bbox.left} ${bbox.top}h${bbox.width}v${bbox.height}H${bbox.left}`));
      Object.assign(ctx, { strokeStyle: tone, lineWidth: 2.5 * uPlot.pxRatio }).stroke(new Path2D(`M${steps.join("L")}`));
    });
  }

  /** A faint tick for each, so that thousands add up to a shade and no more. */
  drawCandidates(top, height) {
    const confirmed = (row) =>
      this.marks.some(({ since, ended, incident }) => incident.kind === "anomaly" && row.last >= since && row.first <= ended);
    const pixel = (this.span[1] - this.span[0]) / this.plot.bbox.width;
    const counts = new Map();
    for (const row of this.visible().filter((row) => row.candidates && !confirmed(row))) {
      const time = Math.round(row.first / pixel) * pixel;
      counts.set(time, (counts.get(time) ?? 0) + row.candidates);
    }
    const [most, ink] = [Math.max(...counts.values()), colour("muted")];
    for (const [time, count] of counts) {
      this.plot.ctx.globalAlpha = 0.12 + (0.5 * count) / most;
      this.shade(time, time, ink, { top, height });
    }
    this.plot.ctx.globalAlpha = 1;
  }

  /** A level that is off the scale is still named, at the edge beyond which it lies. A `course` has its levels over time. */
  drawLevel(level, name, tone, { span: [since, until] = this.span, course, from, above } = {}) {
    const { ctx, bbox } = this.plot;
    const px = uPlot.pxRatio;
    const y = this.plot.valToPos(level, "y", true);
    const x = (time) => this.plot.valToPos(time, "x", true);
    const left = x(Math.max(since, this.span[0]));
    const arrow = y < bbox.top ? " ↑" : y > bbox.top + bbox.height ? " ↓" : "";
    const points = course || [[since, level], [until, level]];
    const pen = (i) => (points[i - 1]?.[1] == null ? "M" : "L");
    const steps = points.map(([time, at], i) => (at == null ? "" : `${pen(i)}${x(time)} ${this.plot.valToPos(at, "y", true)}`));
    this.paint(() => {
      ctx.clip(new Path2D(`M${bbox.left} ${bbox.top}h${bbox.width}v${bbox.height}H${bbox.left}`));
      Object.assign(ctx, { strokeStyle: tone, lineWidth: px }).setLineDash([6 * px, 4 * px]);
      ctx.stroke(new Path2D(steps.join("")));
    });
    if (!name || until < this.span[0] || since > this.span[1]) return;
    const text = `${name}${arrow}`;
    const { width } = ctx.measureText(text);
    const row = Math.min(Math.max(y + (above ? -13 : 3) * px, bbox.top + 3 * px), bbox.top + bbox.height - 13 * px);
    const wanted = from ? x(from) + 8 * px : left + (bbox.width > 400 * px ? 64 : 4) * px;
    const inward = row < bbox.top + bbox.height / 2 ? 13 * px : -13 * px;
    const rows = from ? [row] : [row, row + inward, row + 2 * inward];
    const place = rows.map((top) => this.freePlace(top, wanted, width)).find(Boolean);
    if (!place) return; // the line above the chart has a crossed bound too
    this.named.push(place);
    const { start, top } = place;
    Object.assign(ctx, { strokeStyle: colour("panel"), lineWidth: 3 * px, fillStyle: tone });
    ctx.strokeText(text, start, top);
    ctx.fillText(text, start, top);
  }

  /** The nearest place to `wanted`, at this height, where a text covers no other. */
  freePlace(top, wanted, width) {
    const [{ bbox }, px] = [this.plot, uPlot.pxRatio];
    const neighbours = this.named.filter((other) => Math.abs(other.top - top) < 12 * px);
    return [wanted, ...neighbours.flatMap(({ start, end }) => [end + 12 * px, start - 12 * px - width])]
      .map((start) => Math.max(Math.min(start, bbox.left + bbox.width - width), bbox.left))
      .sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted))
      .map((start) => ({ top, start, end: start + width }))
      .find(({ start, end }) => neighbours.every((other) => other.end < start || end < other.start));
  }
}

function hatching() {
  const tile = new OffscreenCanvas(8, 8);
  const ctx = Object.assign(tile.getContext("2d"), { strokeStyle: colour("border") });
  ctx.stroke(new Path2D("M0 8L8 0"));
  return tile;
}
