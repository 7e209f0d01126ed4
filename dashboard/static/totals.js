// The pool in a row of numbers.

import { h } from "./dom.js";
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
    tile(
      ".total",
      "Nodes",
      number(totals.nodes),
      totals.avoided > 0 && h("span.bad", `${totals.avoided} avoided`),
    ),
    share("Cores in use", totals.cpus_claimed, totals.cpus, number),
    share("Memory in use", totals.memory_mib_claimed, totals.memory_mib, memory),
  );
}

function tile(selector, label, value, below) {
  return h(selector, h("h2", label), h("p", h("b", value)), h(".detail", below));
}

function share(label, used, whole, format) {
  const meter = h(".meter", h("i", { style: { width: `${whole ? (100 * used) / whole : 0}%` } }));
  return h(".total", h("h2", label), h("p", h("b", format(used)), h("span", `of ${format(whole)}`)), meter);
}
