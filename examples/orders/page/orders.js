// Makes up orders, and sends them as a careful client does.

/**
 * @typedef {{sku: string, quantity: number, unit_cents: number}} Item
 * @typedef {{id: string, customer: string, lines: Item[]}} Order
 * @typedef {{key: string, order: Order}} Submission
 * @typedef {{status: number, replayed: boolean, detail: string}} Answer The status is 0 if there was none.
 */

/** @type {Map<string, number>} The price of each item, in cents. */
export const catalogue = new Map([["Teapot", 2450], ["Mug", 900], ["Lantern", 3175], ["Notebook", 425], ["Umbrella", 1899], ["Doormat", 1260]]);
const regulars = Array.from({ length: 16 }, (_, i) => `customer-${i + 1}`);

const answerTimeout = 15_000;
const firstPause = 100;
const attempts = 7;

/** @type {(bytes: number) => string} randomUUID would be missing beyond loopback. */
const random = (bytes) => [...crypto.getRandomValues(new Uint8Array(bytes))].map((b) => b.toString(16).padStart(2, "0")).join("");

/** @type {(names: string[]) => string} */
const pick = (names) => names[Math.floor(Math.random() * names.length)];

/** @type {(milliseconds: number) => Promise<void>} */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @type {(order: Order) => Submission} */
export const withNewKey = (order) => ({ key: random(16), order });

/** @type {(customer: string, sku: string, quantity: number) => Submission} */
export const newOrder = (customer, sku, quantity) =>
  withNewKey({ id: random(6), customer, lines: [{ sku, quantity, unit_cents: Number(catalogue.get(sku)) }] });

/** @type {() => Submission} */
export const anyOrder = () => newOrder(pick(regulars), pick([...catalogue.keys()]), 1 + Math.floor(Math.random() * 4));

/**
 * @param {string} path
 * @param {RequestInit} request
 * @returns {Promise<Answer>}
 */
export async function post(path, request = {}) {
  try {
    const response = await fetch(path, { ...request, method: "POST", signal: AbortSignal.timeout(answerTimeout) });
    const text = await response.text();
    return { status: response.status, replayed: response.headers.has("Idempotent-Replayed"), detail: response.ok ? "" : JSON.parse(text).detail };
  } catch {
    return { status: 0, replayed: false, detail: "the shop did not answer" };
  }
}

/**
 * Sends an order, and again under the same key while the answer leaves open what became of it.
 * @param {Submission} submission
 * @param {(answer: Answer) => void} hear is told of each answer
 */
export async function submit({ key, order }, hear) {
  for (let attempt = 0; attempt < attempts; attempt++) {
    const answer = await post("orders", { headers: { "Content-Type": "application/json", "Idempotency-Key": `"${key}"` }, body: JSON.stringify(order) });
    hear(answer);
    if (![0, 409, 503].includes(answer.status)) return;
    await sleep(firstPause * 2 ** attempt);
  }
}
