// One partition: its replicas' logs, drawn against the high watermark.
import { element } from "./dom.js";
import { figure, pill } from "./parts.js";

/** @typedef {import("./console.js").Partition} Partition */
/** @typedef {import("./console.js").Replica} Replica */

/** Where the high watermark stands, in percent of a bar's room. */
const mark = 80;

/** @type {(p: Partition) => boolean} */
export const offline = (p) => p.leader < 0;

/** @type {(p: Partition) => boolean} */
export const underReplicated = (p) => p.replicas.some((replica) => !replica.inSync);

/** @type {(p: Partition) => {tone: string, word: string}} */
export function health(p) {
  if (offline(p)) return { tone: "bad", word: "offline" };
  if (p.highWatermark < 0) return { tone: "warn", word: "no answer" };
  return underReplicated(p) ? { tone: "warn", word: "under-replicated" } : { tone: "good", word: "" };
}

/**
 * Distance from the mark is logarithmic, so that one missing record shows in a log of millions.
 * @type {(p: Partition, end: number) => number}
 */
function barLength(p, end) {
  if (end <= p.start) return 0;
  const gap = end - p.highWatermark, scale = Math.max(p.highWatermark - Math.max(p.start, 0), Math.abs(gap), 1);
  return mark + (Math.log1p(Math.abs(gap)) / Math.log1p(scale)) * (gap < 0 ? 2 - mark : 100 - mark);
}

/** @type {(p: Partition, replica: Replica) => Element} */
function replicaRow(p, { node, end, inSync }) {
  const [tone, role] = node === p.leader ? ["leader", "leader"] : inSync ? ["follower", "in sync"] : ["warn", "out of sync"];
  const drawable = end >= 0 && p.highWatermark >= 0, gap = end - p.highWatermark;
  const title = `Node ${node}, ${role}: log end offset ${figure(end)}`;
  return element(`div.replica.${tone}`, { title },
    element("span", {}, `node ${node}`),
    element("svg", { role: "img", "aria-label": title },
      element("rect.track", { y: 5, height: 7, rx: 2, width: "100%" }),
      drawable && element("rect.log", { y: 5, height: 7, rx: 2, width: `${barLength(p, end).toFixed(1)}%` }),
      p.highWatermark >= 0 && element("line", { x1: `${mark}%`, x2: `${mark}%`, y2: "100%" })),
    element("span.number", {}, drawable ? `${gap < 0 ? "−" : gap > 0 ? "+" : "±"}${figure(Math.abs(gap))}` : figure(end)));
}

/** @type {(p: Partition) => Element} */
export function partitionCard(p) {
  const { tone, word } = health(p);
  return element("div.partition", {},
    element("div.row", {},
      element("strong", {}, `#${p.id}`),
      !!word && pill(tone, word),
      p.highWatermark >= 0 && element("span.end.quiet", { title: `High watermark; the log starts at ${figure(p.start)}` }, `at ${figure(p.highWatermark)}`)),
    ...p.replicas.toSorted((a, b) => a.node - b.node).map((replica) => replicaRow(p, replica)));
}
