// The parts of the live page that show the gateway, its machines and its journal.

const STATES = ["bad", "stale", "learning", "stopped", "watching"];
const UNHEALTHY = ["bad", "stale"];

const stampText = (rfc3339) => timeText(Date.parse(rfc3339));
const stateText = (state, text) => (UNHEALTHY.includes(state) ? attention(text) : text);

function gatewayHeading({ gateway, health, version, config_hash, now }) {
  const facts = [`As of ${timeText(now)}`, version && `offnorm ${version}`, config_hash && `config ${config_hash}`];
  return [el("h1", `${gateway}: `, health === "ok" ? health : attention(health)), el("p.muted", joined([...facts, "read-only"]))];
}

function gatewayTiles({ down, alarms, machines, uplink, queued_events }) {
  if (down) return el("div.tiles");
  const count = (states) => sum(machines.flatMap(({ counts }) => states.map((state) => counts[state] ?? 0)));
  const unhealthy = count(UNHEALTHY);
  const shelved = machines.filter(({ shelf }) => shelf).length;
  const link = !uplink ? "none" : !uplink.connected ? "down" : uplink.problems.length ? "unwell" : "connected";
  return el(
    "div.tiles",
    tile(countText(alarms.length), `active ${plural(alarms.length, "alarm")}`, worst(alarms.filter((a) => !a.shelved))),
    tile(`${countText(count(["watching"]))} of ${countText(count(STATES))}`, "signals watched"),
    tile(countText(unhealthy), `${plural(unhealthy, "signal")} stale or bad`, unhealthy ? "warning" : ""),
    tile(countText(shelved), `${plural(shelved, "machine")} shelved`),
    tile(link, uplink ? `uplink, ${counted(queued_events, "event")} queued` : "uplink", ["down", "unwell"].includes(link) ? "warning" : ""),
  );
}

function activeAlarmRow(alarm, choose) {
  const acknowledged = alarm.acknowledged ? `acknowledged by ${alarm.acknowledged_by}` : "not acknowledged";
  const row = alarmRow(alarm, () => choose(alarm), alarm.machine, "");
  row.classList.toggle("past", alarm.shelved);
  if (alarm.action) row.append(el("span.message", el("b", "Action: "), alarm.action));
  row.append(el("span.muted", joined([stampText(alarm.raised), acknowledged, alarm.shelved && "shelved"])), el("span.message.muted", alarm.alarm));
  return row;
}

const idFact = ({ alarm }) => fact("Id, for offnorm ack", el("code", alarm));

function shelfText({ until, limits, by, reason }) {
  return `Shelved${limits ? ", limits too," : ""} until ${stampText(until)} by ${by}${reason ? `: ${reason}` : ""}`;
}

function stateCounts(counts) {
  const present = STATES.filter((state) => counts[state]);
  return present.length ? joined(present.map((state) => stateText(state, `${counts[state]} ${state}`))) : "unknown";
}

/** Worst first. */
function ratedMachines({ machines, alarms }) {
  const rated = machines.map(({ name, counts, shelf, problems }) => {
    const own = alarms.filter((alarm) => alarm.machine === name && !alarm.shelved);
    const troubled = problems.length > 0 || UNHEALTHY.some((state) => counts[state]);
    return { name, counts, shelf, alarms: own.length, severity: worst(own) ?? (troubled ? "warning" : "") };
  });
  return rated.sort((a, b) => rank(b) - rank(a));
}

function machineRow({ name, counts, shelf, alarms, severity }, choose) {
  return button(
    `.machine-row.${severity}`,
    () => choose(name),
    el("span.top", el("b", name), alarms > 0 && el("span.badge", counted(alarms, "alarm")), el("span.muted", stateCounts(counts))),
    shelf && el("span.message.muted", shelfText(shelf)),
  );
}

/** Signals that fail for one reason, as when a device is off, share a line. */
function machineHeading({ name, counts, shelf, advice, problems }, signals) {
  const unhealthy = signals.filter(({ state }) => UNHEALTHY.includes(state));
  const groups = Map.groupBy(unhealthy, ({ state, reason }) => (reason ? `${state}, ${reason}` : state));
  const lines = [...groups].slice(0, 5).map(([why, group]) => {
    const more = group.length > 4 ? ` and ${group.length - 4} more` : "";
    return `${group.slice(0, 4).map((signal) => signal.name).join(", ")}${more}: ${why}`;
  });
  return [
    el("div.top", el("h3", name), el("span.muted", stateCounts(counts))),
    shelf && el("p.muted", shelfText(shelf)),
    advice && el("p", advice),
    [...problems, ...lines].map((text) => el("p", attention(text))),
  ];
}

function signalHealth(signal) {
  if (!signal) return null;
  const { state, reason, value, units, time } = signal;
  const reading = UNHEALTHY.includes(state)
    ? time && `last ${valueText(value, units)} at ${stampText(time)}`
    : el("b", valueText(value, units, 7));
  return joined([reading, UNHEALTHY.includes(state) ? attention(state) : (reason ?? state)]);
}

function journalRow(entry, choose) {
  const { time, machine, what, severity, alarm, text, by, reason } = entry;
  const content = [
    el("span.top", el("b", machine), what, el("span.muted", stampText(time))),
    el("span.message", text),
    by && el("span.message.muted", reason ? `by ${by}: ${reason}` : `by ${by}`),
  ];
  return alarm ? button(`.entry.${what === "raised" ? severity : ""}`, () => choose(entry), content) : el("div.entry", content);
}
