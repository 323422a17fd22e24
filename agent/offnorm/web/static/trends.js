// A machine's charts on one time axis, a page of signals at a time.

const CHARTS_PER_PAGE = 20;
const SHORTEST_SPAN = 5 * SECOND;
const PERIODS_BEFORE_AN_ONSET = 15;
const LEARNED_KINDS = ["anomaly", "drift", "stuck"];

function onsetSpan(since, raised, period) {
  const lead = Math.max(raised - since, PERIODS_BEFORE_AN_ONSET * period, 30 * SECOND);
  return [since - 1.5 * lead, raised + 1.5 * lead];
}

/** Keeps its width where that is possible. */
function fitted([since, until], [earliest, latest]) {
  const width = Math.round(Math.max(Math.min(until - since, latest - earliest), SHORTEST_SPAN));
  const start = Math.round(Math.max(Math.min(since, latest - width), earliest));
  return [start, start + width];
}

const namesIn = (incidents) => incidents.flatMap(({ parts }) => parts.toSorted((a, b) => a.since - b.since).map(({ name }) => name));

/** A counter's baseline is about its rate, and its limits are about its count. */
function isAbout(caption, { measure, incident: { kind } }, hasRate) {
  if (caption.feature) return caption.feature === measure?.feature;
  return kind === "no_data" || caption.rate === (hasRate && LEARNED_KINDS.includes(kind));
}

class Trends {
  /** `reader` has `zoom(span)`, `home()`, `explain(incident)` and `find(text)`. */
  constructor(reader, presets) {
    Object.assign(this, { reader, charts: new Map(), span: el("span.span"), remark: el("span.remark") });
    Object.assign(this, { list: el("div.charts"), empty: el("p.muted"), pager: el("div.pager") });
    this.filter = Object.assign(labelled(el("input"), "Find a signal"), { type: "search", placeholder: "Find a signal" });
    this.filter.oninput = () => reader.find(this.filter.value);
    const move = (symbol, label, action) => labelled(button("", action, symbol), label);
    const moves = [
      move("‹", "Earlier", () => this.shift(-0.5)),
      move("−", "Zoom out", () => this.scale(3)),
      move("+", "Zoom in", () => this.scale(1 / 3)),
      move("›", "Later", () => this.shift(0.5)),
    ];
    const meanings = {
      line: "readings",
      range: "expected range, for a median of five",
      limit: "fixed limit",
      bound: "bound crossed",
      judged: "figure judged",
      candidate: "candidate, not confirmed",
      gap: "no readings",
      alarm: "alarm",
    };
    const keys = Object.entries(meanings).map(([kind, meaning]) => el("span", el(`i.key-${kind}`), meaning));
    this.against = el("span");
    this.timeKeys = el("div.legend", keys);
    this.overlayKeys = el("div.legend", el("span", el("i.key-line"), "in this span"), el("span", el("i.key-outside"), "outside it"), el("span", el("i.key-alarmed"), "in alarm"));
    this.node = el(
      "section.panel.trends",
      el("div.toolbar", el("span.group", presets), el("span.group", moves), this.against, this.span, this.remark, el("span.hint", "Drag to zoom"), this.filter),
      this.timeKeys,
      this.overlayKeys,
      this.list,
      this.empty,
      this.pager,
    );
    const print = (printing) => {
      this.printing = printing;
      if (this.state) this.show(this.state);
    };
    addEventListener("beforeprint", () => print(true));
    addEventListener("afterprint", () => print(false));
  }

  zoom(since, until) {
    this.reader.zoom(fitted([since, until], this.state.bounds));
  }

  /** The view's, which on a slow link is ahead of the one drawn. */
  askedSpan() {
    const { span, bounds } = this.state;
    return view.span ? fitted(view.span, bounds) : view.last ? [bounds[1] - view.last, bounds[1]] : span;
  }

  shift(widths) {
    const [since, until] = this.askedSpan();
    this.zoom(since + widths * (until - since), until + widths * (until - since));
  }

  /** The chosen alarm's onset, or the present, keeps its place on the screen. */
  scale(factor) {
    const [span, { chosen, following }] = [this.askedSpan(), this.state];
    const pivot = chosen && within(chosen.since, span) ? chosen.since : following ? span[1] : (span[0] + span[1]) / 2;
    this.zoom(...span.map((edge) => pivot + factor * (edge - pivot)));
  }

