// The parts of the live page that show the gateway, its machines and its journal.

const STATES = ["bad", "stale", "learning", "stopped", "watching"];
const UNHEALTHY = ["bad", "stale"];

const stampText = (rfc3339) => timeText(Date.parse(rfc3339));
const attention = (text) => el("span.attention.warning", text);
const stateText = (state, text) => (UNHEALTHY.includes(state) ? attention(text) : text);
const joined = (parts) => parts.filter(Boolean).flatMap((part, i) => (i ? [" · ", part] : [part]));

function gatewayHeading({ gateway, version, config_hash, now }) {
  const facts = [`As of ${timeText(now)} (${ZONE})`, version && `offnorm ${version}`, config_hash && `config ${config_hash}`];
  return [el("h1", gateway), el("p.muted", joined([...facts, "read-only"]))];
}

function gatewayTiles({ down, alarms, machines, uplink, queued_events }) {
  if (down) return el("div.tiles");
  const count = (states) => sum(machines.flatMap(({ counts }) => states.map((state) => counts[state] ?? 0)));
  const unhealthy = count(UNHEALTHY);
  const shelved = machines.filter(({ shelf }) => shelf).length;
  const link = !uplink ? "none" : uplink.connected ? "connected" : "down";
  return el(
    "div.tiles",
    tile(countText(alarms.length), `active ${plural(alarms.length, "alarm")}`, worst(alarms.filter((a) => !a.shelved))),
    tile(`${countText(count(["watching"]))} of ${countText(count(STATES))}`, "signals watched"),
    tile(countText(unhealthy), `${plural(unhealthy, "signal")} stale or bad`, unhealthy ? "warning" : ""),
    tile(countText(shelved), `${plural(shelved, "machine")} shelved`),
    tile(link, uplink ? `uplink, ${counted(queued_events, "event")} queued` : "uplink", link === "down" ? "warning" : ""),
  );
}

function activeAlarms(alarms, down, choose) {
  const rows = alarms.map((alarm) => {
    const acknowledged = alarm.acknowledged ? `acknowledged by ${alarm.acknowledged_by}` : "not acknowledged";
    const row = alarmRow(alarm, () => choose(alarm.alarm), alarm.machine, "");
    row.classList.toggle("past", alarm.shelved);
    row.append(el("span.muted", joined([stampText(alarm.raised), acknowledged, alarm.shelved && "shelved"])));
    return row;
  });
  const remark = down ? "Unknown. Any below were active when the daemon last ran." : !rows.length && "None.";
  return [remark && el("p.muted", remark), el("div.rows", rows)];
}

function shelfText({ until, limits, by, reason }) {
  return `Shelved${limits ? ", limits too," : ""} until ${stampText(until)} by ${by}${reason ? `: ${reason}` : ""}`;
}

function stateCounts(counts) {
  const present = STATES.filter((state) => counts[state]);
  return present.length ? joined(present.map((state) => stateText(state, `${counts[state]} ${state}`))) : "unknown";
}

function machineList(machines, alarms, chosen, choose) {
  const rated = machines.map((machine) => {
    const own = alarms.filter((alarm) => alarm.machine === machine.name && !alarm.shelved);
    const troubled = machine.problems.length > 0 || UNHEALTHY.some((state) => machine.counts[state]);
    return { ...machine, own, severity: worst(own) ?? (troubled ? "warning" : "") };
  });
  const rows = rated.sort((a, b) => rank(b) - rank(a)).map(({ name, counts, shelf, own, severity }) => {
    const row = button(
      `.machine-row.${severity}`,
      () => choose(name),
      el("span.top", el("b", name), own.length > 0 && el("span.badge", counted(own.length, "alarm")), el("span.muted", stateCounts(counts))),
      shelf && el("span.message.muted", shelfText(shelf)),
    );
    return Object.assign(row, { ariaCurrent: String(name === chosen) });
  });
  return rows.length ? el("div.rows", rows) : el("p.muted", "None.");
}

/** Signals that fail for one reason, as when a device is off, share a line. */
function machineHeading({ name, counts, shelf, problems }, signals) {
  const unhealthy = signals.filter(({ state }) => UNHEALTHY.includes(state));
  const groups = Map.groupBy(unhealthy, ({ state, reason }) => (reason ? `${state}, ${reason}` : state));
  const lines = [...groups].slice(0, 5).map(([why, group]) => {
    const more = group.length > 4 ? ` and ${group.length - 4} more` : "";
    return `${group.slice(0, 4).map((signal) => signal.name).join(", ")}${more}: ${why}`;
  });
  return [
    el("div.top", el("h3", name), el("span.muted", stateCounts(counts))),
    shelf && el("p.muted", shelfText(shelf)),
    [...problems, ...lines].map((text) => el("p", attention(text))),
  ];
}

function signalHealth(signal) {
  if (!signal) return null;
  const { state, reason, value, units, time } = signal;
  const reading = UNHEALTHY.includes(state)
    ? time && `last ${valueText(value, units)} at ${stampText(time)}`
    : el("b", valueText(value, units));
  return joined([reading, stateText(state, state), !UNHEALTHY.includes(state) && reason]);
}

function journalEntries(entries, choose) {
  const rows = entries.map(({ time, machine, what, severity, alarm, text, by, reason }) => {
    const content = [
      el("span.top", el("b", machine), what, el("span.muted", stampText(time))),
      el("span.message", text),
      by && el("span.message.muted", reason ? `by ${by}: ${reason}` : `by ${by}`),
    ];
    const tone = what === "raised" ? severity : "";
    return alarm ? button(`.entry.${tone}`, () => choose(alarm), content) : el("div.entry", content);
  });
  return rows.length ? el("div.rows", rows) : el("p.muted", "Nothing yet.");
}
