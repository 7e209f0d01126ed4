// A job's page.

import { card, chip, h, note, prose, table } from "./dom.js";
import { ageOfState, counted, duration, memory, number, time } from "./format.js";

export function jobPage({ job, started, texts, numbers, why, attempts, attributes }, streams) {
  const cluster = job.id.split(".")[0];
  const batch = h("a", { href: `#/batch/${cluster}` }, texts.JobBatchName || `Cluster ${cluster}`);
  return [
    heading([h("span.id", job.id), job.name], chip(job.state), batch),
    h(
      ".columns.wide-first",
      h(
        ".stack",
        whyCard(why, "attempts"),
        attempts.length > 0 && attemptsCard(attempts),
        streams && numbers.JobCurrentStartDate && outputCard(streams, attempts),
      ),
      h(".stack", factsCard(job, started, texts, numbers)),
    ),
    h("details.card.attributes", h("summary", h("h2", "The job's ad")), definitions(attributes)),
  ];
}

export function jobLink(id) {
  return h("a.id", { href: `#/job/${id}` }, id);
}

export function heading(title, mark, detail) {
  return h(
    ".heading",
    h("nav", h("a", { href: "#/" }, "Pool"), h("span", detail)),
    h(".title", h("h1", title), mark),
  );
}

export function whyCard({ headline, findings }, except = null) {
  const finding = ({ text, details, fix, fatal }) =>
    h(
      fatal ? "li.finding.needs-help" : "li.finding",
      h("p", text),
      details.length > 0 && h("pre", details.join("\n")),
      fix && h("p.fix", h("b", "Fix"), h("span", prose(fix))),
    );
  const shown = findings.filter(({ kind }) => kind !== except);
  return card("why", "Explanation", null, h("p.headline", headline), h("ul", shown.map(finding)));
}

function factsCard(job, started, texts, numbers) {
  const isRunning = job.state === "running" || job.state === "suspended";
  const usage = (asked, used) =>
    asked && `${memory(asked)} asked for${used && job.slot ? `, ${memory(used)} used` : ""}`;
  const facts = [
    ["Owner", texts.Owner],
    ["Queue", texts.BatchQueue],
    [
      "DAG",
      numbers.DAGManJobId && h("a", { href: `#/batch/${numbers.DAGManJobId}` }, String(numbers.DAGManJobId)),
    ],
    ["Submitted", time(numbers.QDate)],
    [isRunning ? "Started" : "Last started", time(started)],
    ["State", job.state === "running" ? job.state : `${job.state} ${ageOfState(job)}`],
    [isRunning ? "Slot" : "Last slot", job.slot],
    ["Cores", numbers.RequestCpus && number(numbers.RequestCpus)],
    ["GPUs", numbers.RequestGPUs && number(numbers.RequestGPUs)],
    ["Memory", usage(numbers.RequestMemory, numbers.MemoryUsage)],
    ["Disk", usage(numbers.RequestDisk / 1024, numbers.DiskUsage / 1024)],
    ["Command", h("code", texts.Command)],
    ["Folder", h("code", texts.Iwd)],
  ];
  return card("facts", "Details", null, definitions(facts.filter(([, value]) => value)));
}

function definitions(pairs) {
  return h(
    "dl",
    pairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function attemptsCard(attempts) {
  const row = (attempt) => [
    String(attempt.number),
    chip(attempt.state),
    attempt.slot,
    time(attempt.started),
    duration(attempt.ended - attempt.started),
    ending(attempt),
  ];
  return card(
    "attempts",
    "Attempts",
    null,
    table(["#", "Outcome", "Slot", "Started", "Took", "Ending"], attempts.map(row)),
  );
}

function ending({ exit_code, exit_signal, reason }) {
  if (exit_signal !== null) return `signal ${exit_signal}`;
  return exit_code === null ? reason : `exit ${exit_code}`;
}

function outputCard(streams, attempts) {
  const tail = attempts.at(-1)?.stderr_tail;
  const stream = ({ name, path, text, skipped_bytes, note: withheld }) =>
    h(
      `.stream.${name}`,
      h("h3", name, h("code.detail", path)),
      withheld && note(withheld),
      skipped_bytes > 0 && note(`After the first ${counted(skipped_bytes, "byte")}:`),
      !withheld && (text ? terminal(text) : note("It is empty.")),
      withheld &&
        name === "stderr" &&
        tail && [note("The schedd kept this much of the last attempt's:"), terminal(tail)],
    );
  return card("output", "Output", null, streams.map(stream));
}

function terminal(text) {
  return h(".terminal", { tabindex: 0 }, h("pre", text));
}
