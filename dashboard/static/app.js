// Which page is shown, and keeping it current. A hidden tab asks for nothing.

import { batchesCard, batchPage } from "./batches.js";
import { dagCard } from "./dag.js";
import { chip, h, prose, update } from "./dom.js";
import { hue, time, useBatches, useClock } from "./format.js";
import { jobPage } from "./job.js";
import { nodesCard } from "./nodes.js";
import { timelineCard } from "./timeline.js";
import { totals } from "./totals.js";
import { usageCard, usageDays } from "./usage.js";
import { usersCard } from "./users.js";
import { weekCard } from "./week.js";

const POLL_MS = 2000;
const PROBLEMS = {
  noAnswer: { problem: "The dashboard does not answer.", hint: "Is `roost dashboard` still running?" },
  401: { problem: "The token is out of date.", hint: "Open the address that `roost dashboard` printed." },
  500: { problem: "The dashboard failed to make this page.", hint: "`roost dashboard` has printed why." },
};

const token = new URLSearchParams(location.search).get("token");
const answers = new Map();
const problems = new Map();
const asking = new Set();
/** What the viewer has picked, from the buttons' data-choice and value. */
const choices = {};

/** The answers that the present address needs, and the function that makes its page of them. */
function route() {
  const [, id] = location.hash.match(/^#\/(?:job|batch)\/(\d{1,10}(?:\.\d{1,10})?)$/) ?? [];
  if (id?.includes(".")) return { paths: [`job/${id}`, `job/${id}/output`], draw: jobPage };
  if (id) return { paths: [`batch/${id}`, `dag/${id}`], draw: batchWithDag };
  return { paths: ["pool", "reasons", "week", "users", `usage/${usageDays(choices)}`], draw: overview };
}

function batchWithDag(batch, dag) {
  return batchPage(batch, dag && dagCard(dag, hue(batch.progress.id)));
}

function overview(pool, reasons, week, users, usage) {
  return [
    totals(pool),
    timelineCard(pool, choices),
    h(".columns", batchesCard(pool, reasons ?? {}, choices), nodesCard(pool, choices)),
    h(
      ".columns.even",
      users && usersCard(users, pool.totals.cpus, choices),
      users && usageCard(usage, pool.clock.now, choices),
    ),
    week && weekCard(week, pool.clock.now),
  ];
}

async function fetchJson(path) {
  try {
    const response = await fetch(`api/${path}`, { headers: { Authorization: `Bearer ${token}` } });
    return [response.ok, PROBLEMS[response.status] ?? (await response.json())];
  } catch {
    return [false, PROBLEMS.noAnswer];
  }
}

async function ask(path) {
  if (asking.has(path)) return;
  asking.add(path);
  const [isAnswer, body] = await fetchJson(path);
  asking.delete(path);
  if (isAnswer && !problems.delete(path) && JSON.stringify(body) === JSON.stringify(answers.get(path)))
    return;
  (isAnswer ? answers : problems).set(path, body);
  redraw();
}

function poll() {
  if (!document.hidden) new Set(["pool", ...route().paths]).forEach(ask);
}

let isDrawDue = false;

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    render();
  });
}

function render() {
  const { paths, draw } = route();
  const pool = answers.get("pool");
  const problem = problems.get("pool") ?? problems.get(paths[0]);
  if (pool) {
    useClock(pool.clock);
    useBatches(pool.batches);
    document.title = `${location.hash.slice(2).replace("/", " ") || pool.schedd} · Roost`;
    update(document.querySelector("#status"), status(pool, problems.has("pool")));
  }
  const parts = pool && answers.has(paths[0]) ? draw(...paths.map((path) => answers.get(path))) : [];
  update(document.querySelector("main"), [
    h(".problem", { role: "alert" }, problem && [h("strong", problem.problem), " ", prose(problem.hint)]),
    h(problems.has("pool") ? ".page.stale" : ".page", parts),
  ]);
}

function status({ schedd, clock }, isStale) {
  return [
    h("span.pool", schedd),
    h(isStale ? "span.pulse.lost" : "span.pulse", isStale ? "Last seen" : "Live"),
    h("time", `${time(clock.now)} ${clock.zone_label}`),
    clock.shifted && chip("held", "clock moved", "`roost clock reset` goes back to the real time"),
  ].filter(Boolean);
}

document.querySelector("#find").addEventListener("submit", (event) => {
  event.preventDefault();
  const id = new FormData(event.target).get("id").trim();
  location.hash = `#/${id.includes(".") ? "job" : "batch"}/${id}`;
  event.target.reset();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-choice]");
  if (!button) return;
  choices[button.dataset.choice] = Number(button.value);
  redraw();
  poll();
});

addEventListener("hashchange", () => {
  for (const known of [answers, problems]) {
    for (const path of known.keys()) if (path.includes("/")) known.delete(path);
  }
  document.querySelector("main").replaceChildren();
  redraw();
  poll();
});

document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
poll();
