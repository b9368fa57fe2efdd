// The cluster at a glance, and its nodes.
import { element } from "./dom.js";
import { count, figure, pill, sum } from "./parts.js";
import { offline, underReplicated } from "./partition.js";

/** @typedef {import("./console.js").Cluster} Cluster */

/** @type {(label: string, value: string, tone?: string, note?: string) => Element} */
const tile = (label, value, tone = "", note = "") =>
  element(`div.card.${tone}`, {}, element("p.quiet", {}, label), element("strong", {}, value), element("span.quiet", {}, note));

/** @type {(label: string, own: number, all: number) => Element} */
const countTile = (label, own, all) => tile(label, figure(own), "", all > own ? `+ ${figure(all - own)} internal` : "");

/** @type {(cluster: Cluster) => Element[]} */
export function summary({ nodes, topics, groups, groupsMissed }) {
  const partitions = topics.flatMap((topic) => topic.partitions), own = topics.filter((topic) => !topic.internal);
  const up = nodes.filter((node) => node.status === "up").length;
  const short = partitions.filter(underReplicated).length, leaderless = partitions.filter(offline).length;
  const lags = groups.map((group) => group.lag);
  return [
    tile("Nodes up", `${up} of ${nodes.length}`, up < nodes.length ? "bad" : "good"),
    countTile("Topics", own.length, topics.length),
    countTile("Partitions", sum(own.map((topic) => topic.partitions.length)), partitions.length),
    tile("Under-replicated", figure(short), short ? "warn" : ""),
    tile("Offline", figure(leaderless), leaderless ? "bad" : ""),
    groupsMissed || lags.includes(-1) ? tile("Lag of all groups", "unknown", "warn") : tile("Lag of all groups", figure(sum(lags))),
  ];
}

/** @type {(cluster: Cluster) => Element[]} */
export const nodeCards = ({ nodes, controller }) => nodes.map((node) =>
  element(`div.card.node.${node.status === "down" ? "down" : ""}`, {},
    element("div.row", {},
      element("h3", {}, `Node ${node.id}`),
      node.id === controller && pill("controller", "controller"),
      element("span.end", {}, pill({ up: "good", "no answer": "warn", down: "bad" }[node.status], node.status))),
    element("p.quiet", {}, [node.addr, `${count(node.replicas, "replica")}, ${figure(node.leads)} leading`].filter(Boolean).join(" · "))));

/** @type {(cluster: Cluster) => Element | false} Kafka's controller may be no broker, and then has no card. */
export function controllerNote({ nodes, controller }) {
  if (controller < 0) return pill("warn", "no controller is known");
  return !nodes.some((node) => node.id === controller) && pill("controller", `controller: node ${controller}`);
}
