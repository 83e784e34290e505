// The pieces that several pages use.

import { jobPath } from "./api.js";
import { h, render } from "./dom.js";
import { number } from "./format.js";
import { json } from "./json.js";

const LONGEST_TEXT = 20000;
const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const SHAPES = {
  pending: RING,
  running: `${RING}M6.8 5.8v4.4L10.3 8z`,
  waiting: `${RING}M6.5 6v4M9.5 6v4`,
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  interrupted: `${RING}M8 5v3.3M8 11h0`,
  escalated: `${RING}M8 11V5.3M5.8 7.3 8 5l2.2 2.3`,
  cancelled: `${RING}M4 12l8-8`,
  refused: `${RING}M4 12l8-8`,
  skipped: `${RING}M5.5 8h5`,
  theme: `${RING}v12M8 5h4.5M8 8h6M8 11h4.5`,
  leave: "M6 2.5H3v11h3M10.5 5l3 3-3 3M13 8H6.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
};

export const icon = (name, place = {}) =>
  h(
    "svg.icon",
    { viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true", ...place },
    h("path", { d: SHAPES[name] }),
  );
export const iconButton = (name, label, onclick) =>
  h("button.plain", { onclick, title: label, "aria-label": label }, icon(name));
export const pill = (status) => h("span.pill", { class: status }, icon(status), status);
export const notice = (tone, text) =>
  text && h("p.notice", { class: tone, role: tone === "failed" ? "alert" : "status" }, text);
export const empty = (title, ...hint) =>
  h("div.empty", h("strong", title), hint.length > 0 && h("p", hint));
export const section = (title, ...content) => h("section", { key: title }, h("h3", title), content);
export const field = (label, control) => h("label.field", h("span", label), control);
export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(
      ([name, text]) => text && h("div", { key: name }, h("dt", name), h("dd", text)),
    ),
  );

/** `run` is the time of submission. It tells the jobs of one id apart. */
export function jobLink(id, node, text = node ? `${id} › ${node}` : id, run = null) {
  const query = new URLSearchParams({ ...(node && { node }), ...(run && { run }) });
  return h("a", { href: `#/${jobPath(id)}${query.size ? `?${query}` : ""}` }, text);
}

export const userLink = (user) =>
  user && h("a", { href: `#/jobs?${new URLSearchParams({ user })}`, title: "Their jobs" }, user);

/** Columns map a heading to a function of the row. "Cost.right.wide" also gives two classes. */
export function table(rows, key, columns) {
  const cells = Object.entries(columns).map(([name, cell]) => [name.split("."), cell]);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        cells.map(([[title, ...classes]]) => h("th", { class: classes.join(" ") }, title)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          { key: key(row) },
          cells.map(([[, ...classes], cell]) => h("td", { class: classes.join(" ") }, cell(row))),
        ),
      ),
    ),
  );
}

/** A member of what the server sent: text as it is, and anything else as JSON. */
export function value(holder, key) {
  const shown = holder[key];
  return longText(typeof shown === "string" && shown ? shown : json(holder, key));
}

/** It is cut, and can be saved whole. */
export function longText(text) {
  function save() {
    const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    Object.assign(document.createElement("a"), { href, download: "value.txt" }).click();
    URL.revokeObjectURL(href);
  }
  return [
    h("pre", text.slice(0, LONGEST_TEXT)),
    text.length > LONGEST_TEXT &&
      h("button.link", { onclick: save }, `Cut here. Save all ${number(text.length)} characters`),
  ];
}

/** Enter sends, unless it starts a line or ends the composing of a word. */
export const isSendKey = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing;

/** A handler for a form. `send` gets its fields, and what it throws shows in the form's <output>. */
export const submitting = (send) => async (event) => {
  event.preventDefault();
  const form = event.currentTarget;
  if (form.ariaBusy) return;
  const output = form.querySelector("output");
  [form.ariaBusy, output.textContent] = ["true", ""];
  try {
    await send(Object.fromEntries(new FormData(form, event.submitter)), form);
  } catch (error) {
    output.textContent = error.message;
  }
  form.ariaBusy = null;
};

/** Show a form in a dialog, which closes once `send` has succeeded. */
export function ask(title, action, send, ...content) {
  const dialog = document.querySelector("dialog");
  const onsubmit = submitting(async (fields, form) => {
    await send(fields);
    if (form.isConnected) dialog.close(); // or else it shows another form by now
  });
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      event.currentTarget.requestSubmit();
  }
  dialog.onclose = () => dialog.open || render(dialog); // it may hold secrets
  render(dialog);
  render(
    dialog,
    h(
      "form",
      { onsubmit, onkeydown },
      h("h2", { id: "dialog-title" }, title),
      content,
      h("output"),
      h(
        "footer",
        h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
        h("button.primary", action),
      ),
    ),
  );
  dialog.showModal();
}
