// Calls that wait for approval, and questions that wait for an answer.

import { Reader, get, jobPath, parse, post } from "./api.js";
import { h } from "./dom.js";
import { json, moment } from "./format.js";
import { empty, icon, jobLink, notice, submitting } from "./parts.js";

export function inboxPage(context) {
  const inbox = new Reader(context, () => get("inbox"), 2000);
  return (offline) => {
    const { requests, more } = inbox.value ?? {};
    return h(
      "div.column",
      h("div.heading", h("h1", "Inbox")),
      notice("failed", !offline && inbox.error),
      requests?.length === 0 &&
        h(
          "div.card",
          empty("Nothing waits for you", "Approvals and questions from all jobs come here."),
        ),
      requests?.map((request) =>
        requestCard(request, jobLink(request.job, request.node, request.goal ?? request.job)),
      ),
      more && h("p.quiet", "More will show as these are answered."),
    );
  };
}

/** The arguments that differ from the waiting call's. */
function changes(before, text) {
  if (text === json(before)) return null;
  let after;
  try {
    after = parse(text);
  } catch (error) {
    throw new Error(`the arguments are not valid JSON: ${error.message}`);
  }
  if (after?.constructor !== Object) throw new Error("the arguments must be a JSON object");
  const removed = Object.keys(before).find((name) => !(name in after));
  if (removed) throw new Error(`"${removed}" can be changed, but not taken out`);
  const changed = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(after).filter(changed));
}

export function requestCard({ job, node, action, input, needs, reason, since, expires_at }, link) {
  async function send({ command, ...fields }, output) {
    const extra = {
      approve: command === "approve" && { input: changes(input, fields.input) },
      reject: { reason: fields.reason || null },
      answer: { text: fields.text },
    };
    const { queued } = await post(`${jobPath(job)}/${command}`, { node, ...extra[command] });
    if (queued) output.textContent = "Sent. It takes effect once a Coordinator runs.";
  }
  // The second half of a double click could land on the next request, which has moved up.
  const onclick = (event) => event.detail < 2;
  const button = (selector, value, label) =>
    h(selector, { name: "command", value, onclick }, label);
  const question = needs === "answer";
  const when = `since ${moment(since)}${expires_at ? `, expires ${moment(expires_at)}` : ""}`;
  return h(
    "form.card.request",
    {
      key: `${job} ${node} ${since}`,
      onsubmit: submitting(send),
      "aria-label": `Request of ${node}`,
    },
    h(
      "header",
      icon("waiting"),
      h("h2", question ? "A question" : ["Approve ", h("code", action), "?"]),
      h("small", `${node} · ${when}`),
    ),
    link && h("p", link),
    h(question ? "p.question" : "p.quiet", reason),
    !question && h("pre", json(input)), // never cut: this is the call that will run
    !question &&
      h(
        "details",
        h("summary", "Change the arguments"),
        h("textarea", { name: "input", rows: 6, "aria-label": "Arguments" }, json(input)),
      ),
    // Enter in the text field presses the first button, so that one must never be Approve.
    h(
      "footer",
      question
        ? [
            h("input", {
              name: "text",
              required: true,
              placeholder: "Your answer",
              "aria-label": "Your answer",
            }),
            button("button.primary", "answer", "Answer"),
          ]
        : [
            h("input", { name: "reason", placeholder: "Reason to reject", "aria-label": "Reason" }),
            button("button", "reject", "Reject"),
            button("button.primary", "approve", "Approve"),
          ],
    ),
    h("output"),
  );
}
