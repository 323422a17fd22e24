// What the reader is looking at. It lives in the address alone, so reload, Back and links keep it.

const asText = { read: String, write: String };
const asCount = { read: (text) => (/^\d{1,14}$/.test(text) ? Number(text) : undefined), write: String };
const asTime = { read: (text) => Date.parse(text) || undefined, write: (ms) => new Date(ms).toISOString() };
const asSpan = {
  read(text) {
    const [since, until] = text.split("_").map(Date.parse);
    return since < until && until - since < 36500 * DAY ? [since, until] : undefined;
  },
  write: (span) => span.map(asTime.write).join("_"),
};

const VIEW_FIELDS = {
  machine: asText,
  alarm: asText,
  stage: asTime, // of the alarm's explanation; otherwise the one that it suggests
  span: asSpan, // otherwise that of the alarm or the day, or the page's usual one
  last: asCount, // the width of a span that ends now
  day: asSpan, // lists only the alarms raised then
  kind: asText,
  against: asText, // what the charts have across, if not time
  find: asText,
  page: asCount,
  journal: asTime, // its newest entry
  zone: asText,
};
const NO_ALARM = { alarm: null, stage: null };
const USUAL_SPAN = { span: null, last: null };

let view = {};
let render;

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const fields = Object.entries(VIEW_FIELDS).filter(([name]) => given.get(name));
  view = Object.fromEntries(fields.map(([name, { read }]) => [name, read(given.get(name))]));
  useZone(view.zone);
}

/** Changes some fields; null removes one. With `replace`, Back passes over the view before. */
function go(changes, { replace = false } = {}) {
  const next = { ...view, ...changes };
  const fields = Object.entries(VIEW_FIELDS).filter(([name]) => next[name]);
  const query = new URLSearchParams(fields.map(([name, { write }]) => [name, write(next[name])]));
  const hash = `#${String(query).replaceAll("%3A", ":")}`;
  if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](history.state, "", hash);
  readView();
  return render();
}

/** `draw` makes the page agree with `view`. */
async function followView(draw) {
  render = draw;
  const show = async () => {
    const scrolled = history.state?.scrolled;
    readView();
    await draw();
    if (scrolled != null) scrollTo(0, scrolled);
  };
  history.scrollRestoration = "manual"; // the browser would try before there is a page to scroll
  addEventListener("popstate", show);
  await show();
  addEventListener("scrollend", () => history.replaceState({ scrolled: scrollY }, ""));
}

// Paper has no folds to open.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const open = (state) => closed.forEach((node) => (node.open = state));
  open(true);
  addEventListener("afterprint", () => open(false), { once: true });
});

const zoneChoice = choice(
  "Time zone",
  [...new Set([OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])].map((name) => [name, name]),
  (name) => go({ zone: name }),
);

function showZone() {
  // Another browser may have another name for the same zone.
  if (![...zoneChoice.options].some(({ value }) => value === zone.name)) zoneChoice.append(el("option", zone.name));
  zoneChoice.value = zone.name;
}
