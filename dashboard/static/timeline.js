// Jobs on slots over time: a band for each node, and a lane for each job that it ran at once.

import { card, choiceButtons, h, note, placed } from "./dom.js";
import { counted, duration, hue, natural, time } from "./format.js";

const SPANS = [
  [60, "1 min"],
  [300, "5 min"],
  [3600, "1 h"],
  [6 * 3600, "6 h"],
  [86400, "1 day"],
  [7 * 86400, "1 week"],
];
const TICKS_S = [10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 6 * 3600, 86400];
const IDLE_GAP_S = 300;
const DISTINCT_POSITIONS = 400;
const MAX_TICKS = 7;
const MAX_NODES = 24;
const MAX_BATCHES_NAMED = 8;
const STATES_IN_COLOUR = ["running", "suspended", "done"];
const HEIGHT_PX = 300;
const LANE_PX = { min: 3, max: 18 };

export function timelineCard(pool, choices) {
  const now = pool.clock.now;
  const all = runsOf(pool).filter((run) => run.start <= now + 1);
  const from = now - (choices.span || fittingSpan(all, now));
  const bands = bandsOf(
    pool.nodes,
    all.filter((run) => run.end > from),
  );
  const shown = bands.slice(0, MAX_NODES).sort((one, other) => natural(one.name, other.name));
  const lanes = shown.reduce((count, band) => count + band.lanes, 0);
  const lanePx = Math.max(LANE_PX.min, Math.min(LANE_PX.max, Math.floor(HEIGHT_PX / lanes)));
  const names = new Map(pool.batches.map((batch) => [batch.id, batch.name]));
  const knownFrom = pool.has_older_runs ? Math.min(now, ...all.map((run) => run.end)) : 0;
  const ticks = ticksOf(from, now, pool.clock.utc_offset_s);
  const at = (moment) => ({ style: { left: placed(moment, moment, from, now).left } });
  const chart = h(
    ".chart",
    { style: { "--lane": `${lanePx}px` } },
    h(
      ".grid",
      ticks.map(([moment]) => h("i", at(moment))),
    ),
    shown.map((band) => bandRow(band, names, from, now)),
    h(
      ".axis",
      ticks.map(([moment, label]) => h("span", at(moment), label)),
      h("span.now", "now"),
    ),
  );
  return card(
    "timeline",
    "Jobs on slots",
    choiceButtons("span", "Span of time", [[0, "Fit"], ...SPANS], choices.span ?? 0),
    bands.length ? [chart, legend(shown, names)] : note("No node has joined the pool."),
    knownFrom > from &&
      note(`Runs that ended before ${time(knownFrom)} are left out. condor_history has them.`),
    pool.totals.nodes > shown.length &&
      note(`The ${shown.length} busiest of ${counted(pool.totals.nodes, "node")}.`),
  );
}

function runsOf({ nodes, runs, clock }) {
  const ended = runs.map(([job, batch, where, start, end, state]) => {
    const [slot, node] = where.split("@");
    return { job, batch, slot, node, start, end, state };
  });
  const running = nodes.flatMap((node) =>
    node.slots
      .filter((slot) => slot.job && slot.started)
      .map(({ job, batch, name, started, activity }) => {
        const state = activity === "Suspended" ? "suspended" : "running";
        return { job, batch, slot: name, node: node.name, start: started, end: clock.now, state };
      }),
  );
  // A slot's ad lags a little behind the schedd, so a run that has just ended may be in both.
  const latest = new Map(ended.toReversed().map((run) => [run.job, run]));
  const isOver = (run) => latest.get(run.job)?.node === run.node && latest.get(run.job).end > run.start + 1;
  return [...ended, ...running.filter((run) => !isOver(run))].sort(
    (one, other) => one.start - other.start || one.end - other.end,
  );
}

/** A span that shows most runs since the last long idle gap, so that old ones do not squeeze the rest. */
function fittingSpan(runs, now) {
  const starts = [];
  let earliest = now;
  for (const run of runs.toSorted((one, other) => other.end - one.end)) {
    if (starts.length && earliest - run.end > Math.max(IDLE_GAP_S, now - earliest)) break;
    starts.push(run.start);
    earliest = Math.min(earliest, run.start);
  }
  const typicalAge = now - (starts.sort((one, other) => one - other)[Math.floor(starts.length / 10)] ?? now);
  const age = Math.min(now - earliest, 1.5 * typicalAge);
  return Math.min(Math.max(60, Math.ceil(age / 15) * 15), SPANS.at(-1)[0]);
}

