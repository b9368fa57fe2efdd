// Topics, each with a page of its partitions, and a map of all if they need several pages.
import { element } from "./dom.js";
import { health, partitionCard } from "./partition.js";
import { chooses, count, input, matches, notice, paged, pill, sum } from "./parts.js";

/** @typedef {import("./console.js").Topic} Topic */
/** @typedef {import("./console.js").Partition} Partition */

const topicsPerPage = 10, partitionsPerPage = 16;

/** @type {(p: Partition) => boolean} */
const troubled = (p) => health(p).tone !== "good";

/** @type {(topic: Topic) => Element} */
function topicCard({ name, internal, partitions }) {
  const key = `topic ${name}`, unwell = partitions.filter(troubled);
  const listed = input("troubled").checked ? unwell : partitions;
  const { items, page, pager } = paged(key, listed, partitionsPerPage);
  const offsets = partitions.some((p) => p.highWatermark < 0 || p.start < 0) ? -1 : sum(partitions.map((p) => p.highWatermark - p.start));
  /** @type {(p: Partition, i: number) => Element} */
  const cell = (p, i) => {
    const { tone, word } = health(p), its = Math.floor(i / partitionsPerPage);
    return element(`i.${tone}.${its === page ? "shown" : ""}`, { ...chooses(key, its), title: `#${p.id} ${word}` });
  };
  return element("article.card.topic", {},
    element("div.row", {},
      element("h3.name", {}, name),
      internal && pill("", "internal"),
      element("span.quiet", {}, count(partitions.length, "partition"), offsets >= 0 && ` · ${count(offsets, "offset")}`),
      element("span.end", {}, unwell.length ? pill("warn", `${unwell.length} in trouble`) : pill("good", "in sync"))),
    !!pager && element("div.map", { "aria-hidden": "true" }, ...listed.map(cell)),
    element("div.partitions", {}, ...items.map(partitionCard)),
    pager);
}

/** @type {(cluster: import("./console.js").Cluster) => import("./dom.js").Child[]} */
export function topicList({ topics }) {
  const listed = topics.filter((topic) => matches(topic.name, "topic-filter") &&
    (input("troubled").checked ? topic.partitions.some(troubled) : !topic.internal || input("internal").checked));
  if (!listed.length) {
    return [notice(topics.some((topic) => !topic.internal) ? "No topic matches." : "No topics yet. Make one with: onceward topic create orders --partitions 8")];
  }
  const { items, pager } = paged("topics", listed, topicsPerPage);
  return [...items.map(topicCard), pager];
}
