// The parts of the live page that show the gateway, its machines and its journal.

const STATES = ["bad", "stale", "learning", "stopped", "watching"];
const UNHEALTHY = ["bad", "stale"];

const stampText = (rfc3339) => timeText(Date.parse(rfc3339));
const stateText = (state, text) => (UNHEALTHY.includes(state) ? attention(text) : text);

function gatewayHeading({ gateway, health, version, config_hash, now, alarms }) {
  const standing = alarms.length > 0 && [", ", el(`span.attention.${worst(alarms)}`, counted(alarms.length, "active alarm"))];
  const facts = [`As of ${timeText(now)}`, version && `offnorm ${version}`, config_hash && `config ${config_hash}`];
  return [el("h1", `${gateway}: `, health === "ok" ? health : attention(health), standing), el("p.muted", joined([...facts, "read-only"]))];
}

function gatewayTiles({ down, alarms, machines, uplink, queued_events }) {
  if (down) return el("div.tiles");
  const count = (states) => sum(machines.flatMap(({ counts }) => states.map((state) => counts[state] ?? 0)));
  const unhealthy = count(UNHEALTHY);
  const shelved = machines.filter((machine) => machine.shelf || Object.keys(machine.shelved_signals).length).length;
  const out = machines.filter((machine) => machine.out_of_service).length;
  const link = !uplink ? "none" : !uplink.connected ? "down" : uplink.problems.length ? "unwell" : "connected";
  return el(
    "div.tiles",
    tile(countText(alarms.length), `active ${plural(alarms.length, "alarm")}`, worst(alarms.filter((a) => !a.shelved))),
    tile(`${countText(count(["watching"]))} of ${countText(count(STATES))}`, "signals watched"),
    tile(countText(unhealthy), `${plural(unhealthy, "signal")} stale or bad`, unhealthy ? "warning" : ""),
    tile(countText(shelved), `${plural(shelved, "machine")} with a shelf`),
    out > 0 && tile(countText(out), `${plural(out, "machine")} out of service`, "warning"),
    tile(link, uplink ? `uplink, ${counted(queued_events, "event")} queued` : "uplink", ["down", "unwell"].includes(link) ? "warning" : ""),
  );
}

function activeAlarmRow(alarm, choose) {
  const acknowledged = alarm.acknowledged ? `acknowledged by ${alarm.acknowledged_by}` : "not acknowledged";
  const row = alarmRow(alarm, () => choose(alarm), alarm.machine, "");
  row.classList.toggle("past", alarm.shelved);
  if (alarm.action) row.append(el("span.message", el("b", "Action: "), alarm.action));
  row.append(el("span.muted", joined([stampText(alarm.raised), alarm.as_of > alarm.raised && `values as of ${stampText(alarm.as_of)}`, acknowledged, alarm.verdict && `found ${alarm.verdict}`, alarm.shelved && "shelved"])), el("span.message.muted", alarm.alarm));
  return row;
}

const idFact = ({ alarm }) => fact("Id, for offnorm ack", el("code", alarm));

const signed = ({ by, reason }) => `by ${by}${reason ? `: ${reason}` : ""}`;
const shelfText = (shelf) => `${shelf.limits ? ", limits too," : ""} until ${stampText(shelf.until)} ${signed(shelf)}`;

/** The orders that keep some of a machine's alarms from being heard. */
function mutings({ out_of_service, shelf, shelved_signals }) {
  return [
    out_of_service && `Out of service since ${stampText(out_of_service.since)}, ${signed(out_of_service)}`,
    shelf && `Shelved${shelfText(shelf)}`,
    ...Object.entries(shelved_signals).map(([name, own]) => `${name} is shelved${shelfText(own)}`),
  ].filter(Boolean);
}

function stateCounts({ counts, out_of_service }) {
  if (out_of_service) return attention("out of service");
  const present = STATES.filter((state) => counts[state]);
  return present.length ? joined(present.map((state) => stateText(state, `${counts[state]} ${state}`))) : "unknown";
}

/** Worst first. */
function ratedMachines({ machines, alarms }) {
  const rated = machines.map((machine) => {
    const { name, counts, problems, out_of_service } = machine;
    const own = alarms.filter((alarm) => alarm.machine === name && !alarm.shelved);
    const troubled = problems.length > 0 || UNHEALTHY.some((state) => counts[state]);
    return { name, counts, out_of_service, muted: mutings(machine), alarms: own.length, severity: worst(own) ?? (troubled ? "warning" : "") };
  });
  return rated.sort((a, b) => rank(b) - rank(a));
}

function machineRow(machine, choose) {
  const { name, muted, alarms, severity } = machine;
  return button(
    `.machine-row.${severity}`,
    () => choose(name),
    el("span.top", el("b", name), alarms > 0 && el("span.badge", counted(alarms, "alarm")), el("span.muted", stateCounts(machine))),
    muted.map((text) => el("span.message.muted", text)),
  );
}

/** Signals that fail for one reason, as when a device is off, share a line. */
function machineHeading(machine, signals) {
  const { name, advice, problems } = machine;
  const unhealthy = signals.filter(({ state }) => UNHEALTHY.includes(state));
  const groups = Map.groupBy(unhealthy, ({ state, reason }) => (reason ? `${state}, ${reason}` : state));
  const lines = [...groups].slice(0, 5).map(([why, group]) => {
    const more = group.length > 4 ? ` and ${group.length - 4} more` : "";
    return `${group.slice(0, 4).map((signal) => signal.name).join(", ")}${more}: ${why}`;
  });
  return [
    el("div.top", el("h3", name), el("span.muted", stateCounts(machine))),
    mutings(machine).map((text) => el("p.muted", text)),
    advice && el("p", advice),
    [...problems, ...lines].map((text) => el("p", attention(text))),
  ];
}

function signalHealth(signal) {
  if (!signal) return null;
  const { state, reason, value, units, time, words } = signal;
  const reading = UNHEALTHY.includes(state)
    ? time && `last ${words ?? valueText(value, units)} at ${stampText(time)}`
    : el("b", words ?? valueText(value, units, 7));
  return joined([reading, UNHEALTHY.includes(state) ? attention(state) : (reason ?? state)]);
}

function journalRow(entry, choose) {
  const { time, machine, what, severity, alarm, text, by } = entry;
  const content = [
    el("span.top", el("b", machine), what, el("span.muted", stampText(time))),
    el("span.message", text),
    by && el("span.message.muted", signed(entry)),
  ];
  return alarm ? button(`.entry.${what === "raised" ? severity : ""}`, () => choose(entry), content) : el("div.entry", content);
}
