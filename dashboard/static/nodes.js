// Nodes: each core in the colour of the batch that has it, and the slots when unfolded.

import { card, chip, h, meter, note, showMore, table } from "./dom.js";
import { counted, hue, memory, natural, number, since, sum, time } from "./format.js";
import { jobLink } from "./job.js";

const FIRST_SHOWN = 8;
const FIRST_DOWN_SHOWN = 3;
const LOW_DISK = 0.1;
const MAX_CORES_DRAWN = 64;

export function nodesCard({ nodes, down_nodes: down, totals }, choices) {
  const isAvoided = (node) => node.avoided.length > 0;
  const ordered = nodes.toSorted(
    (one, other) => isAvoided(other) - isAvoided(one) || natural(one.name, other.name),
  );
  const rows = [
    ...(choices.nodes ? down : down.slice(0, FIRST_DOWN_SHOWN)).map(downRow),
    ...(choices.nodes ? ordered : ordered.slice(0, FIRST_SHOWN)).map(nodeRow),
  ];
  const hidden = Math.max(down.length - FIRST_DOWN_SHOWN, 0) + Math.max(nodes.length - FIRST_SHOWN, 0);
  const all = totals.nodes + totals.down;
  return card(
    "nodes",
    "Nodes",
    [
      h("ul.legend", h("li", h("i.key.used"), "used"), h("li", h("i.key.reserved"), "reserved")),
      showMore("nodes", choices, hidden),
    ],
    rows.length ? h("ul.rows", rows) : note("No node has joined the pool."),
    choices.nodes > 0 && all > rows.length && note(`Of ${number(all)}. roost node list has them all.`),
  );
}

function downRow({ name, since: lastHeard }) {
  return h(
    "li.down",
    h(".what", h("span.name", { title: name }, name), chip("failed", "down")),
    h(".detail", `Since ${time(lastHeard)}, ${since(lastHeard)} ago`),
  );
}

function nodeRow(node) {
  const slots = node.slots.toSorted(
    (one, other) => isClaimed(other) - isClaimed(one) || natural(one.name, other.name),
  );
  const reserved = (resource) => sum(slots.filter(isClaimed), (slot) => slot[resource] ?? 0);
  const whole = (resource) => sum(slots, (slot) => slot[resource]);
  const [used, held] = [reserved("memory_used_mib"), reserved("memory_mib")];
  const claims = [
    `${reserved("cpus")} of ${counted(whole("cpus"), "core")}`,
    whole("gpus") > 0 && `${reserved("gpus")} of ${counted(whole("gpus"), "GPU")}`,
    held > 0 && `${memory(held)} reserved`,
  ];
  const isLow = node.disk_free_mib < LOW_DISK * node.disk_mib;
  const summary = h(
    "summary",
    h(".what", h("span.name", { title: node.name }, node.name), marks(node)),
    h(
      ".usage",
      h(".claims", cores(slots, whole("cpus")), h(".detail", claims.filter(Boolean).join(" · "))),
      gauge(`Load ${node.load.toFixed(1)}`, meter(whole("cpus"), { used: node.load })),
      gauge(
        `Memory ${memory(used)} used`,
        meter(whole("memory_mib"), { reserved: held, used }),
        `${memory(held)} reserved of ${memory(whole("memory_mib"))}`,
      ),
      node.disk_mib > 0 &&
        gauge(
          h(isLow ? "span.bad" : "span", `Disk ${memory(node.disk_free_mib)} free`),
          meter(node.disk_mib, { [isLow ? "failed" : "used"]: node.disk_mib - node.disk_free_mib }),
          `Of ${memory(node.disk_mib)}`,
        ),
    ),
  );
  const sizes = `${memory(held)} of ${memory(whole("memory_mib"))} of memory reserved`;
  return h(
    "li.node",
    h("details", summary, note(`${node.platform} · ${sizes}`), slotTable(slots)),
    node.avoided.map(avoidance),
  );
}

function gauge(label, bar, title = null) {
  return h(".gauge", { title }, bar, h(".detail", label));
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
    slot.memory_used_mib > 0 && memory(slot.memory_used_mib),
    slot.job && jobLink(slot.job),
    slot.owner,
    slot.started > 0 && since(slot.started),
  ];
  return table(["Slot", "State", "Cores", "Memory", "Used", "Job", "Owner", "For"], slots.map(row));
}
