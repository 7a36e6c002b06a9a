// A chart. It is drawn only near the window, and a box dragged in it goes into the URL.

import { element, painted } from "./dom.js";
import { plot } from "./plot.js";
import { change, go } from "./view.js";
import { Widget } from "./widgets.js";

// plotly holds up the page while it is set up, so the text and the table come first.
let library;
function loadLibrary() {
  library ??= new Promise((onload, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The charts' script could not be loaded."));
    };
    document.head.append(element("script", { src: "/static/plotly.js", onload, onerror }));
  });
  return library;
}

// One chart at a time, each after a paint, so that the page answers in between.
let queue = Promise.resolve();
function inTurn(work) {
  const turn = queue.then(painted).then(work);
  queue = turn.catch(() => {});
  return turn;
}

const nearness = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      target.isNear = isIntersecting;
      target.update();
    }
  },
  { rootMargin: "200px" },
);

// Drawing anew would end a drag.
let dragged = null;
addEventListener("pointerdown", ({ target }) => (dragged = target.closest?.("nasop-chart")), true);
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragged = null), true);
addEventListener("theme", () => document.querySelectorAll("nasop-chart").forEach((each) => each.redraw()));

class Chart extends Widget {
  isNear = null; // not known yet
  #title = element("h2");
  #note = element("p", { className: "note" }, "Loading…");
  #place = element("div", { className: "chart", role: "group" });
  #figure = null;
  #isWired = false;
  #draws = 0;

  connectedCallback() {
    this.#place.style.height = `${this.dataset.height}px`;
    this.replaceChildren(this.#title, this.#note, this.#place);
    nearness.observe(this);
  }

  disconnectedCallback() {
    nearness.unobserve(this);
    globalThis.Plotly?.purge(this.#place);
  }

  isReady() {
    return this.isConnected && this.isNear && dragged !== this;
  }

  get isAwaited() {
    return this.isNear !== false && !this.hasTried;
  }

  async load(source) {
    return (await Promise.all([super.load(source), loadLibrary()]))[0];
  }

  async draw(figure) {
    this.#figure = figure;
    this.#title.textContent = this.#place.ariaLabel = figure.title;
    this.#title.hidden = figure.title === "Slice";
    this.#note.textContent = figure.note;
    this.#place.hidden = !figure.data.length;
    this.#place.style.height = `${figure.layout.height}px`;
    await this.redraw();
  }

  fail(message) {
    this.#note.textContent = message;
  }

  async redraw() {
    if (!this.#figure?.data.length) return;
    await inTurn(async () => {
      if (!this.isConnected) return;
      const { name, source } = this.dataset;
      const isTouch = matchMedia("(pointer: coarse)").matches; // where a drag must scroll
      const layout = {
        ...this.#figure.layout,
        dragmode: isTouch ? false : name ? "select" : "zoom",
        uirevision: `${name ?? source} ${this.#figure.layout.yaxis.type}`, // which keeps the user's zoom
        selectionrevision: ++this.#draws,
        selections: [],
      };
      await plot(this.#place, { data: this.#figure.data, layout }, name ? ["select2d"] : []);
      if (!this.#isWired) this.#wire();
    });
  }

  #wire() {
    this.#isWired = true;
    this.#place.on("plotly_selected", (event) => {
      if (!event?.range) return;
      const box = [...event.range.x, ...event.range.y].map((end) => Number(end.toPrecision(6)));
      change({ in: this.dataset.name, box: box.join(), page: "" });
    });
    this.#place.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (Number.isInteger(customdata)) go(this.dataset.source.replace(/\/chart\?.*/, `/trials/${customdata}`));
    });
  }
}

customElements.define("nasop-chart", Chart);
