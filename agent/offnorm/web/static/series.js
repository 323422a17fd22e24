// One chart's buckets, as buckets.py makes them, and the points that are drawn for them.

const PERIODS_IN_A_GAP = 5;
const LONGEST_MEAN = 15 * SECOND; // of readings that are judged together against a load
const PAUSES_IN_A_RHYTHM = 5;

const chartKey = ({ name, rate, feature }) => `${feature || (rate ? "rate" : "value")} ${name}`;
const countIn = (row) => row.good + row.bad;

function rowsOf(piece) {
  const columns = Object.entries(piece).filter(([, column]) => column);
  return piece.first.map((_, i) => Object.fromEntries(columns.map(([key, column]) => [key, column[i]])));
}

/** A bucket that reaches into the piece goes whole, since its extremes may lie on either side. */
function withPiece(rows, piece, since, until) {
  return [...rows.filter((row) => row.last < since), ...rowsOf(piece), ...rows.filter((row) => row.first >= until)];
}

/** From the last reading of one bucket to the first of the next is one period. */
function usualPeriod(rows) {
  const pauses = rows.slice(1).map((row, i) => row.first - rows[i].last);
  return pauses.sort((a, b) => a - b)[pauses.length >> 1] ?? MINUTE;
}

/** The spans between `since` and `until` in which good readings are missing. Those among the `losses` are `lost`. */
function gapsIn(rows, since, until, { stale_after, period }, losses) {
  const good = rows.filter((row) => row.good && row.last >= since && row.first <= until);
  const longest = stale_after ?? PERIODS_IN_A_GAP * Math.max(usualPeriod(rows), period ?? 0);
  const starts = [since, ...good.map((row) => row.last)];
  const ends = [...good.map((row) => row.first), until];
  const pauses = starts.map((start, i) => ends[i] - start);
  const isSlower = (i) => !stale_after && [good[i - 1], good[i]].some((row) => row?.good === 1) && isRegular(pauses, i);
  const isGap = (i) => (good.length ? pauses[i] > longest && !isSlower(i) : pauses[i] > (period ?? 0));
  return starts.flatMap((start, i) => (isGap(i) ? partsOfGap([start, ends[i]], losses, longest) : []));
}

/** As one of a run of equal pauses is, from a time when the signal was read more slowly. A span's end cuts one short. */
function isRegular(pauses, at) {
  if (at === 0 || at === pauses.length - 1) {
    const inner = at ? at - 1 : 1;
    return pauses.length > 2 && pauses[at] < pauses[inner] && isRegular(pauses, inner);
  }
  const isLike = (i) => Math.abs(pauses[i] - pauses[at]) < pauses[at] / 20;
  const reach = (way) => Array.from({ length: PAUSES_IN_A_RHYTHM }).findIndex((_, n) => n === PAUSES_IN_A_RHYTHM - 1 || !isLike(at + way * (n + 1)));
  return reach(-1) + 1 + reach(1) >= PAUSES_IN_A_RHYTHM;
}

/** What is left beside a loss is a gap of its own only if it is `longest` and more. */
function partsOfGap([first, last], losses, longest) {
  const parts = [];
  const add = (end, lost) => {
    parts.push({ first, last: end, lost, blank: true });
    first = end;
  };
  for (const [from, to] of losses) {
    if (from >= last || to <= first || first === last) continue;
    if (from - first > longest) add(from, false);
    add(last - to > longest ? to : last, true);
  }
  if (first < last) add(last, false);
  return parts;
}

/** The rows with a blank in each gap, so that no line is drawn across it. */
function withBlanks(rows, blanks) {
  const parts = [];
  let at = 0;
  for (const row of rows) {
    while (at < blanks.length && blanks[at].last <= row.first) parts.push(blanks[at++]);
    if (row.good || !(blanks[at]?.first <= row.first)) parts.push(row);
  }
  return parts.concat(blanks.slice(at));
}

function merged(a, b) {
  const extreme = (pick, key) => (a[key] == null || b[key] == null ? (a[key] ?? b[key]) : pick(a[key], b[key]));
  const [min, low] = [extreme(Math.min, "min"), extreme(Math.min, "low")];
  const [max, high] = [extreme(Math.max, "max"), extreme(Math.max, "high")];
  const [good, bad, candidates] = ["good", "bad", "candidates"].map((key) => a[key] + b[key]);
  return { first: a.first, last: b.last, min, max, low, high, good, bad, candidates, words: a.words === b.words ? a.words : null };
}

/** The rows in view and one beyond each end, merged where there are more than can be told apart. */
function inView(rows, [since, until], pixels) {
  const start = Math.max(rows.findLastIndex((row) => row.last < since), 0);
  const end = rows.findIndex((row) => row.first > until);
  const shown = rows.slice(start, end < 0 ? undefined : end + 1);
  if (shown.length <= 2 * pixels) return shown;
  const slot = (time) => Math.floor(time / ((until - since) / (pixels / 2)));
  const thinned = [];
  for (const row of shown) {
    const before = thinned.at(-1);
    const together = before && !before.blank && !row.blank && slot(before.first) === slot(row.first);
    thinned.push(together ? merged(thinned.pop(), row) : row);
  }
  return thinned;
}

