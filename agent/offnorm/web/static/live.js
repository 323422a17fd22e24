// The live page. It asks server.py for what `view` names, and says so when that is not current.

const REFRESH = 5 * SECOND;
const PATIENCE = 15 * SECOND;
const SPANS = { "15 min": 15 * MINUTE, "1 h": HOUR, "8 h": 8 * HOUR, "1 d": DAY, "7 d": 7 * DAY, "14 d": 14 * DAY };
const GATEWAY = "_gateway"; // stands for the machine in alarms about the gateway itself

const nodes = Object.fromEntries(
  [
    ..."banner heading notices summary standing-remark days unlisted journal-pages machine elsewhere".split(" ").map((name) => [name, ""]),
    ..."active machines entries".split(" ").map((name) => [name, ".rows"]),
  ].map(([name, more]) => [name, el(`div.${name}${more}`)]),
);
nodes.banner.role = "alert";

let known = null; // the server's answers about the view
let heard = Date.now(); // when they arrived, by this browser's clock
let failure = null;
let round = null; // the questions under way

const follow = (last) => go({ span: null, last });
const NOW = { ...NO_ALARM, ...USUAL_SPAN, page: null };

async function chooseAlarm({ alarm, machine }) {
  await go({ ...NOW, alarm, machine, find: null });
  explanation.reveal();
}

async function chooseMachine(machine, find = null) {
  await go({ ...NOW, last: view.last, day: null, machine, find });
  reveal(trends.node);
}

/** The charts turn to a machine that had an alarm on that day. */
async function chooseDay(day) {
  await go({ ...NOW, day, kind: null, find: null });
  const machines = list.incidents.map(({ machine }) => machine).filter((machine) => machine !== GATEWAY);
  if (machines.length && !machines.includes(known.machine)) go({ machine: machines[0] }, { replace: true });
}

/** A signal that this machine lacks is looked for in the others. */
async function findSignal(find) {
  await go({ find, page: null }, { replace: Boolean(view.find) });
  const { machine, holders } = known;
  if (find === view.find && holders.length && !holders.includes(machine)) go({ ...NOW, last: view.last, machine: holders[0] });
}

/** A span that reaches about to the present goes on following it. */
function zoom([since, until]) {
  if (known.overview.now - until < (until - since) / 4 && !view.alarm) follow(until - since);
  else go(until >= known.overview.now ? { span: null, last: until - since } : { span: [since, until], last: null });
}

const presets = Object.entries(SPANS).map(([text, span]) => button("", () => follow(span), text));
const home = () => go({ ...NOW, day: null });
const explain = (incident) => incident.alarm !== view.alarm && chooseAlarm(incident);
const trends = new Trends({ zoom, home, explain, find: findSignal }, presets);
const list = new AlarmList(chooseAlarm, ({ machine, raised }) => `${clockText(raised)} ${machine}`);
const explanation = new Explanation({ list, trends, close: () => go(NOW), unended: "still active", extra: idFact });
const feed = new Feed(drawCharts);

async function gather() {
  const asked = view;
  const { alarm, day, find, journal } = asked;
  const chosen = alarm && (await ask("alarm", { id: alarm }));
  const machine = chosen?.machine ?? asked.machine;
  const [overview, captions, ofDay, holders] = await Promise.all([
    ask("overview", { machine, journal }),
    machine ? ask("signals", { machine }) : [],
    day ? ask("alarms", { since: day[0], until: day[1] }) : NO_ALARMS,
    find?.trim() ? ask("find", { text: find.trim() }) : [],
  ]);
  return { view: asked, machine, chosen, overview, captions, ofDay, holders };
}

/** One round of questions at a time. Where the view changes meanwhile, they are asked again. */
function refresh() {
  return (round ??= askUntilCurrent().finally(() => (round = null)));
}

