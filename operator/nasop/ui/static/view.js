// Shows the view that the URL names, and keeps it up to date.

import { element, parsed, patchChildren } from "./dom.js";
import { ask } from "./server.js";

const POLL_MILLISECONDS = 1000;
const NOTICED_MILLISECONDS = 300;
const FAILURES = {
  0: ["No connection", "Start it again with the same port."],
  400: ["This address makes no sense", "Mend it, or start from the list of experiments."],
  403: ["Not allowed", "Start a nasop ui of your own."],
  404: ["Not found", "Check the name and --store. A run appears here as soon as it has started."],
  502: ["This cannot be read", "Check the store or the cluster, and your credentials for it."],
  other: ["Something went wrong", "The terminal in which nasop ui runs has the details."],
};

const main = document.querySelector("main");
const outage = document.getElementById("outage");
const waiting = document.getElementById("waiting");
let shownPath = null;
let latest = 0;
let timer;

export function go(url) {
  const target = new URL(url, location);
  if (target.href !== location.href) history.pushState(null, "", target);
  main.ariaBusy = "true";
  setTimeout(() => (waiting.hidden = main.ariaBusy === "false"), NOTICED_MILLISECONDS);
  return show();
}

// An empty value is left out.
export function change(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return go(url);
}

export async function show() {
  clearTimeout(timer);
  const own = ++latest;
  const began = performance.now();
  const { pathname, search } = location;
  try {
    const html = await ask(pathname + search);
    await customElements.whenDefined("nasop-table"); // the last of them
    if (own !== latest) return;
    place(parsed(html), pathname);
    outage.hidden = true;
  } catch (error) {
    if (own !== latest) return;
    fail(error, pathname);
  }
  main.ariaBusy = "false";
  waiting.hidden = true;
  for (const widget of main.querySelectorAll("nasop-table, [data-source]")) widget.update();
  // A large run that is slow to read is asked less often.
  timer = setTimeout(poll, Math.max(POLL_MILLISECONDS, 2 * (performance.now() - began)));
}

function poll() {
  if (document.hidden) document.addEventListener("visibilitychange", show, { once: true });
  else show();
}

function place(content, path) {
  const title = content.getElementById("head").dataset.title;
  // The tabs of a run share their title, and keep what they have in common.
  const runOf = (each) => each?.split("/").slice(0, 5).join("/");
  const isNew = `${title} · nasop` !== document.title || runOf(path) !== runOf(shownPath);
  document.title = `${title} · nasop`;
  if (isNew) main.replaceChildren(content);
  else patchChildren(main, content);
  if (isNew && shownPath) {
    scrollTo(0, 0);
    main.querySelector("h1").focus({ preventScroll: true });
  }
  shownPath = path;
}

// What has been shown stays, unless it is gone.
function fail(error, path) {
  const [title, advice] = FAILURES[error.status] ?? FAILURES.other;
  const what = `${advice} This page goes on trying.`;
  outage.hidden = path !== shownPath || error.status === 404;
  if (!outage.hidden) {
    const text = `${error.message} ${what}`;
    if (outage.textContent !== text) outage.textContent = text;
    return;
  }
  const panel = element(
    "section",
    { className: "wide empty", id: "failure", role: "alert" },
    element("h1", {}, title),
    element("p", { className: "mistake" }, error.message),
    element("p", {}, what),
    element("a", { href: "/" }, "All experiments"),
  );
  patchChildren(main, element("div", {}, panel));
  document.title = `${title} · nasop`;
  shownPath = null;
}

show(); // at once, so that the server reads the run while the table's library is set up
