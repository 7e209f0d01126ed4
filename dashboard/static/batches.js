// The progress of batches and DAGs, and a batch's own page.

import { card, chip, h, note, showMore, table } from "./dom.js";
import { ageOfState, counted, hue, number, sum, time } from "./format.js";
import { heading, jobLink, whyCard } from "./job.js";

export const STATES = ["done", "failed", "removed", "skipped", "running", "suspended", "held", "idle", "waiting"];
const FIRST_SHOWN = 8;

export function batchesCard({ batches, totals }, reasons, choices) {
  const shown = choices.batches ? batches : batches.slice(0, FIRST_SHOWN);
  const isShared = new Set(batches.map((batch) => batch.owner)).size > 1;
  const hint = [
    "Nothing is queued, and nothing has ended lately. Try ",
    h("code", "roost submit -- sleep 30"),
  ];
  return card(
    "batches",
    "Batches and DAGs",
    showMore("batches", choices, batches.length - FIRST_SHOWN),
    batches.length
      ? h(
          "ul.rows",
          shown.map((batch) => batchRow(batch, reasons[batch.id], isShared)),
        )
      : note(hint),
    choices.batches > 0 &&
      totals.batches > batches.length &&
      note(`Of ${number(totals.batches)}. condor_q lists them all.`),
  );
}

function batchRow(batch, reason, isShared) {
  return h(
    `li.batch.${hue(batch.id)}`,
    h(
      ".what",
      h(
        "a.name",
        { href: `#/batch/${batch.id}`, title: batch.name },
        h("i.key.running"),
        batch.name || `Cluster ${batch.id}`,
      ),
      h(".detail", facts(batch, isShared).join(" · ")),
    ),
    progress(batch),
    reason &&
      !batch.is_over &&
      h(
        reason.needs_help ? "a.reason.needs-help" : "a.reason",
        { href: `#/job/${reason.job}`, title: reason.text },
        h("b", reason.job),
        reason.text,
      ),
  );
}

function facts(batch, withOwner = true) {
  return [
    `${batch.is_dag ? "DAG" : "Cluster"} ${batch.id}`,
    withOwner && batch.owner,
    batch.queue && `${batch.queue} queue`,
  ].filter(Boolean);
}

export function stateBar(counts, total) {
  const part = (state) => h(`i.${state}`, { style: { "flex-grow": (counts[state] / Math.max(total, 1)) * 100 } });
  return h(".bar", STATES.filter((state) => counts[state]).map(part));
}

function progress({ counts, total, unseen }) {
  const present = STATES.filter((state) => counts[state]);
  const over = sum(STATES.slice(0, STATES.indexOf("running")), (state) => counts[state] ?? 0);
  const caveat = unseen ? `${counted(unseen, "job")} ended too long ago for this page to know how.` : null;
  const label = (state) => `${number(counts[state])} ${state === "done" && unseen ? "ended" : state}`;
  return h(
    ".progress",
    stateBar(counts, total),
    h(
      ".counts",
      present.map((state) =>
        h(`span.is-${state}`, { title: state === "done" && caveat }, h(`i.key.${state}`), label(state)),
      ),
      h("b", total > 0 && `${Math.min(100, Math.floor((100 * over) / total))}%`),
    ),
  );
}

export function batchPage({ progress: batch, why, jobs }, dagCard) {
  const row = (job) => [jobLink(job.id), job.name, job.slot, chip(job.state), ageOfState(job), job.note];
  const unit = batch.is_dag ? "node" : "job";
  return [
    heading(
      batch.name || `Cluster ${batch.id}`,
      null,
      [...facts(batch), `submitted ${time(batch.submitted)}`].join(" · "),
    ),
    card(hue(batch.id), "Progress", h("span.detail", counted(batch.total, unit)), progress(batch)),
    dagCard,
    whyCard(why),
    card(
      "jobs",
      "Jobs",
      jobs.length < batch.total && h("span.detail", `${number(jobs.length)} of ${number(batch.total)}`),
      table(["Job", "Name", "Slot", "State", "", ""], jobs.map(row)),
    ),
  ];
}
