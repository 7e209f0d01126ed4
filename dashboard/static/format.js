// Numbers, times and colours. Times are shown in the pool's zone, whatever the viewer's.

const HUES = 8;
const LAST_SECOND = 1e11;
const STYLES = {
  minute: { timeStyle: "short" },
  second: { timeStyle: "medium" },
  day: { weekday: "short", day: "numeric" },
  date: { day: "numeric", month: "short" },
  weekday: { weekday: "short", hour: "2-digit", minute: "2-digit" },
  full: {
    weekday: "short",
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
  },
};

const numbers = new Intl.NumberFormat("en");
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const formats = new Map();
const hues = new Map();
let clock = { now: 0, zone: "", utc_offset_s: 0 };

export function useClock(reading) {
  if (reading.zone !== clock.zone) formats.clear();
  clock = reading;
}

export function time(seconds, style = "full") {
  if (!(seconds > 0 && seconds < LAST_SECOND)) return "";
  if (!formats.has(style)) {
    formats.set(style, new Intl.DateTimeFormat("en-GB", { ...STYLES[style], timeZone: clock.zone || "UTC" }));
  }
  return formats.get(style).format(1000 * (seconds + (clock.zone ? 0 : clock.utc_offset_s)));
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const first = units.findIndex(([size]) => whole >= size || size === 1);
  const [[size, unit], [nextSize, nextUnit] = []] = units.slice(first);
  const rest = Math.floor((whole % size) / nextSize);
  return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${nextUnit}` : ""}`;
}

export function since(seconds) {
  return duration(clock.now - seconds);
}

/** How long a job has had its state. Of one that has ended, a bare span would read as its running time. */
export function ageOfState({ state, since: entered }) {
  return ["done", "failed", "removed"].includes(state) ? `${since(entered)} ago` : `for ${since(entered)}`;
}

export function number(value) {
  return numbers.format(value ?? 0);
}

/** Three significant digits, or a whole number if it has more. */
export function rounded(value) {
  return value >= 100 ? number(Math.round(value)) : threeDigits.format(value);
}

export function counted(count, noun, plural = `${noun}s`) {
  return `${number(count)} ${count === 1 ? noun : plural}`;
}

export function memory(mib) {
  if (mib > 0 && mib < 1024) return `${Math.ceil(mib)} MiB`;
  const [amount, unit] = mib < 1024 ** 2 ? [mib / 1024, "GiB"] : [mib / 1024 ** 2, "TiB"];
  return `${number(amount < 100 ? Math.round(amount * 10) / 10 : Math.round(amount))} ${unit}`;
}

export function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

export function natural(one, other) {
  return one.localeCompare(other, "en", { numeric: true });
}

/** Give each new batch the colour that is least in use. A batch keeps its colour while it is listed. */
export function useBatches(batches) {
  const listed = new Set(batches.map((batch) => batch.id));
  for (const id of hues.keys()) if (!listed.has(id)) hues.delete(id);
  const uses = Array(HUES).fill(0);
  for (const isNew of [false, true]) {
    for (const batch of batches.filter(({ id }) => hues.has(id) !== isNew)) {
      if (isNew) hues.set(batch.id, uses.indexOf(Math.min(...uses)));
      uses[hues.get(batch.id)] += batch.is_over ? 1 : batches.length;
    }
  }
}

export function hue(batch) {
  return `hue-${hues.get(batch) ?? (batch ? batch % HUES : "other")}`;
}
