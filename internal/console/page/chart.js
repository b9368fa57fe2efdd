// A group's lag over time.
import { element } from "./dom.js";
import { clock, figure } from "./parts.js";

const width = 1000, height = 100;

/**
 * @param {number[]} times of the samples, oldest first
 * @param {number[]} lags one for each of the last times, and negative where the line has a gap
 * @returns {Element}
 */
export function lagChart(times, lags) {
  const first = times[0], last = times[times.length - 1], peak = Math.max(...lags);
  /** @type {number[][][]} */
  const runs = [[]];
  lags.forEach((lag, i) => {
    const x = width - (width * (last - times[times.length - lags.length + i])) / Math.max(last - first, 1);
    if (lag < 0) runs.push([]);
    else runs[runs.length - 1].push([Math.round(x), Math.round(height - (height * lag) / Math.max(peak, 1))]);
  });
  const known = runs.filter((run) => run.length);
  return element("div.history", {},
    element("svg.chart", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `Lag since ${clock(first)}, at most ${figure(peak)}` },
      element("path.area", { d: known.map((run) => `M${run[0][0]},${height}L${run.join("L")}V${height}Z`).join("") }),
      element("path.line", { d: known.map((run) => `M${run.join("L")}h0`).join("") })),
    element("div.axis", {}, ...[clock(first), `peak ${figure(peak)}`, clock(last)].map((text) => element("span", {}, text))));
}
