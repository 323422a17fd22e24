// The replay report. Its data is in the page.

const LEAST_JUDGED_SHOWN = 3;
const UNENDED = "not by the end of the file";

async function embeddedData() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").text), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const report = await embeddedData();
const { account, incidents } = report;
const everything = [report.since, report.until];
const tally = tallied(report.tally);
const traces = new Map(report.traces.map((trace) => [chartKey(trace.caption), trace]));
const captions = report.traces.map(({ caption }) => caption);

function rowsFor(caption) {
  const trace = traces.get(chartKey(caption));
  return (trace.rows ??= rowsOf(trace.piece));
}

function choose({ alarm }) {
  go({ ...USUAL_SPAN, alarm, stage: null, find: null, page: null });
  explanation.reveal();
}

const home = () => go({ ...USUAL_SPAN, ...NO_ALARM, day: null });
const list = new AlarmList(choose, ({ raised }) => timeText(raised));
const trends = new Trends(
  {
    zoom: (span) => go({ span }),
    home,
    explain: (incident) => incident.alarm !== view.alarm && choose(incident),
    find: (find) => go({ find, page: null }, { replace: Boolean(view.find) }),
  },
  button("", home, "All"),
);
const explanation = new Explanation({ list, trends, close: () => go({ ...USUAL_SPAN, ...NO_ALARM }), unended: UNENDED });
const kinds = kindButtons(tally);
const [extent, days] = [el("span"), el("div")];

function draw() {
  const chosen = incidents.find(({ alarm }) => alarm === view.alarm);
  showZone();
  fill(extent, joined([spanText(...everything), ...report.settings]));
  kinds.update();
  showDays(days, tally, ...everything, (day) => go({ ...USUAL_SPAN, ...NO_ALARM, day, page: null }));
  list.show(incidents, "not cleared");
  explanation.show(chosen, captions);
  // Silence says least about a signal, so what only fell silent does not come first for that.
  const alarmed = chosen ? [chosen] : list.incidents.toSorted((a, b) => (a.kind === "no_data") - (b.kind === "no_data"));
  const layout = trends.layOut(captions, alarmed);
  const first = chosen && layout.found.find(({ name }) => name === chosen.parts[0]?.name);
  const period = first ? usualPeriod(rowsFor(first)) : MINUTE;
  const span = view.span ?? (chosen && onsetSpan(chosen.since, chosen.raised, period)) ?? view.day ?? everything;
  trends.show({
    layout,
    span: span === view.day ? span : fitted(span, everything),
    bounds: everything,
    known: everything,
    printsAll: true,
    learning: (caption) => traces.get(chartKey(caption)).learning,
    rowsFor,
    period,
    incidents,
    chosen,
  });
  for (const { caption, health } of trends.charts.values()) fill(health, judgedText(traces.get(chartKey(caption))));
}

const readingsIn = ({ piece }) => sum(piece.good) + sum(piece.bad);
const items = (lines) => lines.map((text) => el("li", text));

function judgedText(trace) {
  if (trace.caption.feature) return null;
  if (trace.caption.role === "cycle") return "starts each cycle";
  if (!trace.caption.judged) return "not judged against a baseline";
  return trace.judged ? `${shareText(trace.judged, readingsIn(trace))} judged` : attention("never judged");
}

function answer(question, headline, ...details) {
  return el("section.panel.answer", el("h2", question), el("p.headline", headline), details);
}

function howItWasRead() {
  const signals = new Set(captions.map(({ name }) => name)).size;
  const headline = `${counted(account.rows, "row")} of ${counted(signals, "signal")}`;
  const notes = el("details.notes", el("summary", "How it was read"), el("ul", items(account.notes)));
  return answer("The file", headline, notice(account.doubts) || el("p.muted", "Nothing was left out."), notes);
}

function howMuchWasJudged() {
  const share = (trace) => trace.judged / (readingsIn(trace) || 1);
  const watched = report.traces.filter(({ caption }) => caption.judged).sort((a, b) => share(a) - share(b));
  const [judged, all] = [sum(watched.map(({ judged }) => judged)), sum(watched.map(readingsIn))];
  const lines = watched.map((trace) => [`${trace.caption.name}: `, judgedText(trace)]);
  const rest = lines.splice(LEAST_JUDGED_SHOWN);
  return answer(
    "Judged against a baseline",
    judged ? `${shareText(judged, all)} of ${counted(all, "reading")}` : attention("No reading"),
    notice(account.warnings),
    el("ul.judged", items(lines)),
    rest.length > 0 && el("details", el("summary", `${countText(rest.length)} more`), el("ul.judged", items(rest))),
  );
}

function timeInAlarm() {
  let [time, reached] = [0, report.since];
  for (const { raised, cleared } of incidents) {
    const end = Math.min(cleared ?? Infinity, report.until);
    time += Math.max(end - Math.max(raised, reached), 0);
    reached = Math.max(reached, end);
  }
  return time;
}

function howManyAlarms() {
  const [count, span] = [total(tally), report.until - report.since];
  const rates = [
    span >= DAY && `${numberText((count * DAY) / span, 2)} a day`,
    count === incidents.length && `${shareText(timeInAlarm(), span)} of the time in alarm`,
  ];
  return answer("Alarms", `${counted(count, "alarm")} in ${durationText(span)}`, kinds.node, el("p.muted", joined(rates)));
}

const unlisted = total(tally) - incidents.length;
fill(
  document.body,
  el("header", el("h1", account.title), el("p.muted", extent, " ", zoneChoice)),
  el("div.answers", howItWasRead(), howMuchWasJudged(), howManyAlarms()),
  el(
    "main",
    el(
      "aside",
      panel("days", "Alarms per day", days),
      panel(
        "list",
        "Alarms",
        el("p.muted.advice", incidents.length ? "Choose one to see why it was raised." : "This setting would have raised none."),
        unlisted > 0 && el("p", `The last ${countText(unlisted)} of the commonest kinds are counted, but not listed or marked.`),
        list.node,
      ),
    ),
    el("div.wide", explanation.node, trends.node),
  ),
);
followView(draw);