async function askUntilCurrent() {
  try {
    let answers;
    while (answers?.view !== view) {
      answers = await gather();
      const [first] = ratedMachines(answers.overview);
      const wanting = !answers.machine || (answers.machine === GATEWAY && !view.alarm);
      if (first && wanting && answers.view === view) go({ machine: first.name }, { replace: true });
    }
    [known, heard, failure] = [answers, Date.now(), null];
  } catch (error) {
    failure = error.message;
  }
  if (!failure) drawPage();
  drawBanner();
}

function drawBanner() {
  const overview = known?.overview;
  let lines = [];
  if (failure || Date.now() - heard > PATIENCE) {
    const age = overview ? `What you see is from ${timeText(overview.now)}. ` : "";
    lines = ["This page is out of date", age + (failure ? `The last request failed: ${failure}` : "The gateway does not answer.")];
  } else if (overview?.down) {
    lines = ["The daemon is down", `${overview.down} Assume that nothing is being watched. What follows is history.`];
  }
  redraw(nodes.banner, lines, () => lines.length > 0 && [el("b", lines[0]), lines[1]]);
  document.body.classList.toggle("outdated", lines.length > 0);
  const state = [overview?.health !== "ok" && overview?.health, overview?.alarms.length && counted(overview.alarms.length, "alarm")];
  document.title = [...(lines.length ? [lines[0]] : state), overview?.gateway, "offnorm"].filter(Boolean).join(" · ");
}

/** Lists of items with times are drawn anew in another zone. */
const zoned = (items) => items.map((item) => ({ ...item, zone: zone.name }));

const leftOut = (count, how) => count > 0 && attention(` The ${countText(count)} oldest alarms of the commonest kinds are not ${how}`);

function drawPage() {
  const { overview, machine, chosen, ofDay, holders } = known;
  const { now, alarms, problems, notices, down } = overview;
  showZone();
  fill(nodes.heading, gatewayHeading(overview));
  fill(nodes.summary, gatewayTiles(overview));
  redraw(nodes.notices, [problems, notices], () => notice([...problems, ...notices]));
  fill(nodes["standing-remark"], down ? "Unknown. Any below were active when the daemon last ran." : !alarms.length && "None.");
  const active = redrawList(nodes.active, zoned(alarms).map(({ signals, ...shown }) => shown), (alarm) => activeAlarmRow(alarm, chooseAlarm));
  markCurrent(active, (i) => alarms[i].alarm === view.alarm);
  const machines = zoned(ratedMachines(overview));
  markCurrent(redrawList(nodes.machines, machines, (one) => machineRow(one, chooseMachine)), (i) => machines[i].name === machine);
  showDays(nodes.days, tallied(overview.tally), overview.tally_since, now, chooseDay);
  list.show(ofDay.incidents, "active");
  fill(nodes.unlisted, leftOut(ofDay.left_out, "listed. The journal has them."));
  drawJournal(overview.journal);
  explanation.show(chosen, known.captions);
  const own = overview.machines.find(({ name }) => name === machine);
  redraw(nodes.machine, [machine, own, zone.name, overview.signals.map((s) => [s.name, s.state, s.reason])], () =>
    own ? machineHeading(own, overview.signals) : machine && machine !== GATEWAY && el("div.top", el("h3", machine), el("span.muted", "not in the config")),
  );
  const others = holders.filter((name) => name !== machine);
  redraw(nodes.elsewhere, others, () => others.length > 0 && ["Also found in", others.map((name) => button("", () => chooseMachine(name, view.find), name))]);
  const { layout, span } = chartState();
  if (machine) feed.want(machine, layout, span, settled());
  drawCharts();
}

function drawJournal({ entries, older }) {
  redrawList(nodes.entries, zoned(entries), (entry) => journalRow(entry, chooseAlarm));
  const turn = (text, journal) => button("", () => go({ journal }).then(() => nodes.entries.scrollTo(0, 0)), text);
  redraw(nodes["journal-pages"], [older, view.journal, entries.length > 0], () => [
    !entries.length && el("span.muted", "Nothing yet."),
    view.journal && turn("Newest entries", null),
    older && turn("Older entries", older),
  ]);
}

