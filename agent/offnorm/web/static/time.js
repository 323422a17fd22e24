// Times as text, and days, in the zone that the reader has chosen.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

let zone = {};

/** One that this browser does not know leaves its own in use. */
function useZone(name = OWN_ZONE) {
  if (name === zone.name) return;
  try {
    zone = { name, offsets: new Map(), format: new Intl.DateTimeFormat("en", { timeZone: name, timeZoneName: "longOffset" }) };
  } catch {
    useZone();
  }
}

function offsetText(ms) {
  const quarter = Math.floor(ms / (15 * MINUTE)) * 15 * MINUTE;
  if (!zone.offsets.has(quarter)) zone.offsets.set(quarter, /[+-]\d\d:\d\d/.exec(zone.format.format(quarter))?.[0] ?? "+00:00");
  return zone.offsets.get(quarter);
}

function offsetAt(ms) {
  const text = offsetText(ms);
  return (text[0] === "-" ? -1 : 1) * (text.slice(1, 3) * HOUR + text.slice(4) * MINUTE);
}

const wallClock = (ms) => new Date(ms + offsetAt(ms));

function startOfDay(ms) {
  const midnight = Math.floor(wallClock(ms) / DAY) * DAY;
  const starts = [ms - DAY, ms].map((near) => midnight - offsetAt(near));
  return Math.min(...starts.filter((start) => wallClock(start) >= midnight), ms);
}

// Half a day over, because days at a change of the clocks are not 24 hours long.
const daysLater = (start, days) => startOfDay(start + (days + 0.5) * DAY);

const dateText = (ms) => `${wallClock(ms).getUTCDate()} ${MONTHS[wallClock(ms).getUTCMonth()]}`;
const dayText = (ms) => `${dateText(ms)} ${wallClock(ms).getUTCFullYear()}`;
const clockDigits = (ms, from, to) => wallClock(ms).toISOString().slice(11 + from, 11 + to);
const nearClockChange = (ms) => offsetAt(ms - DAY) !== offsetAt(ms + DAY);

function clockText(ms, withOffset = nearClockChange(ms)) {
  return clockDigits(ms, 0, 8) + (withOffset ? ` ${offsetText(ms)}` : "");
}

const timeText = (ms, withOffset) => `${dayText(ms)} ${clockText(ms, withOffset)}`;

function spanText(since, until) {
  const withOffset = offsetAt(since) !== offsetAt(until) || undefined;
  const end = dayText(since) === dayText(until) ? clockText : timeText;
  return `${timeText(since, withOffset)} to ${end(until, withOffset)}`;
}

function durationText(ms) {
  const units = [[DAY, "days"], [HOUR, "h"], [MINUTE, "min"]];
  const [size, unit] = units.find(([size]) => ms >= 2 * size) ?? [SECOND, "s"];
  return `${Math.round(ms / size)} ${unit}`;
}

const TICK_STEPS = [[1, 100, 200, 500], [SECOND, 1, 2, 5, 10, 15, 30], [MINUTE, 1, 2, 5, 10, 15, 30], [HOUR, 1, 2, 3, 6, 12]].flatMap(
  ([unit, ...counts]) => counts.map((count) => count * unit),
);

/** Round times of the zone's clock, at least `least` apart, each with its label. */
function timeTicks(since, until, least) {
  const step = TICK_STEPS.find((step) => step >= least);
  const ticks = [];
  if (step) {
    const grain = Math.min(step, 15 * MINUTE);
    for (let time = Math.ceil(since / grain) * grain; time <= until; time += grain) {
      if (wallClock(time) % step === 0) ticks.push(time);
    }
    const [from, to] = step < SECOND ? [3, 10] : [0, step < MINUTE ? 8 : 5];
    return new Map(ticks.map((time) => [time, time === startOfDay(time) ? dateText(time) : clockDigits(time, from, to)]));
  }
  const days = Math.ceil(least / DAY);
  for (let day = daysLater(startOfDay(since - 1), 1); day <= until; day = daysLater(day, days)) ticks.push(day);
  return new Map(ticks.map((time) => [time, (until - since > 300 * DAY ? dayText : dateText)(time)]));
}
