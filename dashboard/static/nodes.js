// Nodes: each core in the colour of the batch that has it, and the slots when unfolded.

import { card, chip, h, note, showMore, table } from "./dom.js";
import { counted, hue, memory, natural, number, since, sum, time } from "./format.js";
import { jobLink } from "./job.js";

const FIRST_SHOWN = 8;
const MAX_CORES_DRAWN = 64;

export function nodesCard({ nodes, totals }, choices) {
  const isAvoided = (node) => node.avoided.length > 0;
  const ordered = nodes.toSorted(
    (one, other) => isAvoided(other) - isAvoided(one) || natural(one.name, other.name),
  );
  return card(
    "nodes",
    "Nodes",
    showMore("nodes", choices, nodes.length - FIRST_SHOWN),
    nodes.length
      ? h("ul.rows", (choices.nodes ? ordered : ordered.slice(0, FIRST_SHOWN)).map(nodeRow))
      : note("No node has joined the pool."),
    choices.nodes > 0 &&
      totals.nodes > nodes.length &&
      note(`Of ${number(totals.nodes)}. condor_status lists them all.`),
  );
}

function nodeRow(node) {
  const slots = node.slots.toSorted(
    (one, other) => isClaimed(other) - isClaimed(one) || natural(one.name, other.name),
  );
  const used = (resource) => sum(slots.filter(isClaimed), (slot) => slot[resource]);
  const whole = (resource) => sum(slots, (slot) => slot[resource]);
  const usage = [
    `${used("cpus")} of ${counted(whole("cpus"), "core")}`,
    `${memory(used("memory_mib"))} of ${memory(whole("memory_mib"))}`,
    whole("gpus") > 0 && `${used("gpus")} of ${counted(whole("gpus"), "GPU")}`,
  ];
  const summary = h(
    "summary",
    h(".what", h("span.name", { title: node.name }, node.name), marks(node)),
    h(".usage", cores(slots, whole("cpus")), h(".detail", usage.filter(Boolean).join(" · "))),
  );
  return h(
    "li.node",
    h("details", summary, note(`${node.platform} · load ${node.load}`), slotTable(slots)),
    node.avoided.map(avoidance),
  );
}

function isClaimed(slot) {
  return slot.state === "Claimed" || slot.state === "Preempting";
}

function marks(node) {
  return [
    node.avoided.length > 0 && chip("failed", "avoided"),
    node.draining && chip("held", "draining"),
    node.closed && chip("idle", "closed", "Its START is false at present"),
  ];
}

function avoidance({ cluster, failures, until }) {
  const text = `It failed ${counted(failures, "job")} of cluster ${cluster}, and gets no more until ${time(until, "minute")}.`;
  return h("a.reason.needs-help", { href: `#/batch/${cluster}` }, text);
}

function cores(slots, count) {
  const isDrawn = count <= MAX_CORES_DRAWN;
  const piece = (slot) => {
    const state = !isClaimed(slot) ? "idle" : slot.activity === "Busy" ? "running" : "suspended";
    const attributes = {
      title: [slot.name, slot.job, slot.owner].filter(Boolean).join(" · "),
      style: { "--cores": slot.cpus },
    };
    const selector = `.core.${state}.${hue(slot.batch)}`;
    if (slot.job) return h(`a${selector}`, { ...attributes, href: `#/job/${slot.job}`, tabindex: -1 });
    if (isClaimed(slot) || !isDrawn) return h(`i${selector}`, attributes);
    return Array.from({ length: slot.cpus }, () => h(`i${selector}`, { title: "free" }));
  };
  return h(isDrawn ? ".cores" : ".cores.many", slots.filter((slot) => slot.cpus > 0).map(piece));
}

function slotTable(slots) {
  const row = (slot) => [
    slot.name,
    isClaimed(slot) ? slot.activity : slot.state,
    String(slot.cpus),
    memory(slot.memory_mib),
    slot.job && jobLink(slot.job),
    slot.owner,
    slot.started > 0 && since(slot.started),
  ];
  return table(["Slot", "State", "Cores", "Memory", "Job", "Owner", "For"], slots.map(row));
}
