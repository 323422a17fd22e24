// Alarms as a list, and as counts by day and by kind.

const SEVERITIES = ["advisory", "warning", "critical"];
const MOST_BARS = 120;

const rank = ({ severity }) => SEVERITIES.indexOf(severity);
const worst = (alarms) => SEVERITIES.findLast((name) => alarms.some((a) => a.severity === name));
const badge = ({ severity, kind }) => el(`span.badge.${severity}`, `${severity} · ${words(kind)}`);
const within = (time, [since, until] = [-Infinity, Infinity]) => time >= since && time < until;
const ofChosenKind = ({ kind }) => !view.kind || kind === view.kind;
const isListed = (incident) => ofChosenKind(incident) && within(incident.raised, view.day);
const tallied = (rows) => rows.map(([time, severity, kind, count]) => ({ time, severity, kind, count }));
const total = (tally) => sum(tally.map(({ count }) => count));

function alarmRow(alarm, onclick, heading, remark) {
  const top = el("span.top", el("b", heading), badge(alarm), el("span.muted", remark));
  return button(`.alarm.${alarm.severity}`, onclick, top, el("span.message", alarm.message));
}

/** A button for each kind, which narrows the list and the charts' marks to it. */
function kindButtons(tally) {
  const kinds = [...Map.groupBy(tally, ({ kind }) => kind)].sort((a, b) => total(b[1]) - total(a[1]));
  const buttons = kinds.map(([kind, own]) => {
    const toggle = () => go({ ...NO_ALARM, kind: view.kind === kind ? null : kind, page: null });
    return button(`.kind.${worst(own)}`, toggle, el("b", countText(total(own))), ` ${words(kind)}`);
  });
  const node = el("div.group.kinds", buttons);
  const update = () => kinds.forEach(([kind], i) => (buttons[i].ariaPressed = String(kind === view.kind)));
  return { node, update };
}

/** `pick(day)` gets the span of the chosen bar. */
function alarmsPerDay(tally, since, until, pick) {
  const daysPerBar = Math.ceil((until - since + 1) / DAY / MOST_BARS);
  const starts = [startOfDay(since)];
  const end = tally.reduce((latest, { time }) => Math.max(latest, Math.min(time, until + DAY)), until);
  while (starts.at(-1) <= end) starts.push(daysLater(starts.at(-1), daysPerBar));
  const bars = starts.slice(1).map((next, i) => {
    const day = [starts[i], next];
    const own = tally.filter(({ time }) => within(time, day));
    return { day, counts: SEVERITIES.map((name) => total(own.filter(({ severity }) => severity === name))) };
  });
  const most = Math.max(...bars.map((bar) => sum(bar.counts)));
  const nodes = bars.map(({ day, counts }) => {
    const parts = counts.map((count, i) => {
      const part = count > 0 && el(`i.${SEVERITIES[i]}`);
      if (part) part.style.height = `${(80 * count) / most}%`;
      return part;
    });
    const figure = bars.length <= 31 && sum(counts) > 0 && el("span", String(sum(counts)));
    const node = button(".bar", () => pick(day), parts, figure);
    node.dataset.day = day[0];
    return labelled(node, `${dayText(day[0])}: ${counted(sum(counts), "alarm")}`);
  });
  const peak = most ? `most: ${countText(most)}` : "none";
  const scale = daysPerBar > 1 ? `${daysPerBar} days to a bar, ${peak}` : peak;
  const ends = [dayText(since), scale, dayText(end)].map((text) => el("span", text));
  return [el("div.bars", nodes), el("div.ends", ends)];
}

function showDays(node, tally, since, until, pick) {
  const shown = tally.filter(ofChosenKind);
  redraw(node, [shown, zone.name, startOfDay(until)], () => alarmsPerDay(shown, since, until, pick));
  for (const bar of node.querySelectorAll(".bar")) bar.ariaCurrent = String(Number(bar.dataset.day) === view.day?.[0]);
}

/** The alarms of the chosen day and kind. */
class AlarmList {
  constructor(choose, heading) {
    Object.assign(this, { choose, heading, narrowing: el("p.narrowing"), rows: el("div.rows"), incidents: [] });
    this.node = el("div.alarm-list", this.narrowing, this.rows);
  }

  show(incidents, unended) {
    this.incidents = incidents.filter(isListed);
    const day = view.day && [...new Set([view.day[0], view.day[1] - 1].map(dayText))].join(" to ");
    const scope = [view.kind && `of the kind ${words(view.kind)}`, day && `raised on ${day}`].filter(Boolean).join(", ");
    const widen = () => go({ kind: null, day: null, page: null });
    redraw(this.narrowing, [scope, this.incidents.length], () =>
      scope && [`${counted(this.incidents.length, "alarm")} ${scope} `, button("", widen, "Clear")],
    );
    const items = this.incidents.map((incident) => {
      const { alarm, kind, severity, message, raised, cleared, verdict } = incident;
      const lasted = joined([cleared ? durationText(cleared - raised) : unended, verdict && `found ${verdict}`]);
      return { alarm, kind, severity, message, heading: this.heading(incident), lasted };
    });
    const draw = (item) => alarmRow(item, () => this.choose(this.incidents.find(({ alarm }) => alarm === item.alarm)), item.heading, item.lasted);
    markCurrent(redrawList(this.rows, items, draw), (i) => items[i].alarm === view.alarm);
  }

  /** The alarm that many rows after the chosen one. */
  neighbour(rows) {
    const at = this.incidents.findIndex(({ alarm }) => alarm === view.alarm);
    return at < 0 ? undefined : this.incidents[at + rows];
  }
}
