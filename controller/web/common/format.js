// Numbers, times and durations in words. Times are milliseconds since 1970, and are shown in UTC.

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

/** @param {number} time */
export const clock = (time) => new Date(time).toISOString().slice(11, 23);

/** @param {number | string} time */
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 60_000) return `${+(Math.max(milliseconds, 0) / 1000).toFixed(milliseconds < 1000 ? 3 : 1)}s`;
  const seconds = Math.floor(milliseconds / 1000);
  const [count, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.floor(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}${count % 60 ? String(count % 60).padStart(2, "0") + small : ""}`;
}

/** @param {unknown[]} facts Those that are not text are left out. */
export const dotted = (...facts) => facts.filter((fact) => fact && typeof fact === "string").join(" · ");

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** @param {number[]} values Too many, it may be, to spread as arguments. */
export const greatest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
