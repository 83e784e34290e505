// The frame of every page: signing in, the address, the header and the shortcuts.
//
// A page is a function of {signal, redraw, query, go, path}. It starts its readers, and returns the
// function that describes it.

import { Reader, accepts, get, token } from "./api.js";
import { followUp, unsettled } from "./commands.js";
import { h, render } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { inboxPage } from "./inbox.js";
import { jobPage } from "./job.js";
import { askForJob, jobsPage } from "./jobs.js";
import { field, icon, iconButton, notice, submitting } from "./parts.js";
import { watchingMoves } from "./requests.js";
import { listenFor } from "./shortcuts.js";

const PAGES = { jobs: jobsPage, inbox: inboxPage, fleet: fleetPage };
const root = document.documentElement;
const OLD_LINK = "That link's token is not this dashboard's. Each start makes a new one.";
const REFUSED = "The dashboard no longer takes your token. It has probably been restarted.";
let leaving, status, name, describe, signInFault;

async function open() {
  if (location.hash.startsWith("#token=")) {
    const [given, own] = [location.hash.slice("#token=".length), token.get()];
    history.replaceState(null, "", "#/jobs");
    if (!own) token.set(given);
    const refused = (await accepts(given)) === false;
    token.set(refused ? own : given);
    signInFault = refused && OLD_LINK;
  }
  leaving?.abort();
  document.querySelector("dialog").close(); // it was opened for the page that is left
  const { signal } = (leaving = new AbortController());
  if (!token.get()) return render(document.getElementById("app"), signIn());
  const [path, search] = location.hash.slice(2).split("?");
  const [first, id] = path.split("/");
  const query = new URLSearchParams(search);
  function go(changes) {
    for (const [key, value] of Object.entries(changes))
      value ? query.set(key, value) : query.delete(key);
    if (signal.aborted) return;
    history.replaceState(null, "", `#/${path}${query.size ? `?${query}` : ""}`);
    redraw();
  }
  const redraw = () => signal.aborted || draw();
  const context = { signal, redraw, query, go, path };
  name = Object.hasOwn(PAGES, first) ? first : "jobs";
  const last = { value: status?.value, error: status?.error };
  status = Object.assign(new Reader(context, readStatus, 3000), last);
  describe = (id ? jobPage : PAGES[name])(context);
  draw();
  scrollTo(0, 0);
  document.querySelector("main").focus({ preventScroll: true });
}

async function readStatus() {
  const read = await get("status", 6);
  await followUp();
  return read;
}

const draw = () => watchingMoves(drawFrame);

function drawFrame() {
  const { namespace, coordinator, requests: waiting } = status.value ?? {};
  const link = (page, title, badge) =>
    h(
      "a",
      { href: `#/${page}`, "aria-current": page === name && "page" },
      title,
      badge > 0 && h("span.badge", badge),
    );
  document.title = `${waiting ? `(${waiting}) ` : ""}Pentabus`;
  render(
    document.getElementById("app"),
    h(
      "header.top",
      h(
        "a.brand",
        { href: "#/jobs", "aria-label": "Pentabus" },
        h("img", { src: "icon.svg", alt: "" }),
        h("span.wide", "Pentabus"),
      ),
      h("nav", link("jobs", "Jobs"), link("inbox", "Inbox", waiting), link("fleet", "Fleet")),
      namespace &&
        h(
          "span.namespace.wide",
          { class: coordinator && !status.error ? "done" : "failed", title: "Namespace" },
          namespace,
        ),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", signOut),
      h(
        "button.primary",
        { onclick: newJob, "aria-label": "New job" },
        icon("plus"),
        h("span.wide", "New job"),
      ),
    ),
    h(
      "main",
      { key: location.hash.split("?")[0], tabindex: -1 },
      describe(status.error),
    ),
    // These float, so that nothing on the page moves when one comes or goes.
    h(
      "div.toasts",
      signInFault &&
        h(
          "p.notice.waiting",
          h("span", `${signInFault} You are still signed in.`),
          iconButton("close", "Dismiss", () => draw((signInFault = null))),
        ),
      status.error
        ? notice("failed", `Not live: ${status.error}. Trying again.`)
        : coordinator === null &&
            notice(
              "waiting",
              "No Coordinator is running, so jobs and answers wait. Start the fleet: pentabus up",
            ),
      unsettled(draw),
    ),
  );
}

function signIn() {
  async function send(fields) {
    const taken = await accepts(fields.token.trim());
    if (taken === null) throw new Error("the dashboard's server does not answer");
    if (!taken) throw new Error("that is not this dashboard's token");
    token.set(fields.token.trim());
    signInFault = null;
    open();
  }
  return h(
    "main.gate",
    h(
      "form.card",
      { onsubmit: submitting(send) },
      h("h1.brand", h("img", { src: "icon.svg", alt: "" }), "Pentabus"),
      h(
        "p.quiet",
        "Open the link that ",
        h("code", "pentabus dashboard"),
        " printed, or enter ",
        h("code", "PENTABUS_DASHBOARD_TOKEN"),
        ".",
      ),
      notice("waiting", signInFault),
      field(
        "Token",
        h("input", {
          name: "token",
          type: "password",
          autocomplete: "current-password",
          required: true,
          autofocus: true,
          pattern: "\\s*[!-~]+\\s*",
        }),
      ),
      h("output"),
      h("button.primary", "Sign in"),
    ),
  );
}

function signOut() {
  token.set(null);
  open();
}

function switchTheme() {
  const dark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("pentabus.theme", (root.dataset.theme = dark ? "light" : "dark"));
}

const newJob = () => askForJob(status.value?.agents ?? []);
listenFor({
  j: () => (location.hash = "#/jobs"),
  i: () => (location.hash = "#/inbox"),
  f: () => (location.hash = "#/fleet"),
  n: () => token.get() && newJob(),
  "/": () => document.querySelector("[type=search]")?.focus(),
});
addEventListener("refused", () => signOut((signInFault ||= REFUSED)));
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", () => dispatchEvent(new Event("stale")));
root.dataset.theme = localStorage.getItem("pentabus.theme") ?? "";
open();
