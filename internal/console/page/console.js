// Fetches the console's state, and draws the page from it and from what the viewer has chosen.
import { element, show } from "./dom.js";
import { groupList } from "./groups.js";
import { controllerNote, nodeCards, summary } from "./nodes.js";
import { choices, clock, pill } from "./parts.js";
import { topicList } from "./topics.js";

/**
 * These mirror the Go package's types.
 * @typedef {{id: number, addr: string, status: "up" | "no answer" | "down", leads: number, replicas: number}} BrokerNode
 * @typedef {{node: number, end: number, inSync: boolean}} Replica
 * @typedef {{id: number, leader: number, start: number, highWatermark: number, replicas: Replica[]}} Partition
 * @typedef {{name: string, internal: boolean, partitions: Partition[]}} Topic
 * @typedef {{client: string, host: string, partitions: number}} Member
 * @typedef {{topic: string, partition: number, committed: number, lag: number, member: number}} Offset
 * @typedef {{name: string, state: string, lag: number, members: Member[], offsets: Offset[], history: number[]}} Group
 * @typedef {{id: string, controller: number, nodes: BrokerNode[], topics: Topic[], groups: Group[], groupsMissed: boolean}} Cluster
 * @typedef {{interval: number, readAt: number, failure: string, problems: string[], times: number[], cluster: Cluster | null}} State
 */

const fetchTimeout = 10_000;
/** How long a reading may take before the page stops calling the last one live. */
const slowReading = 5000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {State} */
let state = { interval: 1000, readAt: 0, failure: "", problems: [], times: [], cluster: null };
/** Whether the console itself failed to answer. */
let lost = false;
/** The time of its last answer, by its own clock. */
let answeredAt = 0;

/** @returns {{tone: string, status: string, title?: string, lines?: string[]}} */
function condition() {
  const age = state.cluster ? [`What follows was read at ${clock(state.readAt)}, and may no longer be true.`] : [];
  if (lost) return { tone: "bad", status: "Disconnected", title: "The console does not answer.", lines: age };
  if (state.failure) return { tone: "bad", status: "Unreachable", title: "The cluster cannot be reached.", lines: [state.failure, ...age] };
  if (!state.cluster) return { tone: "", status: "Connecting", title: "Waiting for the cluster's first answer." };
  if (answeredAt > state.readAt + state.interval + slowReading) return { tone: "warn", status: "Waiting", title: "The cluster is slow to answer.", lines: age };
  if (state.problems.length) return { tone: "warn", status: `Partial · ${clock(state.readAt)}`, title: "Part of the cluster could not be read.", lines: state.problems };
  return { tone: "good", status: `Live · ${clock(state.readAt)}` };
}

function draw() {
  const { tone, status, title, lines = [] } = condition(), { cluster } = state;
  show("status", pill(tone, status));
  show("problem", !!title && element(`div.banner.${tone}`, {}, element("strong", {}, title), ...lines.map((line) => element("p", {}, line))));
  main.hidden = !cluster;
  main.classList.toggle("stale", tone === "bad");
  if (!cluster) return;
  show("cluster", cluster.id && `cluster ${cluster.id}`);
  show("summary", ...summary(cluster));
  show("nodes", ...nodeCards(cluster));
  show("controller", controllerNote(cluster));
  show("groups", ...groupList(cluster, state.times));
  show("topics", ...topicList(cluster));
}

async function refresh() {
  try {
    const response = await fetch("state.json", { signal: AbortSignal.timeout(fetchTimeout) });
    lost = !response.ok;
    answeredAt = Date.parse(response.headers.get("Date") ?? "");
    if (!lost) state = await response.json();
  } catch {
    lost = true;
  }
  // A hidden tab gets no frames, and so stops asking.
  setTimeout(() => requestAnimationFrame(refresh), Math.min(state.interval, state.cluster ? 2000 : 250));
  draw();
}

document.addEventListener("input", draw);
document.addEventListener("click", ({ target }) => {
  const chosen = target instanceof Element && target.closest("[data-key]");
  if (chosen instanceof HTMLElement) {
    choices.set(String(chosen.dataset.key), Number(chosen.dataset.value));
    draw();
  }
});
refresh();
