// A signal against something other than the clock: one of its conditions, or the time in its cycle.

const EARLIER_CYCLES = 30;
const MOST_CYCLES = 300;

class Overlay extends Plot {
  /** `basis` is the caption of the condition, or of the signal that starts each cycle. */
  constructor(caption, basis, across) {
    super(caption);
    Object.assign(this, { basis, strokes: [] });
    this.node.classList.add("overlay");
    const extent = (axis) => () => withMargin(extremes(this.strokes.flatMap(({ points }) => points.map((point) => point[axis]))));
    const options = {
      cursor: { show: false },
      scales: { x: { time: false, range: extent(0) }, y: { range: extent(1) } },
      axes: [axis({ size: 24, space: 70, values: tickLabels, label: across, labelSize: 16, labelFont: "12px system-ui, sans-serif" }), valueAxis()],
      series: [{}, {}],
      hooks: { draw: [() => this.paint(() => this.draw())] },
    };
    this.start(options, [[], []]);
  }

  /** Alarms are drawn over what is in the span, and that over the rest. */
  show({ rowsFor, span }, marks) {
    const { strokes, remark } = this.trace(rowsFor(this.caption), rowsFor(this.basis), span);
    const styled = strokes.map(({ since, until, points }) => {
      const inSpan = until >= span[0] && since <= span[1];
      const mark = marks.findLast((mark) => mark.incident.kind !== "no_data" && until >= mark.since && since < mark.ended);
      return { points, layer: mark ? 2 : Number(inSpan), tone: mark ? mark.incident.severity : inSpan ? "line" : "range-edge" };
    });
    this.strokes = styled.sort((a, b) => a.layer - b.layer);
    fill(this.grain, remark);
    this.plot.setData([[0, 1], [null, null]]);
  }

  draw() {
    const { ctx } = this.plot;
    for (const [tone, strokes] of Map.groupBy(this.strokes, ({ tone }) => tone)) {
      Object.assign(ctx, { strokeStyle: colour(tone), globalAlpha: 0.6, lineCap: "round", lineJoin: "round" });
      for (const { points } of strokes) {
        const places = points.map(([x, y]) => `${this.plot.valToPos(x, "x", true)} ${this.plot.valToPos(y, "y", true)}`);
        ctx.lineWidth = (places.length > 1 ? 1 : 3.5) * uPlot.pxRatio;
        ctx.stroke(new Path2D(`M${places.join("L")}h0.01`));
      }
    }
  }
}

class Scatter extends Overlay {
  constructor(caption, condition) {
    super(caption, condition, joined([condition.name, unitsText(condition)]).join(""));
  }

  /** Each dot is two real readings: a bucket's first, and the condition's of that time. */
  trace(rows, conditionRows) {
    const period = usualPeriod(conditionRows);
    const strokes = [];
    let at = 0;
    for (const { first, opening } of rows) {
      while (conditionRows[at + 1]?.first <= first) at += 1;
      const load = conditionRows[at];
      if (opening == null || load?.opening == null) continue;
      const steady = load.min === load.max && load.first <= first && first <= load.last + period;
      if (steady || Math.abs(first - load.first) <= period) strokes.push({ since: first, until: first, points: [[load.opening, opening]] });
    }
    return { strokes, remark: `${countText(strokes.length)} of ${counted(sum(rows.map(({ good }) => good)), "reading")}` };
  }
}

class Cycles extends Overlay {
  constructor(caption, trigger) {
    super(caption, trigger, `seconds since ${trigger.name} rose`);
  }

  /** Only cycles of which every single reading is known, as a thinned one would have another shape. */
  trace(rows, triggerRows, span) {
    const single = (row) => row.good === 1 && !row.bad;
    const rises = [...triggerRows.keys()].filter((i) => i > 0 && triggerRows[i - 1].good && triggerRows[i].max > triggerRows[i - 1].max);
    const strokes = [];
    let at = 0;
    for (const [n, next] of rises.slice(1).entries()) {
      const [since, until] = [triggerRows[rises[n]].first, triggerRows[next].first];
      if (since > span[1]) break;
      while (rows[at]?.last < since) at += 1;
      const start = at;
      while (rows[at]?.last < until) at += 1;
      const own = rows.slice(start, at);
      const whole = own.length > 0 && own.every(single) && !(rows[at]?.first < until);
      if (whole && triggerRows.slice(rises[n] - 1, next + 1).every(single)) {
        strokes.push({ since, until: own.at(-1).last, points: own.map((row) => [(row.first - since) / SECOND, row.min]) });
      }
    }
    const inSpan = strokes.filter(({ until }) => until >= span[0]).length;
    const shown = inSpan ? strokes.slice(-Math.min(inSpan + EARLIER_CYCLES, MOST_CYCLES)) : [];
    const remark = `${counted(shown.length, "cycle")}: the latest of which every reading is at hand`;
    return { strokes: shown, remark: inSpan ? remark : "No whole cycle in single readings here. Choose an alarm, or another span." };
  }
}

/** What a machine's charts can be drawn against, beside time. */
function basesOf(captions) {
  const once = captions.filter(({ role, name }, i) => role && captions[i - 1]?.name !== name); // a counter's rate is first
  return once.map((caption) =>
    caption.role === "cycle"
      ? { key: "cycles", text: "Cycles overlaid", Drawn: Cycles, caption: captions.findLast(({ name }) => name === caption.name) }
      : { key: `condition ${caption.name}`, text: `Against ${caption.name}`, Drawn: Scatter, caption },
  );
}
