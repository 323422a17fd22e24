// A machine's charts on one time axis, a page of signals at a time.

const CHARTS_PER_PAGE = 20;
const SHORTEST_VIEW = 5 * SECOND;

const LEGEND = [
  ["line", "readings"],
  ["range", "expected range"],
  ["limit", "fixed limit"],
  ["candidate", "candidate, not confirmed"],
  ["gap", "no readings"],
  ["alarm", "alarm"],
];

class Trends {
  /** `changed()` is called when the reader asks for other signals or another span. */
  constructor({ changed, home, explain, presets }) {
    Object.assign(this, { changed, home, explain, captions: [], leading: [], charts: new Map(), page: 0 });
    this.filter = labelled(el("input"), "Find a signal");
    Object.assign(this.filter, { type: "search", placeholder: "Find a signal" });
    this.filter.oninput = () => this.turnTo(0);
    this.span = el("span.span");
    this.remark = el("span");
    this.list = el("div.charts");
    this.pager = el("div.pager");
    const move = (symbol, label, from, to) => labelled(button("", () => this.move(from, to), symbol), label);
    const moves = [
      move("‹", "Earlier", -0.5, 0.5),
      move("−", "Zoom out", -1, 2),
      move("+", "Zoom in", 1 / 3, 2 / 3),
      move("›", "Later", 0.5, 1.5),
    ];
    const keys = LEGEND.map(([kind, meaning]) => el("span", el(`i.key-${kind}`), meaning));
    this.node = el(
      "section.panel.trends",
      el("div.toolbar", el("span.group", presets), el("span.group", moves), this.span, this.remark, this.filter),
      el("div.legend", keys, el("span.hint", "Drag to zoom")),
      this.list,
      this.pager,
    );
  }

  say(remark) {
    fill(this.remark, remark);
  }

  /** The signals named in `leading` come first. */
  setSignals(captions, leading = []) {
    Object.assign(this, { captions, leading });
    Object.assign(this.filter, { value: "", hidden: captions.length <= 8 });
    this.layOut(0);
  }

  turnTo(page) {
    this.layOut(page);
    this.changed();
  }

  layOut(page) {
    const wanted = this.filter.value.trim().toLowerCase();
    const ranks = new Map([...new Set(this.leading)].map((name, rank) => [name, rank]));
    const place = ({ name }) => ranks.get(name) ?? ranks.size;
    const found = this.captions.filter(({ name }) => name.toLowerCase().includes(wanted));
    const start = page * CHARTS_PER_PAGE;
    const shown = found.sort((a, b) => place(a) - place(b)).slice(start, start + CHARTS_PER_PAGE);
    for (const chart of this.charts.values()) chart.destroy();
    this.charts = new Map(shown.map((caption) => [caption.name, new Chart(caption, this)]));
    const nodes = [...this.charts.values()].map((chart) => chart.node);
    fill(this.list, nodes.length ? nodes : el("p.muted", "No signals to show."));
    const end = start + shown.length;
    const turn = (text, to, disabled) => Object.assign(button("", () => this.turnTo(to), text), { disabled });
    fill(
      this.pager,
      found.length > CHARTS_PER_PAGE && [
        turn("Previous signals", page - 1, page === 0),
        `${start + 1} to ${end} of ${countText(found.length)}`,
        turn("Next signals", page + 1, end === found.length),
      ],
    );
  }

  move(from, to) {
    const [since, until] = this.view;
    this.zoom(since + from * (until - since), since + to * (until - since));
  }

  /** Keeps the view within `this.bounds`, and its width where that is possible. */
  zoom(since, until) {
    const [earliest, latest] = this.bounds;
    const width = Math.max(Math.min(until - since, latest - earliest), SHORTEST_VIEW);
    const start = Math.round(Math.max(Math.min(since, latest - width), earliest));
    this.view = [start, start + Math.round(width)];
    this.changed();
  }

  zoomToAlarm({ since, raised, cleared }, margin) {
    const lead = Math.max(raised - since, margin / 2);
    const end = Math.min(cleared ?? this.bounds[1], raised + 10 * lead);
    const room = Math.max((end - since) / 2, margin);
    this.zoom(since - room, end + room);
  }

  draw(rowsFor, known, incidents) {
    fill(this.span, spanText(...this.view));
    for (const [name, chart] of this.charts) {
      const own = incidents.filter(({ signals }) => signals.some((signal) => signal.name === name));
      chart.show({ rows: rowsFor(name), known, view: this.view, incidents: own });
    }
  }
}
