// Parts of a view that load by themselves, so that a slow one holds up no other.

import { element, painted, parsed, patchChildren } from "./dom.js";
import { ask } from "./server.js";

export class Widget extends HTMLElement {
  hasTried = false;
  #shown = null;
  #isLoading = false;

  // It is busy until it shows what the view last asked for.
  async update() {
    const { source, version } = this.dataset;
    const wanted = `${source} ${version}`;
    if (wanted === this.#shown && version !== "live") return;
    this.ariaBusy = String(wanted !== this.#shown);
    if (this.#isLoading || !this.isReady()) return;
    this.#isLoading = true;
    try {
      await painted(); // the rest of the view goes first
      const answer = await this.load(source);
      if (source === this.dataset.source && this.isReady()) {
        await this.draw(answer);
        this.#shown = wanted;
      }
    } catch (error) {
      if (error.status !== 0) this.fail(`${error.message} This page goes on trying.`);
      return;
    } finally {
      this.#isLoading = false;
      this.hasTried = true;
      for (const part of document.querySelectorAll("nasop-part")) part.hasTried || part.update();
    }
    this.ariaBusy = String(this.#shown !== `${this.dataset.source} ${this.dataset.version}`);
    if (source !== this.dataset.source) this.update();
  }

  load(source) {
    return ask(source);
  }

  isReady() {
    return this.isConnected;
  }
}

class Part extends Widget {
  connectedCallback() {
    this.replaceChildren(element("p", { className: "note" }, "Loading…"));
  }

  // Working it out would slow the charts that are in sight.
  isReady() {
    return super.isReady() && ![...document.querySelectorAll("nasop-chart")].some((chart) => chart.isAwaited);
  }

  draw(html) {
    patchChildren(this, parsed(html));
  }

  fail(message) {
    this.replaceChildren(element("p", { className: "mistake" }, message));
  }
}

class Log extends Widget {
  #note = element("p", { className: "note" }, "Loading…");
  #text = element("pre", { className: "scrolling", tabIndex: 0, role: "group", hidden: true });

  connectedCallback() {
    this.#text.ariaLabel = this.dataset.label;
    this.replaceChildren(this.#note, this.#text);
  }

  draw({ text, note }) {
    const box = this.#text;
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 30;
    const known = box.textContent;
    if (!text.startsWith(known)) box.textContent = text;
    else if (text !== known) box.append(text.slice(known.length)); // which keeps what is marked
    box.hidden = !text;
    this.#note.textContent = note;
    if (isAtEnd) box.scrollTop = box.scrollHeight;
  }

  fail(message) {
    this.#note.textContent = message;
  }
}

customElements.define("nasop-part", Part);
customElements.define("nasop-log", Log);
