// Asking the server, and keeping the live charts' data.

const BUCKETS_IN_VIEW = 1000;
const LONGEST_WAIT = 30 * SECOND; // longer than the server waits for the daemon

async function ask(path, query, ...signals) {
  const signal = AbortSignal.any([AbortSignal.timeout(LONGEST_WAIT), ...signals]);
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Fills `trends` in portions, because the server answers with what it can read quickly. */
class Feed {
  constructor(trends) {
    Object.assign(this, { trends, series: new Map(), known: [0, 0], marks: [] });
  }

  /** After a change of machine, signals or span. Readings after `settled` may be yet to come. */
  reload(machine, settled) {
    if (machine !== this.machine) Object.assign(this, { machine, series: new Map(), marks: [] });
    const [since, until] = this.trends.view;
    this.step = Math.ceil((until - since) / BUCKETS_IN_VIEW);
    this.known = [since, since];
    this.draw();
    this.load(settled);
  }

  /** Fetches what is new, or what a failure left out. */
  extend(settled) {
    if (this.loading) return;
    const clockWentBack = this.trends.view[0] < this.known[0];
    if (clockWentBack) this.reload(this.machine, settled);
    else this.load(settled);
  }

  async load(settled) {
    this.loading?.abort();
    const { signal } = (this.loading = new AbortController());
    const { machine, step, trends } = this;
    const [start, end] = trends.view;
    const names = [...trends.charts.keys()].map((name) => ["signal", name]);
    const until = (Math.floor(end / step) + 1) * step;
    let since = Math.floor(Math.max(this.known[1], start) / step) * step;
    try {
      this.marks = await ask("marks", { machine, since: start, until: end }, signal);
      while (since < until && names.length) {
        const pieces = await ask("charts", [...Object.entries({ machine, since, until, step }), ...names], signal);
        for (const piece of pieces) this.add(piece);
        since = pieces[0].until;
        this.known = [start, Math.min(since, end, settled)];
        this.draw();
        trends.say(since < end && el("span.muted", `loading ${Math.floor((100 * (since - start)) / (end - start))}%`));
      }
    } catch (error) {
      if (signal.aborted) return;
      trends.say(el("span.attention.warning", `The charts are not current: ${error.message}`));
    }
    this.loading = null;
  }

  add(piece) {
    const [since, until] = this.trends.view;
    const near = (row) => row.last >= since - 2 * this.step && row.first <= until + 2 * this.step;
    this.series.set(piece.signal, withPiece(this.series.get(piece.signal) ?? [], piece).filter(near));
  }

  draw() {
    this.trends.draw((name) => this.series.get(name) ?? [], this.known, this.marks);
  }
}
