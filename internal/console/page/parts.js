// What the sections share: figures, labels, paging, and what the viewer has opened.
import { element } from "./dom.js";

const grouped = new Intl.NumberFormat("en");

/** @type {(n: number) => string} A negative figure is one that could not be read. */
export const figure = (n) => (n < 0 ? "unknown" : grouped.format(n));

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(numbers: number[]) => number} */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @type {(milliseconds: number) => string} */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString([], { hourCycle: "h23" });

/** @type {(tone: string, text: string) => Element} */
export const pill = (tone, text) => element(`span.pill.${tone}`, {}, text);

/** @type {(text: string) => Element} */
export const notice = (text) => element("p.card.quiet", {}, text);

/** @type {(id: string) => HTMLInputElement} */
export const input = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {(name: string, filterID: string) => boolean} */
export const matches = (name, filterID) => name.toLowerCase().includes(input(filterID).value.trim().toLowerCase());

/** @type {Map<string, number>} The page of each list, and 1 for each open group. A click on an element with data-key sets one. */
export const choices = new Map();

/** @type {(key: string, value: number) => import("./dom.js").Attributes} */
export const chooses = (key, value) => ({ "data-key": key, "data-value": value });

/**
 * @template T
 * @param {string} key
 * @param {T[]} all
 * @param {number} size
 * @returns {{items: T[], page: number, pager: Element | false}} the chosen page, and its buttons if there are others
 */
export function paged(key, all, size) {
  const last = Math.max(Math.ceil(all.length / size) - 1, 0);
  const page = Math.min(choices.get(key) ?? 0, last);
  const items = all.slice(page * size, (page + 1) * size);
  const pager = last > 0 && element("div.pager.quiet", {},
    `${figure(page * size + 1)}–${figure(page * size + items.length)} of ${figure(all.length)}`,
    element("button.previous", { ...chooses(key, page - 1), disabled: page === 0 }, "Previous"),
    element("button.next", { ...chooses(key, page + 1), disabled: page === last }, "Next"));
  return { items, page, pager };
}
