// Fetches the shop's state, and keeps the page up to date.
import { element, show } from "../console/dom.js";
import { pill } from "../console/parts.js";
import { connectControls, setStream } from "./controls.js";
import { drawBooks, drawLayers } from "./view.js";

/** @typedef {import("./view.js").State} State */

const refreshPause = 200;
const fetchTimeout = 10_000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const frame = /** @type {HTMLIFrameElement} */ (document.querySelector("iframe"));

/** @type {State | undefined} */
let drawn;

/**
 * @param {State | undefined} state which is missing if the shop did not answer
 * @returns {{tone: string, status: string, title?: string, lines?: string[]}}
 */
function condition(state) {
  if (!state) return { tone: "bad", status: "Disconnected", title: "The shop does not answer.", lines: ["If you closed it, the last audit is in its terminal."] };
  const { books, warning, closing } = state;
  if (books?.failure) return { tone: "warn", status: "Waiting", title: "The books cannot be read, and are shown as they were.", lines: [books.failure] };
  if (books?.differences?.length) return { tone: "bad", status: "Wrong", title: "The tables differ from what was accepted.", lines: books.differences };
  if (warning) return { tone: "warn", status: "Waiting", title: "Accepted orders are standing still.", lines: [`Last warning: ${warning}`] };
  return closing ? { tone: "warn", status: "Closing" } : { tone: "good", status: "Open" };
}

/** @param {State | undefined} state */
function draw(state) {
  const { tone, status, title, lines = [] } = condition(state);
  show("status", pill(tone, status));
  show("problem", !!title && element(`div.banner.${tone}`, {}, element("strong", {}, title), ...lines.map((line) => element("p", {}, line))));
  main.classList.toggle("stale", !state);
  if (!state) return;
  if (state.closing) setStream(false);
  show("setup", `${state.embedded ? "three embedded brokers" : "your brokers"} · ${state.database} · confirmations in ${state.mailer}`);
  drawLayers(state, drawn);
  if (state.books) drawBooks(state.books);
  drawn = state;
}

async function refresh() {
  const state = await fetch("state.json", { signal: AbortSignal.timeout(fetchTimeout) })
    .then((response) => (response.ok ? response.json() : undefined)).catch(() => undefined);
  setTimeout(() => requestAnimationFrame(refresh), refreshPause);
  draw(state);
}

/** The console is as tall as its content, so that there is one scroll bar. */
function fitConsole() {
  const body = frame.contentDocument?.body;
  if (body) new ResizeObserver(() => requestAnimationFrame(() => { frame.style.height = `${body.offsetHeight}px`; })).observe(body);
}

frame.addEventListener("load", fitConsole);
fitConsole();
connectControls();
refresh();
