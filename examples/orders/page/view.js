// Draws the layers, the books and the latest orders.
import { element, show } from "../console/dom.js";
import { count, figure, input, pill } from "../console/parts.js";

/**
 * These mirror the types in serve_state.go.
 * @typedef {"kills" | "dropped" | "crashes" | "mailerCrashes" | "atAPI" | "atBroker" | "atDatabase" | "atMailer"} Counted
 * @typedef {{orders: string, cents: string, units: string, confirmations: string}} Totals
 * @typedef {{id: string, customer: string, total_cents: number, state: string, sku: string, quantity: number, lines: number}} ShownOrder
 * @typedef {{accepted: Totals, due: Totals, found: Totals, lost: number, doubled: number,
 *   differences: string[] | null, latest: ShownOrder[] | null, failure: string}} Books
 * @typedef {{embedded: boolean, database: string, mailer: string, closing: boolean, warning: string,
 *   buttons: Record<string, {off: string, busy: string}>, tally: Record<Counted, number>, books: Books | null}} State
 */

/** @type {(n: bigint) => string} */
const whole = (n) => n.toLocaleString("en");

/** @type {(cents: bigint) => string} */
export const money = (cents) => (cents < 0n ? `-${money(-cents)}` : `$${whole(cents / 100n)}.${String(cents % 100n).padStart(2, "0")}`);

/** @type {[id: string, counted: Counted, meaning: string][]} */
const faults = [
  ["drop-ack", "dropped", "Stored, but the reply is lost."],
  ["kill-leader", "kills", "Another node takes over."],
  ["crash-consumer", "crashes", "Dies just after charging."],
  ["crash-mailer", "mailerCrashes", "Dies just after sending."],
];

/** @type {(state: State, before: State | undefined) => void} */
export function drawLayers({ tally, buttons, embedded }, before) {
  for (const layer of /** @type {Counted[]} */ (["atAPI", "atBroker", "atDatabase", "atMailer"])) {
    const n = tally[layer], unseen = layer === "atBroker" && !embedded;
    show(layer, element(n ? "strong.good" : "strong", {}, unseen ? "?" : figure(n)), unseen ? "your brokers do not tell" : `duplicate${n === 1 ? "" : "s"} stopped`);
    if (before && n > before.tally[layer]) {
      input(layer).parentElement?.animate({ boxShadow: ["0 0 0 3px var(--good)", "0 0 0 3px transparent"] }, 1200);
    }
  }
  for (const [id, counted, meaning] of faults) {
    const { off, busy } = buttons[id];
    input(id).ariaDisabled = String(Boolean(off || busy));
    show(`${id}-note`, element(busy ? "p.warn" : "p", {}, off || busy || meaning + (tally[counted] ? ` ${figure(tally[counted])} so far.` : "")));
  }
}

/** @type {(head: string[], numbers: number[], rows: Element[][]) => Element} `numbers` are the columns set to the right. */
const table = (head, numbers, rows) => element("table", {},
  element("thead", {}, element("tr", {}, ...head.map((name, i) => element(numbers.includes(i) ? "th.number" : "th", {}, name)))),
  element("tbody", {}, ...rows.map((cells) => element("tr", {}, ...cells))));

/** @type {[label: string, column: keyof Totals, write: (n: bigint) => string][]} */
const lines = [["Orders", "orders", whole], ["Charged", "cents", money], ["Units sold", "units", whole], ["Confirmations", "confirmations", whole]];

/** @param {Books} books */
function verdict({ accepted, found, lost, doubled, differences, failure }) {
  /** @type {(label: string, n: number) => Element} */
  const score = (label, n) => element(`div.${label}`, {}, element("strong", {}, failure ? "?" : figure(n)), label);
  const [tone, words] = failure ? ["warn", "The books cannot be read."]
    : differences?.length ? ["bad", "The books are wrong."]
    : found.orders === "0" ? ["", accepted.orders === "0" ? "No orders yet." : "No order has arrived yet."]
    : ["good", `${count(Number(found.orders), "order")} in the books, ${found.orders === "1" ? "" : "each "}once.`];
  return element(`div.banner.${tone}`, {}, element("div.scores", {}, score("lost", lost), score("doubled", doubled)), element("p", {}, words));
}

/** @param {ShownOrder} order */
function orderCells({ id, customer, sku, quantity, lines, total_cents, state }) {
  /** @type {(selector: string, text: string) => Element} */
  const cell = (selector, text) => element(selector, { title: text }, text);
  return [
    cell("td.id.quiet", id), cell("td.customer", customer), cell("td.item", `${quantity} × ${sku}${lines > 1 ? ` and ${figure(lines - 1)} more` : ""}`),
    cell("td.number", money(BigInt(total_cents))), element("td", {}, pill(state, state)),
  ];
}

/** @param {Books} books */
export function drawBooks(books) {
  show("verdict", verdict(books));
  show("books", table(["", "Accepted", "On the way", "In the tables"], [1, 2, 3], lines.map(([label, column, write]) => {
    const [accepted, due, found] = [books.accepted, books.due, books.found].map((totals) => BigInt(totals[column]));
    return [
      element("td", {}, label), element("td.number", {}, write(accepted)),
      element(`td.number.${accepted === due ? "quiet" : "warn"}`, {}, write(accepted - due)),
      element(`td.number.${column}.${found === due ? "good" : "bad"}`, {}, write(found)),
    ];
  })));
  show("orders", books.latest?.length ? table(["Order", "Customer", "Item", "Total", "State"], [3], books.latest.map(orderCells))
    : element("p.quiet", {}, "Place one above, and watch it go from accepted to applied to confirmed."));
}