const rowAt = (rows, time) => rows[firstWhere(rows, (row) => row.first > time) - 1];
const judgedAt = ({ measure, raised }) => (measure ? Date.parse(measure.time) : raised);

/** Of the readings that were judged as one mean, the nearest to it: there the figures of that mean hold. */
function ringedAt(mark, rows) {
  const then = judgedAt(mark);
  if (mark.mean == null || mark.measure?.feature) return then;
  const singles = placesIn(rows, then - LONGEST_MEAN + 1, then).map((i) => rows[i]).filter((row) => row.good === 1 && !row.bad);
  const off = (row) => Math.abs(row.min - mark.mean);
  return singles.reverse().toSorted((a, b) => off(a) - off(b))[0]?.first ?? then;
}

/** The places of the rows between two times. */
function placesIn(rows, since, until) {
  const [start, end] = [firstWhere(rows, (row) => row.last >= since), firstWhere(rows, (row) => row.first > until)];
  return Array.from({ length: Math.max(end - start, 0) }, (_, i) => start + i);
}

/**
 * The band bounds the median of five readings, and most tests judge something else. Where the alarming reading lies
 * inside it, the band would say that all was well, so it is left out. Without that reading, those in view decide.
 * For the chosen alarm it is left out of the whole chart, where it would set the scale and contradict the bound.
 */
function withoutIdleBands(shown, rows, marks) {
  const banded = [...shown];
  for (const mark of marks) {
    const places = placesIn(shown, mark.since, mark.ended).filter((i) => shown[i].low != null);
    const alarming = [judgedAt(mark), mark.raised].map((time) => rowAt(rows, time)).filter(Boolean);
    const witnesses = alarming.length ? alarming : places.map((i) => shown[i]);
    const outside = witnesses.filter((row) => row.low != null && (row.max > row.high || row.min < row.low));
    if (2 * outside.length <= witnesses.length) {
      const everywhere = mark.chosen && places.length > 0;
      for (const i of everywhere ? shown.keys() : places) banded[i] = { ...shown[i], low: null, high: null, idle: true };
    }
  }
  return banded;
}

/** With the `levels` of its bound and its `figures`. A swing has two of each, about the readings of its time. */
function placed(mark, rows) {
  if (!mark.measure?.swing) return [{ ...mark, levels: [mark.bound], figures: [mark.value] }];
  const end = firstWhere(rows, (row) => row.first > judgedAt(mark));
  const [least, most] = extremes(rows.slice(Math.max(end - 5, 0), end).flatMap((row) => (row.good ? [row.min, row.max] : [])));
  const about = (size) => [(least + most + size) / 2, (least + most - size) / 2];
  return least > most ? [] : [{ ...mark, levels: about(mark.bound), figures: about(mark.value) }];
}

/** The latest means, each with the stretch that it rests on. Its length skips the gaps. */
function meansOf(mark, gaps) {
  const length = mark.measure?.mean_ms;
  if (!length || mark.at_load) return [];
  let until = judgedAt(mark);
  return mark.measure.values.toReversed().map((level) => {
    const mean = { level, until, since: until - length };
    for (const gap of gaps.toReversed()) if (gap.last <= until && gap.last > mean.since) mean.since -= gap.last - gap.first;
    until = mean.since;
    return mean;
  }).reverse();
}

/** A bound at a load keeps its place in the band, which is known for single readings. Gives its times and levels. */
function movedWithLoad(rows, mark, [since, until]) {
  const then = rowAt(rows, ringedAt(mark, rows));
  // A far wider band is that of a load which explains nothing.
  const isKnown = (row) => row && countIn(row) === 1 && row.high > row.low && row.high - row.low < 3 * (then.high - then.low);
  if (!mark.at_load || mark.measure?.feature || !isKnown(then)) return null;
  // The bound is that of the mean of several readings, and the band has moved with each of them.
  const share = (mark.bound + then.min - (mark.mean ?? then.min) - then.low) / (then.high - then.low);
  const level = (row) => (row === then ? mark.bound : isKnown(row) ? row.low + share * (row.high - row.low) : null);
  return placesIn(rows, since, until).map((i) => [rows[i].first, level(rows[i])]);
}

/** By bisection. The length, if there is none. */
function firstWhere(rows, test) {
  let [from, to] = [0, rows.length];
  while (from < to) {
    const middle = (from + to) >> 1;
    [from, to] = test(rows[middle]) ? [from, middle] : [middle + 1, to];
  }
  return from;
}

/** A bucket is drawn from its first reading to its last, as it is not known where its extremes lie. */
function pointsOf(rows) {
  return rows.flatMap((row) => [...new Set([row.first, row.last])].map((time) => ({ time, row })));
}
