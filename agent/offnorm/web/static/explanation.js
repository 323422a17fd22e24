// One alarm, in the words and figures that its check gave. Nothing is worked out here.

function evidenceText(value) {
  if (Array.isArray(value)) return value.map(evidenceText).join(", ");
  if (value === null || typeof value === "number") return numberText(value);
  if (typeof value !== "object") return String(value);
  return Object.entries(value).map(([key, inner]) => `${key}: ${evidenceText(inner)}`).join("; ");
}

const fact = (name, ...content) => el("div", el("dt", name), el("dd", content));

function rangeText({ low, high, measure }, units, digits) {
  const [from, to] = [low, high].map((bound) => figureText(bound, digits, measure));
  if (low == null || measure?.swing) return high != null && `up to ${to} ${units}`.trim();
  return (high == null ? `at least ${from} ${units}` : `${from} to ${to} ${units}`).trim();
}

/** `track` is a signal's name, perhaps with a feature of its cycles on a second line. A counter's first caption is its rate's. */
function loadText([track, level], incident, captions) {
  const [name, feature = ""] = track.split("\n");
  const charted = new Map(Object.entries(incident.charted_as)).get(name) ?? name;
  const own = captions.filter((caption) => caption.name === charted);
  const caption = own.find((one) => one.feature === feature) ?? own.at(-1);
  const state = !feature && caption?.states.find(([reading]) => reading === level)?.[1];
  return [name, feature, state || valueText(level, caption?.units ?? "")].filter(Boolean).join(" ");
}

function signalFacts({ name, value, expected, ...signal }, onset, incident, captions) {
  const units = unitsOf(onset?.measure ?? signal);
  const digits = digitsFor(onset ? [onset.value, onset.low, onset.high] : [value, expected]);
  const observed = onset ? onset.value : value;
  const usual = onset ? rangeText(onset, units, digits) : expected != null && valueText(expected, units, digits);
  const spells = incident.parts.filter((part) => part.name === name);
  const part = spells.findLast(({ raised }, i) => spells[i - 1]?.ended !== raised); // passing another level is no joining
  const joinedLater = !onset && part && part.raised > incident.raised;
  // Later updates hold a signal against other bounds than the one that its chart marks.
  const isOwn = (part) => part.onset === Date.parse(onset.raised) && part.measure?.feature === onset.measure?.feature;
  const raise = onset && incident.parts.find((part) => part.name === name && isOwn(part));
  const revised = raise?.bound != null && (raise.value !== onset.value || ![onset.low, onset.high].includes(raise.bound));
  const raiseText = (value) => figureText(value, digitsFor([raise.value, raise.bound]), raise.measure);
  const load = Object.entries(onset?.load ?? {}).map((entry) => loadText(entry, incident, captions));
  return [
    onset && fact("Began", timeText(Date.parse(onset.since))),
    joinedLater && fact("Joined", timeText(part.raised)),
    observed != null && fact(onset?.measure?.swing ? "Swing" : "Observed", el("b", `${figureText(observed, digits, onset?.measure)} ${units}`.trim())),
    usual && fact(incident.kind === "limit" ? "Limit" : onset ? "Allowed" : "Expected", usual),
    revised && fact("When raised", `${raiseText(raise.value)}, past ${raiseText(raise.bound)}`),
    load.length > 0 && fact("Load", load.join(", ")),
  ].filter(Boolean);
}

function pastLimit({ value, expected: bound }) {
  return value == null || bound == null || value === bound ? {} : { value, bound, [value > bound ? "high" : "low"]: bound };
}

function signalRows(stage, incident, captions, zoomTo) {
  const { onsets, trace = {} } = stage.evidence ?? {};
  const [traces, current] = [new Map(Object.entries(trace)), new Map(stage.signals.map((signal) => [signal.name, signal]))];
  const earlier = (name) => ({ name, units: incident.parts.find((part) => part.name === name)?.units });
  const pairs = onsets?.map((onset) => [current.get(onset.name) ?? earlier(onset.name), onset]) ?? stage.signals.map((signal) => [signal]);
  if (onsets) pairs.push(...stage.signals.filter(({ name }) => !onsets.some((onset) => onset.name === name)).map((signal) => [signal]));
  if (!onsets && stage.signals.every(({ value, expected }) => value == null && expected == null)) {
    return pairs.length > 0 && el("p.names", el("span.muted", "Signals: "), stage.signals.map(({ name }) => name).join(", "));
  }
  const rows = pairs.map(([signal, onset]) => {
    const show = onset && button(".link", () => zoomTo(Date.parse(onset.since), Date.parse(onset.raised)), "show onset");
    return el(
      "li.signal",
      el("div.who", el("b", signal.name), signal.description && el("span.muted", signal.description), onset && !onset.standing && el("span.muted", "back to normal"), show),
      el("dl", signalFacts(signal, onset, incident, captions)),
      onset?.measure ? measurePicture(onset) : picture(traces.get(signal.name) ?? [], "Latest readings", incident.kind === "limit" ? pastLimit(signal) : {}),
      onset && el("p.reason", onset.reason),
    );
  });
  return el("ol.signals", rows);
}

