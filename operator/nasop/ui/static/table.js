// The table of trials. The server sorts, filters and pages; DataTables gives the controls.

import { jQuery } from "./datatables.js";
import { element } from "./dom.js";
import { change } from "./view.js";

const DataTable = jQuery.fn.dataTable;

class Table extends HTMLElement {
  #json = "";
  #page = null;
  #api = null;
  #isDrawing = false;
  #picked = [];
  #comparison = element("p", { className: "note", role: "status" });

  disconnectedCallback() {
    this.#api?.destroy();
    this.#api = null;
  }

  update() {
    if (this.dataset.page === this.#json) return;
    const before = this.#page;
    this.#page = JSON.parse((this.#json = this.dataset.page));
    const { columns, sort, page } = this.#page;
    const sorted = columns.findIndex(({ name }) => name === sort.replace(/^-/, ""));
    const order = [[sorted, sort.startsWith("-") ? "desc" : "asc"]];
    const focused = this.contains(document.activeElement) && document.activeElement.id;
    this.#isDrawing = true;
    if (JSON.stringify(columns) !== JSON.stringify(before?.columns)) this.#build(order);
    else this.#api.order(order).draw(false);
    if (this.#api.page() !== page) this.#api.page(page).draw(false);
    this.#isDrawing = false;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  #build(order) {
    const { columns, length } = this.#page;
    const titles = columns.map(({ title }) => element("th", { scope: "col" }, title));
    const table = element("table", { ariaLabel: "Trials" }, element("thead", {}, element("tr", {}, ...titles)));
    this.#api?.destroy();
    this.replaceChildren(this.#comparison, table);
    this.#showPicked();
    this.#api = new DataTable(table, {
      serverSide: true,
      ajax: (request, answer) => this.#answer(request, answer),
      columns: columns.map((_, index) => ({
        data: null,
        type: "string",
        orderSequence: ["asc", "desc"],
        render: (_, purpose, row) => (purpose === "display" ? this.#cell(row, index) : ""),
      })),
      order,
      orderMulti: false,
      pageLength: length,
      autoWidth: false,
      searching: false,
      layout: { topStart: null, topEnd: null },
      language: {
        entries: { _: "trials", 1: "trial" },
        emptyTable: "There are no trials yet. They appear here as the search makes them.",
        zeroRecords: "No trial is selected. Change the filter, or choose Show all.",
      },
    });
  }

  // What the user asks for goes into the URL, and comes back through `update`.
  #answer({ draw, start, length, order: [{ column, dir }] }, answer) {
    const { rows, total, selected, columns } = this.#page;
    if (this.#isDrawing) {
      answer({ draw, data: rows, recordsTotal: total, recordsFiltered: selected });
      return;
    }
    const sort = (dir === "desc" ? "-" : "") + columns[column].name;
    this.#json = "";
    change({ sort: sort === "rank" ? "" : sort, page: start ? start / length + 1 : "" });
  }

  #cell({ number, state, marks, cells }, index) {
    const name = this.#page.columns[index].name;
    if (name === "state") return element("span", { className: `state ${state}` }, cells[index]);
    if (name !== "number") return element("span", {}, cells[index]);
    const pick = element("input", {
      type: "checkbox",
      id: `pick-${number}`,
      ariaLabel: `Compare trial ${number}`,
      checked: this.#picked.includes(number),
      onchange: () => this.#pick(number, pick.checked),
    });
    const link = element("a", { id: `trial-${number}`, href: `${this.dataset.url}/trials/${number}` }, cells[index]);
    const labels = marks.map((mark) => element("span", { className: "mark" }, mark));
    return element("span", { className: "trial" }, pick, link, ...labels);
  }

  #pick(number, isPicked) {
    const others = this.#picked.filter((each) => each !== number);
    this.#picked = isPicked ? [...others, number].slice(-2) : others;
    for (const box of this.querySelectorAll("input:checked")) {
      box.checked = this.#picked.some((each) => box.id === `pick-${each}`);
    }
    this.#showPicked();
  }

  #showPicked() {
    const [a, b] = this.#picked;
    const { run } = this.dataset;
    const href = `/compare?${new URLSearchParams({ a: run, "trial-a": a, b: run, "trial-b": b })}`;
    this.#comparison.replaceChildren(
      b === undefined
        ? "Tick two trials to compare them."
        : element("a", { href }, element("strong", {}, `Compare trials ${a} and ${b}`)),
    );
  }
}

customElements.define("nasop-table", Table);
