// The drawing of a DAG, which the server has laid out in columns and rows.

import { STATES, stateBar } from "./batches.js";
import { card, h, note, svg } from "./dom.js";
import { counted, number, sum } from "./format.js";

const BOX_PX = { width: 148, height: 54 };
const COLUMN_PX = 196;
const ROW_PX = 64;

export function dagCard({ drawing, note: caveat }, hue) {
  const present = STATES.filter((state) => drawing?.boxes.some((box) => box.counts[state]));
  return card(
    `dag.${hue}`,
    "Nodes and dependencies",
    h(
      "ul.legend",
      present.map((state) => h("li", h(`i.key.${state}`), state)),
    ),
    drawing?.boxes.length > 0 && h(".scrolls", { tabindex: 0 }, picture(drawing)),
    caveat && note(caveat),
  );
}

function picture({ boxes, lines, rows }) {
  const width = Math.max(...boxes.map((box) => box.column)) * COLUMN_PX + BOX_PX.width;
  const height = Math.ceil(rows * ROW_PX);
  return h(
    ".drawing",
    { style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": "true" }, svg("path", { d: lines.map(curve).join(" ") })),
    boxes.map(box),
  );
}

function curve([column, fromRow, toRow, passes]) {
  const [left, right] = [column * COLUMN_PX + BOX_PX.width, (column + 1) * COLUMN_PX];
  const [middle, from, to] = [(left + right) / 2, fromRow * ROW_PX, toRow * ROW_PX];
  const ending = passes ? `h${BOX_PX.width}` : "m-5 -3.5l5 3.5l-5 3.5";
  return `M${left} ${from}C${middle} ${from} ${middle} ${to} ${right - 6} ${to}h6${ending}`;
}

function box({ label, counts, job, column, row }) {
  const present = STATES.filter((state) => counts[state]);
  const total = sum(present, (state) => counts[state]);
  const tally = present.map((state) => `${number(counts[state])} ${state}`).join(", ");
  const trouble = ["failed", "held"].find((state) => counts[state]);
  const ofGroup = trouble
    ? `${number(counts[trouble])} of ${number(total)} ${trouble}`
    : `${number(counts.done)} of ${number(total)} done`;
  return h(
    `${job ? "a" : "div"}.box${trouble ? `.has-${trouble}` : ""}${total > 1 ? ".group" : ""}`,
    {
      href: job && `#/job/${job}`,
      title: `${label}\n${counted(total, "node")}: ${tally}`,
      style: {
        left: `${column * COLUMN_PX}px`,
        top: `${row * ROW_PX - BOX_PX.height / 2}px`,
        width: `${BOX_PX.width}px`,
        height: `${BOX_PX.height}px`,
      },
    },
    h("span.name", label),
    stateBar(counts, total),
    h(".detail", total > 1 ? ofGroup : present[0]),
  );
}
