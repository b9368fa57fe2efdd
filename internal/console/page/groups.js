// Consumer groups, each of which opens to its members and offsets.
import { lagChart } from "./chart.js";
import { element } from "./dom.js";
import { choices, chooses, count, figure, matches, notice, paged, pill } from "./parts.js";

/** @typedef {import("./console.js").Group} Group */

const groupsPerPage = 10, rowsPerPage = 12;

/** @type {Map<string, string>} */
const stateTones = new Map([["Stable", "good"], ["Empty", ""]]);

/**
 * @template T
 * @param {string} key
 * @param {T[]} all
 * @param {[heading: string, style: string, cell: (row: T) => string][]} columns
 * @returns {Element}
 */
function table(key, all, columns) {
  const { items, pager } = paged(key, all, rowsPerPage);
  return element("div", {},
    element("table", {},
      element("tr", {}, ...columns.map(([heading, style]) => element(`th.${style}`, {}, heading))),
      ...items.map((row) => element("tr", {}, ...columns.map(([, style, cell]) => element(`td.${style}`, {}, cell(row)))))),
    pager);
}

/** @type {(group: Group) => Element} */
const detail = ({ name, members, offsets }) => element("div.detail", {},
  table(`members ${name}`, members, [
    ["Client", "client", (m) => m.client],
    ["Host", "", (m) => m.host],
    ["Partitions", "number", (m) => figure(m.partitions)],
  ]),
  table(`offsets ${name}`, offsets, [
    ["Furthest behind", "", (o) => `${o.topic} #${o.partition}`],
    ["Client", "", (o) => members[o.member]?.client ?? "none"],
    ["Committed", "number", (o) => (o.committed < 0 ? "none" : figure(o.committed))],
    ["Lag", "number", (o) => figure(o.lag)],
  ]));

/** @type {(group: Group, times: number[]) => Element} */
function groupCard(group, times) {
  const key = `group ${group.name}`, open = choices.get(key) === 1;
  return element("article.card.group", {},
    element("div.overview", {},
      element("div", {},
        element("button.name", { ...chooses(key, open ? 0 : 1), "aria-expanded": String(open) }, group.name),
        element("div.row", {},
          pill(stateTones.get(group.state) ?? "warn", group.state || "no answer"),
          !!group.state && element("span.quiet", {}, count(group.members.length, "member")))),
      lagChart(times, group.history),
      element("div.lag", {}, element("strong", {}, figure(group.lag)), element("span.quiet", {}, "lag"))),
    open && detail(group));
}

/** @type {(cluster: import("./console.js").Cluster, times: number[]) => import("./dom.js").Child[]} */
export function groupList({ groups, groupsMissed }, times) {
  const listed = groups.filter((group) => matches(group.name, "group-filter"));
  if (!listed.length) return [notice(groups.length ? "No group matches." : groupsMissed ? "The groups could not be read." : "No consumer groups yet.")];
  const { items, pager } = paged("groups", listed, groupsPerPage);
  return [...items.map((group) => groupCard(group, times)), pager];
}
