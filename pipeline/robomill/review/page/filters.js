// Which rows the list shows: the search, the facets, the ranges of measures, and SQL.

import { get } from "./api.js";
import { catalog, measureOf, outcomeOf } from "./catalog.js";
import { $, element, figure, fill, messageOf } from "./dom.js";
import { Spread } from "./spread.js";

const MOST_CHOICES = 12;
/** @type {Record<string, (row: Row) => string[]>} */
const FACETS = {
  Status: (row) => [row.status],
  Review: (row) => [row.reviewed ? "reviewed" : "not reviewed"],
  Findings: (row) => (row.codes.length ? row.codes : ["none"]),
  Edits: (row) => {
    const fields = Object.keys(row.edit).filter((name) => name !== "reviewed");
    return [...(fields.length ? fields : ["none"]), ...(row.is_pending ? ["not built"] : [])];
  },
  Tags: (row) => (row.tags.length ? row.tags : ["none"]),
  Source: (row) => [row.source],
  Side: (row) => [row.side ?? "none"],
  Success: (row) => [outcomeOf(row) ?? "unknown"],
  Task: (row) => [row.task || "none"],
};

/** @type {Record<string, Set<string>>} */
const chosen = Object.fromEntries(Object.keys(FACETS).map((name) => [name, new Set()]));
/** @type {Map<string, Spread>} */
const spreads = new Map();
const unfolded = new Set();
let sql = ""; // As it was last entered.
/** @type {Set<string> | null} */
let bySql = null;
let sqlTurn = 0;
let changed = () => {};

/** @param {() => void} onChange */
export function startFilters(onChange) {
  changed = onChange;
  $("#search").oninput = changed;
  $("#where").onsubmit = (event) => {
    event.preventDefault();
    sql = $("#sql").value.trim();
    askSql().then(changed);
  };
  $("#clear-filters").onclick = () => restoreFilters(new URLSearchParams()).then(changed);
}

/** The filters as parts of the address. */
export const filterAddress = () => [
  ["search", $("#search").value],
  ["sql", sql],
  ...Object.entries(chosen).flatMap(([name, values]) => [...values].map((one) => [name, one])),
  ...[...spreads].map(([name, spread]) => [name, spread.range]),
];

/** @param {URLSearchParams} parts */
export function restoreFilters(parts) {
  for (const name of catalog.about.measures) {
    const spread = spreads.get(name) ?? new Spread(name, $("#spreads"), changed);
    spread.range = parts.get(name) ?? "";
    spreads.set(name, spread);
  }
  for (const name in chosen) chosen[name] = new Set(parts.getAll(name));
  $("#search").value = parts.get("search") ?? "";
  $("#sql").value = sql = parts.get("sql") ?? "";
  return askSql();
}

/** Resolves to whether there is a condition. */
export async function askSql() {
  const turn = ++sqlTurn;
  const found = sql ? await get("where", { sql }).catch(messageOf) : null;
  // The answer to an earlier condition may come later.
  if (turn === sqlTurn) {
    const isRefused = typeof found === "string";
    bySql = found === null ? null : new Set(isRefused ? [] : found);
    $("#sql-problem").textContent = isRefused ? found : "";
  }
  return bySql !== null;
}

/** Return the rows that pass, and redraw each filter for the rows that pass all the others. */
export function filteredRows() {
  const tests = activeTests();
  /** @param {string | null} own */
  const passing = (own) => {
    const others = [...tests].filter(([name]) => name !== own).map(([, test]) => test);
    return catalog.rows.filter((row) => others.every((test) => test(row)));
  };
  const rows = passing(null);
  /** @param {string} name */
  const rowsFor = (name) => (tests.has(name) ? passing(name) : rows);
  const focused = document.activeElement?.getAttribute("data-choice");
  fill(
    $("#facets"),
    Object.keys(FACETS).map((name) => facet(name, rowsFor(name))),
  );
  for (const box of $("#facets").querySelectorAll("input")) {
    if (box.dataset.choice === focused) box.focus();
  }
  for (const [name, spread] of spreads) spread.show(catalog.rows, rowsFor(name));
  $("#clear-filters").hidden = !tests.size;
  return rows;
}

function activeTests() {
  /** @type {Map<string, (row: Row) => boolean>} */
  const tests = new Map();
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) {
    tests.set("the search", (row) => {
      const parts = [
        row.task,
        row.edit.note,
        row.label,
        row.recording,
        row.id,
        row.tags,
        row.codes,
      ];
      const text = parts.flat().join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }
  if (bySql) tests.set("the condition", (row) => Boolean(bySql?.has(row.key)));
  for (const [name, values] of Object.entries(chosen)) {
    if (values.size) tests.set(name, (row) => FACETS[name](row).some((v) => values.has(v)));
  }
  for (const [name, spread] of spreads) {
    if (spread.isSet) tests.set(name, (row) => spread.admits(measureOf(row, name)));
  }
  return tests;
}

/** @type {(name: string, rows: Row[]) => Content} */
function facet(name, rows) {
  const own = chosen[name];
  const counts = new Map([...own].map((value) => [value, 0]));
  for (const row of rows) {
    for (const value of FACETS[name](row)) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  if (counts.size < 2 && !own.size && !["Status", "Review"].includes(name)) return null;
  const ranked = [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
  const most = unfolded.has(name) ? 500 : MOST_CHOICES;
  const shown = ranked.filter(([value], at) => at < most || own.has(value));
  const rest = ranked.length - shown.length;
  const unfold = { onclick: () => unfolded.add(name) && changed(), disabled: unfolded.has(name) };
  return element(
    "fieldset",
    {},
    element("legend", {}, name),
    shown.map(([value, count]) => choice(name, value, count)),
    rest && element("button.link", unfold, `${figure(rest)} more`),
  );
}

/** @type {(name: string, value: string, count: number) => Content} */
function choice(name, value, count) {
  const own = chosen[name];
  const box = element("input", { type: "checkbox", checked: own.has(value) });
  box.dataset.choice = `${name}/${value}`;
  box.onchange = () => (own.delete(value) || own.add(value)) && changed();
  const text = element("span.clipped", { title: value }, value);
  return element("label", {}, box, text, element("span.quiet", {}, figure(count)));
}
