// One signal's buckets, put together from the pieces that buckets.py makes.

const COLUMNS = ["first", "last", "min", "max", "bad", "low", "high", "candidates"];
const PERIODS_IN_A_GAP = 5;

function rowsOf(piece) {
  return piece.first.map((_, i) => Object.fromEntries(COLUMNS.map((key) => [key, piece[key][i]])));
}

/** A bucket that lies partly outside the piece stays, since it may hold a spike. */
function withPiece(rows, piece) {
  const { since, until } = piece;
  const before = rows.filter((row) => row.first < since);
  const after = rows.filter((row) => row.last >= until);
  if (before.at(-1)?.last >= since) before.push({ ...before.pop(), last: since - 1 });
  if (after[0]?.first < until) after[0] = { ...after[0], first: until };
  return [...before, ...rowsOf(piece), ...after];
}

const middle = (row) => (row.first + row.last) / 2;

/** From the last reading of one bucket to the first of the next is one period. */
function usualPeriod(rows) {
  const pauses = rows.slice(1).map((row, i) => row.first - rows[i].last);
  return pauses.sort((a, b) => a - b)[pauses.length >> 1] ?? MINUTE;
}

/** The spans between `since` and `until` in which good readings are missing. */
function gapsIn(rows, since, until, { stale_after, period }) {
  const good = rows.filter((row) => row.min != null);
  if (!good.length && until - since > (period ?? 0)) return [[since, until]];
  const longest = stale_after ?? PERIODS_IN_A_GAP * Math.max(usualPeriod(rows), period ?? 0);
  const starts = [since, ...good.map((row) => row.last)];
  const ends = [...good.map((row) => row.first), until];
  return starts.map((start, i) => [start, ends[i]]).filter(([from, to]) => to - from > longest);
}

/** The rows with a blank in each gap, so that no line is drawn across it. */
function withBlanks(rows, gaps) {
  const blanks = gaps.map(([first, last]) => ({ first, last, blank: true }));
  return [...rows, ...blanks].sort((a, b) => middle(a) - middle(b));
}

function merged(a, b) {
  const extreme = (pick, key) => (a[key] == null || b[key] == null ? (a[key] ?? b[key]) : pick(a[key], b[key]));
  const [min, low] = [extreme(Math.min, "min"), extreme(Math.min, "low")];
  const [max, high] = [extreme(Math.max, "max"), extreme(Math.max, "high")];
  const [bad, candidates] = [a.bad + b.bad, a.candidates + b.candidates];
  return { first: a.first, last: b.last, min, max, low, high, bad, candidates };
}

/** The rows in view and one beyond each end, merged where there are more than can be told apart. */
function inView(rows, [since, until], pixels) {
  const start = Math.max(rows.findLastIndex((row) => row.last < since), 0);
  const end = rows.findIndex((row) => row.first > until);
  const shown = rows.slice(start, end < 0 ? undefined : end + 1);
  if (shown.length <= 2 * pixels) return shown;
  const slot = (row) => Math.floor(row.first / ((until - since) / (pixels / 2)));
  const thinned = [];
  for (const row of shown) {
    const before = thinned.at(-1);
    const together = before && !before.blank && !row.blank && slot(before) === slot(row);
    thinned.push(together ? merged(thinned.pop(), row) : row);
  }
  return thinned;
}