  /**
   * The captions that the view's search and page ask for. Those of the `incidents` come first, and then the `troubled`.
   * A feature of the cycles is charted only for an incident about it.
   */
  layOut(offered, incidents, troubled = []) {
    const features = new Set(incidents.flatMap(({ parts }) => parts.map(({ measure }) => measure?.feature)));
    const captions = offered.filter(({ feature }) => !feature || features.has(feature));
    const leading = [...namesIn(incidents), ...troubled];
    const wanted = (view.find ?? "").trim().toLowerCase();
    const ranks = new Map([...new Set(leading)].map((name, rank) => [name, rank]));
    const place = ({ name }) => ranks.get(name) ?? ranks.size;
    const found = captions.filter(({ name }) => name.toLowerCase().includes(wanted)).sort((a, b) => place(a) - place(b));
    const page = Math.min(view.page ?? 0, Math.max(Math.ceil(found.length / CHARTS_PER_PAGE) - 1, 0));
    const bases = basesOf(captions.filter(({ feature }) => !feature));
    const basis = bases.find(({ key }) => key === view.against);
    return { found, page, bases, basis, shown: found.slice(page * CHARTS_PER_PAGE, (page + 1) * CHARTS_PER_PAGE) };
  }

  /**
   * `state` has the `layout`, the `span` within its `bounds`, the `incidents` and the `chosen` one,
   * and what `Chart.show` takes. With `printsAll`, it has the readings of every page.
   */
  show(state) {
    this.state = state;
    const { layout, span, incidents, chosen } = state;
    const { found, page, bases, basis } = layout;
    const shown = this.printing && state.printsAll ? found : layout.shown;
    if (this.filter.value !== (view.find ?? "")) this.filter.value = view.find ?? "";
    fill(this.span, spanText(...span));
    fill(this.empty, !shown.length && (state.emptyBecause || "No signals to show."));
    const ways = [["", "Over time"], ...bases.map(({ key, text }) => [key, text])];
    redraw(this.against, ways, () => bases.length > 0 && choice("Draw against", ways, (against) => go({ against })));
    if (bases.length) this.against.firstChild.value = basis?.key ?? "";
    [this.timeKeys.hidden, this.overlayKeys.hidden] = [Boolean(basis), !basis];
    this.keepCharts(shown, basis);
    this.showPager(page, found.length);
    const marked = incidents.filter((incident) => ofChosenKind(incident) && incident.alarm !== chosen?.alarm);
    // What is drawn last is what is seen, and so what a click opens.
    const marks = [...marked, ...(chosen ? [chosen] : [])]
      .flatMap((incident) => incident.parts.map((part) => ({ ...part, ended: part.ended ?? state.bounds[1], incident, chosen: incident === chosen })))
      .sort((a, b) => rank(a.incident) - rank(b.incident) || a.since - b.since);
    const byName = Map.groupBy(marks, ({ name }) => name);
    const rates = new Set(found.filter(({ rate }) => rate).map(({ name }) => name));
    for (const chart of this.charts.values()) {
      const { caption } = chart;
      chart.printing = this.printing;
      chart.resize();
      chart.show(state, (byName.get(caption.name) ?? []).filter((mark) => isAbout(caption, mark, rates.has(caption.name))));
    }
  }

  /** What the others are drawn against stays over time, where the span can be chosen. */
  keepCharts(captions, basis) {
    const reader = { ...this.reader, zoom: (since, until) => this.zoom(since, until) };
    const items = captions.map((caption) => ({ caption, against: caption.name !== basis?.caption.name && basis?.key }));
    const nodes = redrawList(this.list, items, ({ caption, against }) => {
      const chart = against ? new basis.Drawn(caption, basis.caption) : new Chart(caption, reader);
      this.charts.set(chart.node, chart);
      return chart.node;
    });
    for (const [node, chart] of this.charts) {
      if (nodes.includes(node)) continue;
      chart.destroy();
      this.charts.delete(node);
    }
  }

  showPager(page, count) {
    const [start, end] = [page * CHARTS_PER_PAGE, Math.min((page + 1) * CHARTS_PER_PAGE, count)];
    const turnTo = (to) => async () => {
      await go({ page: to });
      reveal(this.node);
    };
    const turn = (text, to, disabled) => Object.assign(button("", turnTo(to), text), { disabled });
    this.pager.hidden = count <= CHARTS_PER_PAGE || Boolean(this.printing && this.state.printsAll);
    redraw(this.pager, [page, count], () => [
      turn("Previous signals", page - 1, page === 0),
      `${start + 1} to ${end} of ${countText(count)}`,
      turn("Next signals", page + 1, end === count),
    ]);
  }
}
