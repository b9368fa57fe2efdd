// What the buttons do, and the list of the shop's answers to them.
import { element, show } from "../console/dom.js";
import { input, pill } from "../console/parts.js";
import { anyOrder, catalogue, newOrder, post, sleep, submit, withNewKey } from "./orders.js";
import { money } from "./view.js";

/** @typedef {import("./orders.js").Submission} Submission */

const shownAnswers = 4;
const streamPause = 100;
const form = /** @type {HTMLFormElement} */ (document.getElementById("order"));

/** @type {Submission | undefined} The visitor's last order, with the key that it was first sent under. */
let last;
/** @type {{tone: string, status: number, text: string}[]} */
let answers = [];
/** @type {symbol | undefined} Names the loop of the stream, while that is on. */
let stream;

/** @type {(tone: string, status: number, text: string) => void} */
function tell(tone, status, text) {
  answers = [{ tone, status, text }, ...answers].slice(0, shownAnswers);
  show("answers", ...answers.map((a) => element("p.answer", {}, pill(a.tone, String(a.status || "none")), element("span", {}, a.text))));
}

/** @type {(answer: import("./orders.js").Answer) => void} */
const tellRefusal = ({ status, detail }) => tell(status === 409 ? "warn" : "bad", status, detail[0].toUpperCase() + detail.slice(1));

/** @type {(submission: Submission, outcome?: string) => Promise<void>} */
const send = (submission, outcome = "accepted") => submit(submission, (answer) => {
  if (answer.status !== 201) tellRefusal(answer);
  else if (answer.replayed) tell("good", 201, `Order ${submission.order.id}: the first answer, replayed. Nothing was written.`);
  else tell("", 201, `Order ${submission.order.id} ${outcome}.`);
});

/** @type {(copies: number) => Promise<void>} Sends the form's order that many times at once. */
async function place(copies) {
  if (!form.reportValidity()) return;
  const submission = last = newOrder(input("customer").value, input("item").value, input("quantity").valueAsNumber);
  await Promise.all(Array.from({ length: copies }, () => send(submission)));
}

/** @type {(act: (earlier: Submission) => Promise<void>) => () => Promise<void>} */
const afterAnOrder = (act) => async () => {
  if (!last) await place(1);
  if (last) await act(last);
};

/** @param {boolean} on */
export async function setStream(on) {
  const loop = stream = on ? Symbol() : undefined;
  input("stream").ariaChecked = String(on);
  while (on && stream === loop) {
    await Promise.all([sleep(streamPause), submit(anyOrder(), (answer) => answer.status === 201 || tellRefusal(answer))]);
  }
}

/** @param {HTMLElement} button whose id names the fault */
async function cause(button) {
  if (button.ariaDisabled === "true") return;
  const answer = await post(`faults/${button.id}`);
  if (answer.status !== 202) tellRefusal(answer);
  else if (!stream) await place(1); // for the fault to strike
}

/** @type {Record<string, (event: MouseEvent) => Promise<void>>} */
const clicks = {
  // Both clicks of a double-click mean one order, so they share its key.
  place: (event) => (event.detail > 1 && last ? send(last) : place(1)),
  "double-click": () => place(2),
  "reuse-key": afterAnOrder(({ key }) => send({ ...anyOrder(), key })),
  resend: afterAnOrder(({ order }) => send(withNewKey(order), "taken again, as its key is new")),
  stream: () => setStream(!stream),
};

export function connectControls() {
  show("item", ...[...catalogue].map(([sku, cents]) => element("option", { value: sku }, `${sku}, ${money(BigInt(cents))}`)));
  show("answers", element("p.quiet", {}, "Nothing was sent from this page yet."));
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const button of document.querySelectorAll("button")) {
    button.addEventListener("click", clicks[button.id] ?? (() => cause(button)));
  }
}