/** Avoided nodes first, then the busiest. Each run is given its lane. */
function bandsOf(nodes, runs) {
  const bands = new Map(
    nodes.map((node) => [node.name, { name: node.name, avoided: node.avoided.length > 0, runs: [] }]),
  );
  for (const run of runs) {
    if (!bands.has(run.node)) bands.set(run.node, { name: run.node, avoided: false, runs: [] });
    bands.get(run.node).runs.push(run);
  }
  for (const band of bands.values()) band.lanes = assignLanes(band.runs);
  return [...bands.values()].sort(
    (one, other) => other.avoided - one.avoided || other.runs.length - one.runs.length,
  );
}

/** A slot keeps its lane while it can, so that bars do not jump about as old ones leave. */
function assignLanes(runs) {
  const slots = [...new Set(runs.map((run) => run.slot))].sort(natural);
  const freeAt = [];
  const laneOf = new Map();
  const bySlot = Map.groupBy(runs, (run) => run.slot);
  for (const slot of slots) {
    const own = bySlot.get(slot);
    const free = freeAt.findIndex((moment) => moment <= own[0].start);
    laneOf.set(slot, free < 0 ? freeAt.length : free);
    freeAt[laneOf.get(slot)] = Math.max(...own.map((run) => run.end));
  }
  for (const run of runs) run.lane = laneOf.get(run.slot);
  return Math.max(freeAt.length, 1);
}

function bandRow(band, names, from, now) {
  const bar = (run) =>
    h(`a.run.${run.state}.${hue(run.batch)}`, {
      href: `#/job/${run.job}`,
      tabindex: -1,
      title: `${run.job} ${names.get(run.batch) ?? ""}\n${run.state}, ${duration(run.end - run.start)} on ${run.slot}@${run.node}`,
      style: { ...placed(run.start, run.end, from, now), "--at": run.lane },
    });
  // Of runs that would be drawn on top of each other, one of each state is enough.
  const position = (moment) => Math.round((DISTINCT_POSITIONS * moment) / (now - from));
  const visible = new Map(
    band.runs.map((run) => [[run.lane, run.state, position(run.start), position(run.end)].join(), run]),
  );
  return h(
    ".band",
    h(band.avoided ? ".label.bad" : ".label", { title: band.name }, band.name),
    h(".track", { style: { "--lanes": band.lanes } }, [...visible.values()].map(bar)),
  );
}

function ticksOf(from, to, offset) {
  const step = TICKS_S.find((size) => (to - from) / size <= MAX_TICKS) ?? TICKS_S.at(-1);
  const style = step < 60 ? "second" : step < 86400 ? "minute" : "day";
  const clearOfNow = to - (to - from) / 12;
  const ticks = [];
  for (let moment = Math.ceil((from + offset) / step) * step - offset; moment < clearOfNow; moment += step) {
    ticks.push([moment, time(moment, style)]);
  }
  return ticks;
}

/** The keys are those of the bars that are drawn: each batch's colour, and each state in every colour that it has. */
function legend(bands, names) {
  const runs = bands.flatMap((band) => band.runs);
  const batches = [...Map.groupBy(runs, (run) => run.batch)].sort(([, one], [, other]) => other.length - one.length);
  const keys = (own) => [...new Set(own.map((run) => `i.key.${run.state}.${hue(run.batch)}`))].sort().map((key) => h(key));
  const ofBatch = ([batch, own]) => {
    const coloured = own.filter((run) => STATES_IN_COLOUR.includes(run.state));
    return coloured.length > 0 && h("li", h("span.keys", keys(coloured)), names.get(batch) || `Cluster ${batch}`);
  };
  const ofState = (state) => {
    const own = runs.filter((run) => run.state === state);
    const drawn = STATES_IN_COLOUR.includes(state) ? own : own.slice(0, 1);
    return own.length > 0 && h("li", h("span.keys", keys(drawn)), state);
  };
  const unnamed = batches.length - MAX_BATCHES_NAMED;
  return h(
    ".legends",
    h("ul.legend", batches.slice(0, MAX_BATCHES_NAMED).map(ofBatch), unnamed > 0 && h("li", `and ${unnamed} more`)),
    h("ul.legend", [...STATES_IN_COLOUR, "failed", "evicted"].map(ofState)),
  );
}
