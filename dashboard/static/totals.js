// The pool in a row of numbers.

import { h, meter } from "./dom.js";
import { counted, memory, number, sum } from "./format.js";

export function totals({ jobs, totals, batches }) {
  const having = (state) => {
    const count = sum(batches, (batch) => (batch.counts[state] ? 1 : 0));
    const more = totals.batches > batches.length && !batches.at(-1).is_over ? " or more" : "";
    return count ? `in ${counted(count, "batch", "batches")}${more}` : "";
  };
  return h(
    "section.totals",
    { "aria-label": "Totals" },
    tile(
      ".total",
      "Running",
      number(jobs.running),
      jobs.suspended ? `and ${number(jobs.suspended)} suspended` : having("running"),
    ),
    tile(".total", "Idle", number(jobs.idle), having("idle")),
    tile(jobs.held ? ".total.warns" : ".total", "Held", number(jobs.held), having("held")),
    tile(".total", "Nodes up", number(totals.nodes), h("span.bad", troubles(totals))),
    share("Cores reserved", number, totals.cpus, { reserved: totals.cpus_claimed }),
    share("Memory reserved", memory, totals.memory_mib, {
      reserved: totals.memory_mib_claimed,
      used: totals.memory_mib_used,
    }),
  );
}

function troubles(totals) {
  const present = ["down", "avoided"].filter((kind) => totals[kind] > 0);
  return present.map((kind) => `${number(totals[kind])} ${kind}`).join(", ");
}

function tile(selector, label, value, below) {
  return h(selector, h("h2", label), h("p", h("b", value)), h(".detail", below));
}

function share(label, format, whole, parts) {
  return h(
    ".total",
    h("h2", label, "used" in parts && h("span", h("i.key.used"), `${format(parts.used)} used`)),
    h("p", h("b", format(parts.reserved)), h("span", `of ${format(whole)}`)),
    meter(whole, parts),
  );
}
