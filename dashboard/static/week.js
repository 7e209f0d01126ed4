// The hours in which each queue and each node starts jobs, from today on.

import { card, h, note, placed } from "./dom.js";
import { number, time } from "./format.js";

export function weekCard({ midnights, rows, rows_left_out }, now) {
  if (!rows.length) return null;
  const [from, to] = [midnights[0], midnights.at(-1)];
  const days = midnights
    .slice(0, -1)
    .map((start, day) => [start, placed(start, midnights[day + 1], from, to)]);
  const chart = h(
    ".chart",
    h(
      ".days",
      days.map(([start, style]) => h("span", { style }, time(start + 12 * 3600, "day"))),
    ),
    rows.map((row) => band(row, now, from, to)),
    h(
      ".grid",
      days.slice(1).map(([, { left }]) => h("i", { style: { left } })),
    ),
  );
  return card(
    "week",
    "The week's windows",
    h(
      "ul.legend",
      h("li", h("i.key.open"), "jobs may start"),
      h("li", h("i.key.idle"), "closed"),
      h("li", h("i.key.now"), "now"),
    ),
    chart,
    rows_left_out > 0 && note(`And ${number(rows_left_out)} more kinds of node.`),
  );
}

function band(row, now, from, to) {
  const name = row.names.length > 2 ? `${row.names[0]} +${row.names.length - 1}` : row.names.join(", ");
  const opening = ([start, end]) =>
    h("i.open", {
      title: `${time(start, "weekday")} to ${time(end, "weekday")}`,
      style: placed(start, end, from, to),
    });
  return h(
    row.paused ? ".band.paused" : ".band",
    h(
      ".label",
      { title: [row.names.join(", "), row.rule].join("\n").trim() },
      h("span.detail", row.kind),
      name,
    ),
    h(".track", row.spans?.map(opening), h("i.now", { style: { left: placed(now, now, from, to).left } })),
    h(".next", next(row, now, to), row.idle > 0 && h("span.detail", `${number(row.idle)} idle`)),
  );
}

function next({ spans, paused }, now, to) {
  if (paused) return "paused";
  if (!spans) return "too costly to tell";
  const [start, end] = spans.find(([, closes]) => closes > now) ?? [];
  if (start === undefined) return "closed all week";
  if (start > now) return `opens ${time(start, "weekday")}`;
  return end < to ? `closes ${time(end, "weekday")}` : "open all week";
}
