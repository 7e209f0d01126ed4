// Users: their jobs, and the cores that they have against those that they are entitled to.

import { card, h, note, percent, showMore, table } from "./dom.js";
import { number, rounded } from "./format.js";

const FIRST_SHOWN = 8;

export function usersCard({ rows, total, has_negotiator }, cores, choices) {
  const domains = new Set(rows.map((row) => row.name.split("@").at(-1)));
  const whole = Math.max(cores, 1, ...rows.flatMap((row) => [row.cores, row.fair_share]));
  const row = (user) => [
    h("span.name", { title: user.name }, domains.size > 1 ? user.name : user.name.replace(/@[^@]*$/, "")),
    user.priority !== null && share(user, whole),
    number(user.jobs.running),
    number(user.jobs.idle),
    h(user.jobs.held ? "span.is-held" : "span", number(user.jobs.held)),
    user.priority !== null && rounded(user.priority),
  ];
  const priority = h("span", { title: "It grows with recent usage. Lower is better." }, "Priority");
  return card(
    "users",
    "Users and fair share",
    [
      h("ul.legend", h("li", h("i.key.used"), "cores now"), h("li", h("i.key.mark"), "fair share")),
      showMore("users", choices, rows.length - FIRST_SHOWN),
    ],
    rows.length
      ? table(
          ["User", "Cores", "Running", "Idle", "Held", priority],
          (choices.users ? rows : rows.slice(0, FIRST_SHOWN)).map(row),
        )
      : note("Nobody has submitted a job."),
    !has_negotiator && note("The negotiator is away, so shares and priorities are not known."),
    choices.users > 0 && total > rows.length && note(`Of ${number(total)}. condor_userprio lists them all.`),
  );
}

function share({ cores, fair_share }, whole) {
  return h(
    ".share",
    h(
      ".meter",
      h("i.used", { style: { width: percent(cores, whole) } }),
      fair_share > 0 && h("i.mark", { style: { left: percent(fair_share, whole) } }),
    ),
    h(".detail", rounded(cores), fair_share > 0 && `, share ${rounded(fair_share)}`),
  );
}
