// Alarms as a list, as a count per day, and one at a time with the evidence.

const SEVERITIES = ["advisory", "warning", "critical"];
const MOST_BARS = 120;
const REASONS_SHOWN = 3;

const rank = ({ severity }) => SEVERITIES.indexOf(severity);
const worst = (alarms) => SEVERITIES.findLast((name) => alarms.some((a) => a.severity === name));
const badge = ({ severity, kind }) => el(`span.badge.${severity}`, `${severity} · ${words(kind)}`);

function alarmRow(alarm, onclick, heading, remark) {
  const top = el("span.top", el("b", heading), badge(alarm), el("span.muted", remark));
  return button(`.alarm.${alarm.severity}`, onclick, top, el("span.message", alarm.message));
}

/** `tally` has rows of time, severity and count. `pick(since, until)` gets the chosen day. */
function alarmsPerDay(tally, since, until, pick) {
  const daysPerBar = Math.ceil((until - since + 1) / DAY / MOST_BARS);
  const starts = [startOfDay(since)];
  const end = tally.reduce((latest, [time]) => Math.max(latest, Math.min(time, until + DAY)), until);
  // Half a day over, because days at a change of the clocks are not 24 hours long.
  while (starts.at(-1) <= end) starts.push(startOfDay(starts.at(-1) + (daysPerBar + 0.5) * DAY));
  const bars = starts.slice(1).map((next, i) => {
    const own = tally.filter(([time]) => time >= starts[i] && time < next);
    const count = (severity) => sum(own.filter((row) => row[1] === severity).map((row) => row[2]));
    return { since: starts[i], until: next, counts: SEVERITIES.map(count) };
  });
  const most = Math.max(...bars.map((bar) => sum(bar.counts)));
  const nodes = bars.map((bar) => {
    const parts = bar.counts.map((count, i) => {
      const part = count > 0 && el(`i.${SEVERITIES[i]}`);
      if (part) part.style.height = `${(80 * count) / most}%`;
      return part;
    });
    const total = sum(bar.counts);
    const figure = bars.length <= 31 && total > 0 && el("span", String(total));
    const node = button(".bar", () => pick(bar.since, bar.until), parts, figure);
    return labelled(node, `${dayText(bar.since)}: ${counted(total, "alarm")}`);
  });
  const peak = most ? `most: ${countText(most)}` : "none";
  const scale = daysPerBar > 1 ? `${daysPerBar} days to a bar, ${peak}` : peak;
  const ends = [dayText(since), scale, dayText(end)].map((text) => el("span", text));
  return [el("div.bars", nodes), el("div.ends", ends)];
}

function sparkline(values) {
  const known = values.filter(Number.isFinite);
  if (known.length < 2) return null;
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const height = (value) => (most > least ? 22 - (20 * (value - least)) / (most - least) : 12);
  const [svg, line] = ["svg", "polyline"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  const points = known.map((value, i) => `${(100 * i) / (known.length - 1)},${height(value)}`);
  line.setAttribute("points", points.join(" "));
  svg.setAttribute("viewBox", "0 0 100 24");
  return labelled(el("span.spark", fill(svg, line)), values.map((v) => numberText(v)).join(", "));
}

function evidenceText(value) {
  if (Array.isArray(value)) return value.map(evidenceText).join(", ");
  if (value === null || typeof value === "number") return numberText(value);
  if (typeof value !== "object") return String(value);
  return Object.entries(value).map(([key, inner]) => `${key}: ${evidenceText(inner)}`).join("; ");
}

/** Later reasons are folded away, so that the charts stay on the screen. */
function reasonList(reasons) {
  const items = reasons.map((text) => el("li", text));
  const later = items.splice(REASONS_SHOWN);
  return [el("ul", items), later.length > 0 && el("details", el("summary", `${later.length} more`), el("ul", later))];
}

function explanation(incident, controls, stillActive) {
  const { reasons = [], trace = {}, ...other } = incident.evidence;
  const { since, raised, cleared } = incident;
  const traces = new Map(Object.entries(trace));
  const fact = (name, text) => el("div", el("dt", name), el("dd", text));
  const values = incident.signals.map(({ name, value, expected, units }) => [
    name,
    el("b", valueText(value, units)),
    valueText(expected, units),
    sparkline(traces.get(name) ?? []),
  ]);
  const measured = incident.signals.some(({ value }) => value != null);
  const more = Object.entries(other).map(([key, value]) => fact(words(key), evidenceText(value)));
  return el(
    `section.panel.explanation.${incident.severity}`,
    el("div.top", badge(incident), el("span.muted", incident.machine), el("span.group", controls)),
    el("h3", incident.message),
    incident.action && el("p", el("b", "Action: "), incident.action),
    el(
      "dl",
      fact("Began", timeText(since)),
      fact("Raised", `${timeText(raised)}, ${durationText(raised - since)} later`),
      fact("Cleared", cleared ? `${timeText(cleared)}, after ${durationText(cleared - raised)}` : stillActive),
    ),
    el(
      "div.evidence",
      !measured && values.length > 0 && el("div", el("h4", "Signals"), values.map(([name]) => name).join(", ")),
      measured && table(["Signal", "Observed", incident.kind === "limit" ? "Limit" : "Expected", traces.size > 0 && "Lead-up"], values),
      reasons.length + more.length > 0 &&
        el("div", el("h4", "Why it was raised"), reasonList(reasons), el("dl", more)),
    ),
  );
}
