// The table of cases. Its search, filters, order and page live in the address.

const PAGE_ROWS = 50;
const FILTERED = ["op", "soc", "provider", "kind"];
const SEARCHED = ["case_name", "case_id", "op", "dtype", "shapes", "reason", "diagnosis", "row_id", "groups"];

const searchText = once(() =>
  allRows.map((row) => SEARCHED.map((name) => cases[name][row] ?? "").join("\n").toLowerCase()),
);

const STATUS_GROUPS = new Map([
  ["failing", (row) => data.failing.includes(cases.status[row])],
  ["regressed", (row) => cases.regressed[row]],
  ["flaky", (row) => cases.flaky[row]],
  ...["status", "precision", "latency"].map((kind) => [kind, (row) => cases.regressed[row].includes(kind)]),
]);

/** Unless a column is chosen, what is wrong comes first. */
const troubles = (row) => 2 * data.failing.includes(cases.status[row]) + Boolean(cases.regressed[row]);

function matchingRows(query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const tests = words.map((word) => (row) => searchText()[row].includes(word));
  for (const name of ["status", ...FILTERED]) {
    const wanted = query.get(name);
    const group = name === "status" && STATUS_GROUPS.get(wanted);
    if (wanted) tests.push(group || ((row) => cases[name][row] === wanted));
  }
  const rows = allRows.filter((row) => tests.every((test) => test(row)));
  if (!Object.hasOwn(cases, query.get("sort"))) return rows.sort((a, b) => troubles(b) - troubles(a));
  const column = cases[query.get("sort")];
  const sign = query.has("descending") ? -1 : 1;
  const order = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
  return rows.sort((a, b) => order(column[a], column[b]));
}

function tableRow(row) {
  const cell = (text, style) => element("td", { class: style, title: text }, text);
  const name = cases.case_name[row] || cases.row_id[row];
  const regressed = ["precision", "latency"].filter((kind) => cases.regressed[row].includes(kind));
  return element(
    "tr",
    {},
    element("td", { title: cases.reason[row] }, pill(cases.status[row])),
    element(
      "td",
      { title: name },
      ...regressed.flatMap((kind) => [pill(kind), " "]),
      element("a", { href: linkTo(row) }, name),
    ),
    cell(cases.op[row], "muted"),
    cell(cases.dtype[row], "muted"),
    cell(cases.place[row], "muted"),
    cell(cases.provider[row], "muted"),
    cell(figure(cases.error_ratio[row]), "number"),
    cell(latencyOf(cases.latency_us[row], cases.cycles[row]), "number"),
    cell(times(cases.speedup[row]), "number"),
  );
}

function showCases(query) {
  for (const field of byId("filters").elements) {
    const value = query.get(field.name) ?? "";
    if (field.value !== value) field.value = value;
  }
  const rows = matchingRows(query);
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_ROWS));
  const page = Math.min(pages, Math.max(1, parseInt(query.get("page"), 10) || 1));
  const first = (page - 1) * PAGE_ROWS;
  const shown = rows.slice(first, first + PAGE_ROWS);
  byId("rows").replaceChildren(...shown.map(tableRow));
  byId("no-rows").hidden = rows.length > 0;
  byId("range").textContent = rows.length
    ? `${figure(first + 1)} to ${figure(first + shown.length)} of ${figure(rows.length)}`
    : "";

  const go = (changes) => {
    for (const [name, value] of Object.entries({ page: "", ...changes })) {
      value ? query.set(name, value) : query.delete(name);
    }
    history.replaceState(null, "", `#cases?${query}`);
    showCases(query);
  };
  byId("filters").oninput = ({ target }) => go({ [target.name]: target.value });
  Object.assign(byId("previous"), { disabled: page === 1, onclick: () => go({ page: page - 1 }) });
  Object.assign(byId("next"), { disabled: page === pages, onclick: () => go({ page: page + 1 }) });
  for (const heading of document.querySelectorAll("[data-sort]")) {
    const sorted = heading.dataset.sort === query.get("sort");
    const ascending = sorted && !query.has("descending");
    heading.ariaSort = sorted ? (ascending ? "ascending" : "descending") : null;
    heading.onclick = () => go({ sort: heading.dataset.sort, descending: ascending && 1 });
  }
}

function fillFilters() {
  byId("filters").onsubmit = (event) => event.preventDefault();
  for (const name of ["status", ...FILTERED]) {
    const values = [...new Set(cases[name])].filter(Boolean).sort();
    for (const value of values) byId("filters").elements[name].add(new Option(value, value));
  }
}