const settled = () => known.overview.now - known.overview.storage_lag;

function chartState() {
  const { overview, machine, chosen, captions, view } = known;
  const { now } = overview;
  const own = (alarms) => alarms.filter((alarm) => alarm.machine === machine);
  const explained = chosen ? [chosen] : own(list.incidents);
  const asked = namesIn(explained);
  const troubled = [...own(overview.alarms).flatMap(({ signals }) => signals), ...overview.signals.filter(({ state }) => UNHEALTHY.includes(state))];
  const offered = captions.filter(({ name, former }) => !former || asked.includes(name) || view.find || captions.every((one) => one.former));
  const layout = trends.layOut(offered, explained, troubled.map(({ name }) => name));
  const first = layout.found.find(({ name }) => name === asked[0]);
  const cycle = chosen && first?.feature ? (chosen.parts[0].raised - chosen.parts[0].since) / 3 : 0; // an alarm takes about three
  const period = Math.max(first?.period ?? MINUTE, cycle, 10 * SECOND);
  const past = view.span ?? (view.last ? null : chosen ? onsetSpan(chosen.since, chosen.raised, period) : view.day);
  const width = Math.max(Math.min(view.last ?? HOUR, 3650 * DAY), SHORTEST_SPAN);
  const span = (past ?? [now - width, now]).map(Math.round);
  return {
    layout,
    bounds: [Math.min(now - Math.max(overview.keep, 30 * DAY), span[0] - (span[1] - span[0])), now],
    following: !past,
    emptyBecause: machine === GATEWAY ? "This alarm is about the gateway itself." : !captions.length && "No readings of it are kept.",
    span,
    period,
    chosen,
  };
}

function drawCharts() {
  const state = chartState();
  const { span, following, layout } = state;
  const rowsFor = (caption) => feed.rowsFor(caption);
  trends.show({ ...state, rowsFor, known: feed.known, losses: feed.losses, incidents: feed.alarms.incidents });
  Object.values(SPANS).forEach((width, i) => (presets[i].ariaCurrent = String(following && width === span[1] - span[0])));
  const charts = [...trends.charts.values()];
  const empty = !feed.loading && layout.shown.every((caption) => !rowsFor(caption).length);
  const lost = empty && charts.some((chart) => chart.gaps?.some((gap) => gap.lost));
  const remarks = { problem: feed.problem, share: feed.share, unmarked: feed.alarms.left_out, lost, still: !following && span[1] < known.overview.now };
  redraw(trends.remark, remarks, () => [
    remarks.still && ["The past, not updating ", button("", home, "Back to now")],
    lost && attention(" These readings are no longer kept."),
    leftOut(remarks.unmarked, "marked. Zoom in to see them."),
    feed.problem && attention(` The charts are not current: ${feed.problem}`),
    feed.share != null && el("span.muted", ` loading ${Math.floor(100 * feed.share)}%`),
  ]);
  const signals = new Map(known.overview.signals.map((signal) => [signal.name, signal]));
  for (const { caption, health } of charts) {
    const shown = !caption.rate && !caption.feature && signalHealth(signals.get(caption.name));
    fill(health, shown && [!following && "now ", shown]);
  }
}

trends.node.prepend(nodes.machine);
trends.list.before(nodes.elsewhere);
fill(
  document.body,
  nodes.banner,
  el("header", nodes.heading, zoneChoice),
  nodes.notices,
  nodes.summary,
  el(
    "main",
    el(
      "aside",
      panel("standing", "Active alarms", nodes["standing-remark"], nodes.active),
      panel("plant", "Machines", nodes.machines),
      panel("history", "Alarms per day", nodes.days, nodes.unlisted, list.node),
      panel("journal", "Journal", nodes["journal-pages"], nodes.entries),
    ),
    el("div.wide", explanation.node, trends.node),
  ),
);
setInterval(drawBanner, SECOND);
setInterval(refresh, REFRESH);
followView(refresh);
