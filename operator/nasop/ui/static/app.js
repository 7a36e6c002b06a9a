// Links, forms and buttons. The server makes each view, and this script puts it in place.

import { element } from "./dom.js";
import { ask } from "./server.js";
import { change, go, show } from "./view.js";
import "./chart.js";
import "./table.js";

const outcome = document.getElementById("outcome");

function tell(messages, failures = []) {
  const lines = (texts, className) => texts.map((text) => element("p", { className }, text));
  const dismiss = element("button", { type: "button", onclick: () => outcome.replaceChildren() }, "Dismiss");
  outcome.replaceChildren(element("div", {}, ...lines(messages, ""), ...lines(failures, "mistake")), dismiss);
}

const underWay = new WeakSet();
async function act(form) {
  if (underWay.has(form) || (form.dataset.question && !confirm(form.dataset.question))) return;
  const dialog = form.closest("dialog");
  underWay.add(form); // or a double click would add a point twice
  try {
    const body = new URLSearchParams(new FormData(form));
    const { messages, failures } = await ask(form.getAttribute("action"), { method: "POST", body });
    dialog?.close();
    tell(messages, failures);
    show();
  } catch (error) {
    if (dialog) dialog.querySelector(".mistake").textContent = error.message;
    else tell([], [error.message]);
  } finally {
    underWay.delete(form);
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.method === "post") return act(form);
  const values = Object.fromEntries(new FormData(form));
  change({ ...values, page: "" });
});

addEventListener("input", ({ target }) => {
  const isCleared = target.type === "search" && !target.value;
  const isOff = target.type === "checkbox" && !target.checked;
  if (isCleared || "choice" in target.dataset) change({ [target.name]: isOff ? "" : target.value });
});

addEventListener("click", async (event) => {
  const target = event.target.closest("a[href], button");
  if (target?.localName === "a") {
    const isElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || target.download;
    if (isElsewhere || target.origin !== location.origin) return;
    event.preventDefault();
    go(target.href);
  } else if (target?.dataset.open) {
    const dialog = document.getElementById(target.dataset.open);
    dialog.querySelector(".mistake").textContent = "";
    dialog.showModal();
  } else if (target?.hasAttribute("data-close")) {
    target.closest("dialog").close();
  } else if (target?.hasAttribute("data-copy")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    tell(["Copied."]);
  }
});

addEventListener("keydown", (event) => {
  const filter = document.getElementById("filter");
  if (event.key === "Escape") outcome.replaceChildren();
  if (event.key !== "/" || !filter || event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  filter.focus();
});

// A large run's first filter takes the longest, so the server gets one while the user types.
addEventListener("focusin", ({ target }) => {
  if (target.id === "filter") ask(`${location.pathname}?filter=number%3D0`).catch(() => {});
});

addEventListener("popstate", () => go(location.href));
