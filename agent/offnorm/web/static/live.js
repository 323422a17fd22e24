// The live page. It asks server.py for what it shows, and says so when that is not current.

const REFRESH = 5 * SECOND;
const PATIENCE = 15 * SECOND;
const SPANS = { "15 min": 15 * MINUTE, "1 h": HOUR, "8 h": 8 * HOUR, "1 d": DAY, "7 d": 7 * DAY, "14 d": 14 * DAY };

const nodes = Object.fromEntries(
  ["banner", "heading", "notices", "summary", "active", "machines", "days", "entries", "why", "machine"].map(
    (name) => [name, el(`div.${name}`)],
  ),
);
nodes.banner.role = "alert";

let overview = null;
let heard = Date.now(); // when `overview` arrived, by this browser's clock
let failure = null;
let machine = null;
let following = HOUR; // the width of a view that ends now; null while looking at the past
let explained = null; // an alarm's id

const presets = Object.entries(SPANS).map(([text, span]) => button("", () => follow(span), text));
const trends = new Trends({
  changed: viewChanged,
  home: () => follow(HOUR),
  explain: ({ alarm }) => alarm !== explained && showAlarm(alarm).catch(failed),
  presets,
});
const feed = new Feed(trends);
const settled = () => overview.now - overview.storage_lag;

function viewChanged() {
  const [since, until] = trends.view;
  following = until >= overview.now ? until - since : null;
  Object.values(SPANS).forEach((span, i) => (presets[i].ariaCurrent = String(span === following)));
  drawHealth();
  feed.reload(machine, settled());
}

function follow(span) {
  if (machine) trends.zoom(overview.now - span, overview.now);
}

async function chooseMachine(name, leading = []) {
  const captions = await ask("signals", { machine: name });
  const chosen = await ask("overview", { machine: name });
  machine = name;
  accept(chosen);
  const alarmed = overview.alarms.filter((alarm) => alarm.machine === name).flatMap((alarm) => alarm.signals);
  const unhealthy = overview.signals.filter(({ state }) => UNHEALTHY.includes(state));
  trends.setSignals(captions, [...leading, ...alarmed, ...unhealthy].map((signal) => signal.name));
}

async function showMachine(name) {
  closeExplanation();
  await chooseMachine(name);
  following ? follow(following) : viewChanged();
}

async function showAlarm(alarm) {
  explained = alarm;
  const incident = await drawExplanation();
  if (!incident) return;
  if (overview.machines.some(({ name }) => name === incident.machine)) {
    await chooseMachine(incident.machine, incident.signals);
    trends.zoomToAlarm(incident, Math.max(2 * MINUTE, 5 * (incident.raised - incident.since)));
  }
  reveal(nodes.why);
}

async function drawExplanation() {
  const alarm = explained;
  const incident = alarm && (await ask("alarm", { id: alarm }));
  if (!alarm || alarm !== explained) return null;
  redraw(nodes.why, incident, () => {
    const close = button("", closeExplanation, "Close");
    if (incident) return explanation(incident, close, "still active");
    return el("section.panel", el("p", "The history no longer holds this alarm's evidence."), close);
  });
  return incident;
}

function closeExplanation() {
  explained = null;
  redraw(nodes.why, "closed", () => null);
}

/** Runs what the reader asked for, and shows a failure where it cannot be missed. */
const attempt = (action) => (argument) => action(argument).catch(failed);

function failed(error) {
  failure = error.message;
  drawBanner();
}

function drawBanner() {
  let lines = [];
  if (failure || Date.now() - heard > PATIENCE) {
    const age = overview ? `What you see is from ${timeText(overview.now)}. ` : "";
    lines = ["This page is out of date", age + (failure ? `The last request failed: ${failure}` : "The gateway does not answer.")];
  } else if (overview?.down) {
    lines = ["The daemon is down", `${overview.down} Assume that nothing is being watched. What follows is history.`];
  }
  redraw(nodes.banner, lines, () => lines.length > 0 && [el("b", lines[0]), lines[1]]);
  document.body.classList.toggle("outdated", lines.length > 0);
  const active = overview?.alarms.length ? counted(overview.alarms.length, "alarm") : "";
  document.title = [lines[0] ?? active, overview?.gateway, "offnorm"].filter(Boolean).join(" · ");
}

function drawHealth() {
  const own = overview.machines.find(({ name }) => name === machine);
  redraw(nodes.machine, [own, overview.signals.map((s) => [s.name, s.state, s.reason])], () =>
    own ? machineHeading(own, overview.signals) : null,
  );
  const signals = new Map(overview.signals.map((signal) => [signal.name, signal]));
  for (const [name, chart] of trends.charts) fill(chart.health, signalHealth(signals.get(name)));
}

function accept(news) {
  [overview, heard, failure] = [news, Date.now(), null];
  const { now, alarms, machines, problems, tally, journal, down } = overview;
  trends.bounds = [now - Math.max(overview.keep, ...Object.values(SPANS)), now];
  drawBanner();
  fill(nodes.heading, gatewayHeading(overview));
  fill(nodes.summary, gatewayTiles(overview));
  redraw(nodes.notices, problems, () => notice(problems));
  redraw(nodes.active, [alarms, down], () => activeAlarms(alarms, down, attempt(showAlarm)));
  redraw(nodes.machines, [machines, alarms, machine], () =>
    machineList(machines, alarms, machine, attempt((name) => showMachine(name).then(() => reveal(trends.node)))),
  );
  redraw(nodes.days, [tally, startOfDay(now)], () =>
    alarmsPerDay(tally, overview.tally_since, now, (...day) => machine && trends.zoom(...day)),
  );
  redraw(nodes.entries, journal, () => journalEntries(journal, attempt(showAlarm)));
  drawHealth();
}

async function refresh() {
  const [asked, before] = [machine, overview];
  const news = await ask("overview", asked ? { machine: asked } : {});
  if (asked !== machine) return;
  accept(news);
  const names = news.machines.map(({ name }) => name);
  if (!names.includes(machine)) {
    const first = news.alarms.find((alarm) => names.includes(alarm.machine))?.machine ?? names[0];
    if (first) await showMachine(first);
  } else if (news.config_hash && news.config_hash !== before.config_hash) {
    await showMachine(machine);
  } else {
    if (following) trends.view = [news.now - following, news.now];
    feed.extend(settled());
  }
  await drawExplanation();
}

async function keepRefreshing() {
  await refresh().catch(failed);
  setTimeout(keepRefreshing, REFRESH);
}

trends.node.prepend(nodes.machine);
fill(
  document.body,
  nodes.banner,
  el("header", nodes.heading),
  nodes.notices,
  nodes.summary,
  el(
    "main",
    el(
      "aside",
      panel("standing", "Active alarms", nodes.active),
      panel("plant", "Machines", nodes.machines),
      panel("history", "Alarms per day", nodes.days),
      panel("journal", "Journal", nodes.entries),
    ),
    el("div.wide", nodes.why, trends.node),
  ),
);
setInterval(drawBanner, SECOND);
keepRefreshing();
