// Usage over time: a bar for each step, with a part for each of the largest users.

import { card, choiceButtons, h, note, percent, placed } from "./dom.js";
import { duration, rounded, sum, time } from "./format.js";

const SPANS = [
  [1, "Day"],
  [7, "Week"],
  [30, "Month"],
  [365, "Year"],
];
const RESOURCES = [
  [0, "Cores"],
  [1, "GPUs"],
];
const MIN_STEPS = 24;
const MAX_TICKS = 4;

export function usageDays(choices) {
  return choices.days ?? 7;
}

export function usageCard(usage, now, choices) {
  const hasGpus = usage?.series.some(({ steps }) => steps.some(([, , gpus]) => gpus > 0));
  const resource = hasGpus ? (choices.resource ?? 0) : 0;
  return card(
    "usage-chart",
    "Usage over time",
    [
      hasGpus && choiceButtons("resource", "Resource", RESOURCES, resource),
      choiceButtons("days", "Span of time", SPANS, usageDays(choices)),
    ],
    usage && (usage.series.length ? chart(usage, resource, now) : note("No job has ended in this time.")),
  );
}

function chart({ step_s: step, series }, resource, now) {
  const unit = resource ? "GPU hours" : "core hours";
  const users = series.map(({ user, steps }, index) => ({
    name: user ?? "all others",
    hue: user === null ? "hue-other" : `hue-${index}`,
    steps: steps.map(([start, ...amounts]) => ({ start, hours: amounts[resource] })),
  }));
  const parts = users.flatMap((user) => user.steps.map((each) => ({ ...each, user })));
  const bars = Map.groupBy(parts, (part) => part.start);
  const hoursOf = (items) => sum(items, (item) => item.hours);
  const top = roundedUp(Math.max(...[...bars.values()].map(hoursOf)));
  const to = Math.max(Math.floor(now / step) * step, ...bars.keys()) + step;
  const from = Math.min(to - MIN_STEPS * step, ...bars.keys());
  const part = ({ start, hours, user }) =>
    h(`i.running.${user.hue}`, {
      title: `${user.name}: ${rounded(hours)} ${unit}\nin ${duration(step)} from ${time(start)}`,
      style: { height: percent(hours, top) },
    });
  const bar = ([start, own]) => h(".column", { style: placed(start, start + step, from, to) }, own.map(part));
  const key = (user) => h("li", h(`i.key.running.${user.hue}`), user.name, h("b", rounded(hoursOf(user.steps))));
  return [
    h(
      ".chart",
      h(
        ".scale",
        [top, top / 2, 0].map((hours) => h("span", rounded(hours))),
      ),
      h(".plot", [...bars].map(bar)),
      h(".axis", ticks(from, to)),
    ),
    h("ul.legend", users.filter((user) => hoursOf(user.steps) > 0).map(key)),
    note(`In ${unit} for each ${duration(step)}. A job counts once it has ended.`),
  ];
}

/** A round number that is at least `value`, and whose half is round too. */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= value);
}

function ticks(from, to) {
  const isShort = to - from < MAX_TICKS * 86400;
  return Array.from({ length: MAX_TICKS }, (_, index) => {
    const moment = Math.round((from + ((index + 0.5) * (to - from)) / MAX_TICKS) / 3600) * 3600;
    const { left } = placed(moment, moment, from, to);
    return h("span", { style: { left } }, time(moment, isShort ? "weekday" : "date"));
  });
}
