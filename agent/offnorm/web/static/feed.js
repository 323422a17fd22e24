// Asking the server, and keeping the live charts' readings.

const BUCKETS_IN_VIEW = 1000;
const BUCKETS_IN_OVERLAYS = 4000; // an hour of single readings at 1 Hz
const SUMMARY_STEP = 5 * MINUTE; // the buffer has such buckets ready
const LONGEST_WAIT = 30 * SECOND; // longer than the server waits for the daemon
const NO_ROWS = [];
const NO_ALARMS = { incidents: [], left_out: 0 };

async function ask(path, query, ...signals) {
  const signal = AbortSignal.any([AbortSignal.timeout(LONGEST_WAIT), ...signals]);
  const given = (Array.isArray(query) ? query : Object.entries(query)).filter(([, value]) => value != null);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, { signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Loads in portions, because the server answers with what it can read quickly. */
class Feed {
  /** `changed()` is called whenever more has arrived. */
  constructor(changed) {
    Object.assign(this, { changed, series: new Map(), known: [0, 0], alarms: NO_ALARMS, losses: [], problem: null });
  }

  rowsFor(caption) {
    return this.series.get(chartKey(caption)) ?? NO_ROWS;
  }

  /** Fetches what is not known yet of `span`. Readings after `settled` may be yet to come. */
  want(machine, { shown, basis }, span, settled) {
    const captions = basis ? [...shown, basis.caption] : shown;
    const least = Math.ceil((span[1] - span[0]) / (basis ? BUCKETS_IN_OVERLAYS : BUCKETS_IN_VIEW));
    const step = least > SUMMARY_STEP / 2 ? Math.ceil(least / SUMMARY_STEP) * SUMMARY_STEP : least;
    const subject = JSON.stringify([machine, step, captions.map((caption) => JSON.stringify(caption)).sort()]);
    if (machine !== this.machine) Object.assign(this, { series: new Map(), alarms: NO_ALARMS, losses: [] });
    const goesOn = subject === this.subject && span[0] >= this.known[0] && span[0] <= this.known[1];
    if (goesOn && this.loading) return;
    if (!goesOn) this.known = [span[0], span[0]];
    Object.assign(this, { machine, subject });
    this.load(captions, span, step, settled);
  }

  async load(captions, [start, end], step, settled) {
    const names = [...new Set(captions.map(({ name }) => name))];
    const cycles = captions.some(({ feature }) => feature) || null;
    this.loading?.abort();
    const { signal } = (this.loading = new AbortController());
    const { machine } = this;
    const until = (Math.floor(end / step) + 1) * step;
    const near = (row) => row.last >= start - 2 * step && row.first <= end + 2 * step;
    let since = Math.floor(Math.max(this.known[1], start) / step) * step;
    try {
      this.alarms = await ask("alarms", { machine, since: start, until: end }, signal);
      if (names.length) this.losses = await ask("losses", { machine, since: start, until: end }, signal);
      while (since < until && names.length) {
        const query = [...Object.entries({ machine, since, until, step, cycles }), ...names.map((name) => ["signal", name])];
        const portion = await ask("charts", query, signal);
        for (const [caption, piece] of portion.pieces) {
          this.series.set(chartKey(caption), withPiece(this.rowsFor(caption), piece, since, portion.until).filter(near));
        }
        since = portion.until;
        this.known = [start, Math.max(Math.min(since, end, settled), start)];
        this.share = since < end ? (since - start) / (end - start) : null;
        if (since < until) this.changed();
      }
      this.problem = null;
    } catch (error) {
      if (signal.aborted) return;
      this.problem = error.message;
    }
    this.loading = this.share = null;
    this.changed();
  }
}