function stageChoice(incident, shown) {
  const { stages } = incident;
  const options = stages.map(({ time }, i) => [time, `${i ? "Updated" : "Raised"} ${timeText(time)}`]);
  const node = choice("The explanation as it stood at", options, (time) => go({ stage: Number(time) === stages[incident.shown].time ? null : Number(time) }));
  return Object.assign(node, { value: shown.time });
}

class Explanation {
  /** `list` gives the previous and the next alarm. `extra(incident)` adds what one page alone knows. */
  constructor({ list, trends, close, unended, extra }) {
    Object.assign(this, { list, trends, unended, extra, head: el("span.top"), body: el("div") });
    const step = (text, rows) => [button("", () => list.neighbour(rows) && list.choose(list.neighbour(rows)), text), rows];
    this.steps = [step("Previous", -1), step("Next", 1)];
    const closeAndReturn = async () => {
      const opener = document.querySelector('.alarm[aria-current="true"]');
      await close();
      opener?.focus({ preventScroll: true });
    };
    const controls = el("span.group", this.steps.map(([node]) => node), button("", closeAndReturn, "Close"));
    this.panel = Object.assign(el("section", el("div.top", this.head, controls), this.body), { tabIndex: -1 });
    this.node = el("div.why");
  }

  /** `incident` is what is known of the chosen alarm, if anything, and `captions` are those of its machine. */
  show(incident, captions) {
    if (Boolean(view.alarm) !== this.panel.isConnected) fill(this.node, view.alarm && this.panel);
    this.panel.className = `panel explanation ${incident?.severity ?? ""}`;
    for (const [node, rows] of this.steps) {
      Object.assign(node, { hidden: !this.list.neighbour(0), ariaDisabled: String(!this.list.neighbour(rows)) });
    }
    const stage = incident && (incident.stages.findLast(({ time }) => time === view.stage) ?? incident.stages[incident.shown]);
    fill(this.head, incident && [badge({ ...incident, severity: stage.severity }), el("span.muted", joined([incident.machine, incident.description]))]);
    const hadFocus = this.body.contains(document.activeElement);
    redraw(this.body, [incident, stage?.time, zone.name, captions.length], () => (incident ? this.content(incident, stage, captions) : el("p", "This alarm is not, or no longer, kept.")));
    if (hadFocus && !this.body.contains(document.activeElement)) (this.body.querySelector("select") ?? this.panel).focus({ preventScroll: true });
  }

  /** After the reader has chosen an alarm. */
  reveal() {
    if (!this.panel.contains(document.activeElement)) this.panel.focus({ preventScroll: true });
    this.node.scrollIntoView();
  }

  content(incident, stage, captions) {
    const { reasons = [], trace, onsets, ...other } = stage.evidence ?? {};
    const { since, raised, cleared, ending, stages } = incident;
    const further = reasons.filter((text) => !onsets?.some(({ reason }) => text.includes(reason)));
    const more = Object.entries(other).map(([key, value]) => fact(words(key), evidenceText(value)));
    const whole = () => {
      const end = cleared ?? this.trends.state.bounds[1];
      this.trends.zoom(since - (end - since) / 4, end + (end - since) / 4);
    };
    return [
      el("h3", stage.message),
      stage.action && el("p", el("b", "Action: "), stage.action),
      el(
        "dl.times",
        fact("Began", timeText(since, true)),
        fact("Raised", `${timeText(raised, true)}, ${durationText(raised - since)} later`),
        fact("Cleared", cleared ? `${timeText(cleared, true)}, after ${durationText(cleared - raised)}` : this.unended, " ", button(".link", whole, "show all of it")),
        stages.length > 1 && fact("As of", stageChoice(incident, stage)),
        incident.verdict && fact("Verdict", `found ${incident.verdict}`),
        this.extra?.(incident),
      ),
      signalRows(stage, incident, captions, (...onset) => this.trends.zoom(...onsetSpan(...onset, this.trends.state.period))),
      further.length > 0 && el("ul.reasons", further.map((text) => el("li", text))),
      more.length > 0 && el("dl", more),
      !stage.evidence && el("p.muted", "Its evidence was not kept."),
      ending && el("p.muted.ending", `When it cleared: ${ending}`),
    ];
  }
}
