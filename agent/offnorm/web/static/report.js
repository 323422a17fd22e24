// The replay report. Its data is in the page.

async function embeddedData() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").text), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const report = await embeddedData();
const { incidents } = report;
const total = sum(report.tally.map((row) => row[2]));
const why = el("div.why");
const series = new Map();
let chosen;

function rowsFor(name) {
  if (!series.has(name)) {
    series.set(name, report.pieces.filter((piece) => piece.signal === name).reduce(withPiece, []));
  }
  return series.get(name);
}

const everything = [report.since, report.until];
const trends = new Trends({
  changed: () => trends.draw(rowsFor, everything, incidents),
  home: () => choose(null),
  explain: (incident) => incident !== chosen && choose(incidents.indexOf(incident)),
  presets: button("", () => choose(null), "All"),
});
trends.bounds = everything;

const alarmRows = incidents.map((incident, index) => {
  const { raised, cleared } = incident;
  const lasted = cleared ? durationText(cleared - raised) : "not cleared";
  return alarmRow(incident, () => choose(index), timeText(raised), lasted);
});

/** Explains one alarm and zooms to it; with null, shows the whole history. */
function choose(index) {
  const incident = (chosen = incidents[index]);
  alarmRows.forEach((row, i) => (row.ariaCurrent = String(i === index)));
  const names = (incident ? [incident] : incidents).flatMap(({ signals }) => signals.map((s) => s.name));
  trends.setSignals(report.signals, names);
  if (!incident) {
    fill(why);
    return trends.zoom(...everything);
  }
  const step = (text, to) => Object.assign(button("", () => choose(to), text), { disabled: !incidents[to] });
  const controls = [step("Previous", index - 1), step("Next", index + 1), button("", () => choose(null), "Close")];
  fill(why, explanation(incident, controls, "not by the end of the file"));
  trends.zoomToAlarm(incident, 100 * usualPeriod(rowsFor(names[0] ?? report.signals[0].name)));
  reveal(why);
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

function tiles() {
  const span = report.until - report.since;
  const share = span > 0 ? (100 * timeInAlarm()) / span : 0;
  const bad = report.bad_readings ? `, ${countText(report.bad_readings)} bad` : "";
  return el(
    "div.tiles",
    tile(countText(total), `${plural(total, "alarm")} in ${durationText(span)}`, worst(incidents)),
    span >= DAY && tile(numberText((total * DAY) / span, 2), "alarms a day"),
    total === incidents.length && tile(`${numberText(share, 2)}%`, "of the time in alarm"),
    tile(countText(report.candidates), `${plural(report.candidates, "candidate")} weighed`),
    tile(countText(report.readings), `readings of ${counted(report.signals.length, "signal")}${bad}`),
  );
}

fill(
  document.body,
  el(
    "header",
    el("h1", report.title),
    el("p.muted", [`${spanText(...everything)} (${ZONE})`, ...report.settings].join(" · ")),
  ),
  notice(report.warnings),
  tiles(),
  el(
    "main",
    el(
      "aside",
      panel("days", "Alarms per day", alarmsPerDay(report.tally, ...everything, (...day) => trends.zoom(...day))),
      panel(
        "list",
        "Alarms",
        el("p.muted", total ? "Choose one to see why it was raised." : "This setting would have raised none."),
        total > incidents.length && el("p", `Only the first ${countText(incidents.length)} are listed and marked.`),
        el("div.rows", alarmRows),
      ),
      report.notes.length > 0 && panel("notes", "How the file was read", el("ul", report.notes.map((n) => el("li", n)))),
    ),
    el("div.wide", why, trends.node),
  ),
);
choose(null);
