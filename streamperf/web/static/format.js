// Numbers, durations and times for people. Times are in the browser's zone.

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const pad = (number) => String(number).padStart(2, "0");

export const count = (number) => (number == null ? "–" : whole.format(number));
const [tenths, hundredths] = [1, 2].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));
/** With fractions where they matter. */
export const amount = (number) =>
  number == null || number >= 100 ? count(number) : (number >= 10 ? tenths : hundredths).format(number);
export const total = (numbers) => numbers.reduce((sum, number) => sum + (number ?? 0), 0);
export const compact = (number) => short.format(number);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);

const SPANS = [
  [86400, "d", 3600, "h"],
  [3600, "h", 60, "m"],
  [60, "m", 1, "s"],
];

export function duration(seconds) {
  if (seconds == null) return "–";
  const rounded = Math.round(seconds);
  for (const [length, unit, part, partUnit] of SPANS) {
    if (rounded < length) continue;
    const rest = Math.floor((rounded % length) / part);
    return `${count(Math.floor(rounded / length))}${unit}${rest ? ` ${rest}${partUnit}` : ""}`;
  }
  return `${seconds < 10 ? Math.max(0, +seconds.toFixed(1)) : rounded}s`;
}

export function size(bytes) {
  if (bytes == null) return "–";
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** As 2026-01-31 12:00:00. */
export function moment(seconds) {
  if (seconds == null) return "–";
  const date = new Date(seconds * 1000);
  const calendar = [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(pad).join("-");
  return `${calendar} ${[date.getHours(), date.getMinutes(), date.getSeconds()].map(pad).join(":")}`;
}

export const minute = (seconds) => (seconds == null ? "–" : moment(seconds).slice(0, -3));
export const day = (seconds) => moment(seconds).slice(0, -9);

/** When a day such as 2026-01-31 begins, or the one so many days later. */
export function startOfDay(text, later = 0) {
  const date = new Date(`${text}T00:00`);
  return Math.max(0, date.setDate(date.getDate() + later) / 1000);
}

/** How long a job or task waited, and how long it ran. */
export function waitAndRun({ queued, start, end }, now) {
  return [queued == null ? null : (start ?? end ?? now) - queued, start == null ? null : (end ?? now) - start];
}

const DAY = 86400;
const MONTH = 30.44 * DAY;
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((step) => [step, 60 * step]),
  ...[1, 2, 3, 6, 12].map((hours) => 3600 * hours),
  ...[1, 2, 7, 14].map((days) => DAY * days),
].sort((one, other) => one - other);
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 600, 6000];

/** A round number of minutes, in seconds, of which at most `most` fill `seconds`. */
export const roundWindow = (seconds, most) =>
  STEPS.find((step) => step >= 60 && step * most >= seconds) ?? DAY * Math.ceil(seconds / most / DAY);

/** At most about `most` round moments in a range, as [seconds, label]. */
export function timeTicks(from, to, most) {
  const least = (to - from) / Math.max(2, most);
  const step = STEPS.find((step) => step >= least);
  const first = new Date(from * 1000);
  const named = (date, parts) => date.toLocaleDateString("en", parts);
  const ticks = [];
  if (!step) {
    const months = MONTH_STEPS.find((months) => months * MONTH >= least) ?? MONTH_STEPS.at(-1);
    let month = Math.floor((first.getFullYear() * 12) / months) * months;
    for (let date; (date = new Date(Math.floor(month / 12), month % 12)) <= to * 1000; month += months) {
      ticks.push([date / 1000, named(date, month % 12 ? { month: "short" } : { year: "numeric" })]);
    }
  } else {
    const offset = (seconds) => new Date(seconds * 1000).getTimezoneOffset() * 60;
    for (let local = Math.floor((from - offset(from)) / step) * step; local + offset(to) <= to; local += step) {
      const time = local + offset(step >= DAY ? local + offset(local) : from);
      const clock = moment(time).slice(-8);
      const date = named(new Date(time * 1000), { month: "short", day: "numeric" });
      ticks.push([time, step >= DAY || clock === "00:00:00" ? date : clock.slice(0, step < 60 ? 8 : 5)]);
    }
  }
  return ticks.filter(([time]) => time >= from && time <= to);
}
