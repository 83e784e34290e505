// Calls that wait for approval, and questions that wait for an answer.

import { Reader, get } from "./api.js";
import { h } from "./dom.js";
import { empty, jobLink, notice } from "./parts.js";
import { Requests } from "./requests.js";

/** Jobs may share a goal, so a card also names the job and its user. */
const origin = ({ job, run, node, goal, user }) => [
  jobLink(job, node, goal ?? job, run),
  h("small", goal && ` · job ${job}`, user && ` · for ${user}`),
];

export function inboxPage(context) {
  const inbox = new Reader(context, () => get("inbox"), 2000);
  const desk = new Requests(context, origin);
  return (offline) => {
    const { requests, more } = inbox.value ?? {};
    return h(
      "div.column",
      h("div.heading", h("h1", "Inbox")),
      requests && desk.cards(requests),
      notice("failed", !offline && inbox.error),
      requests?.length === 0 &&
        h(
          "div.card",
          empty("Nothing waits for you", "Approvals and questions from all jobs come here."),
        ),
      more && h("p.quiet", "More will show as these are answered."),
    );
  };
}
