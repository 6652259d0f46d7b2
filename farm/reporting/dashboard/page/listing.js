// A long table. Its search, filters, order and page live in the address.
//
// A list names its `block` of rows, the columns that are `searched`, its `filters` and its `columns`.
// It may have its own function that reads the `rows`.
// A filter has a `name` and a `title`, and may have `groups` of rows besides its column's values.
// A column has the `name` by which it sorts, a `title`, and may have a `cell` that gives its content.

const PAGE_ROWS = 100;

function matchingRows(list, all, query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const text = (row) => (row.text ??= list.searched.map((name) => row[name] ?? "").join("\n").toLowerCase());
  const tests = words.map((word) => (row) => text(row).includes(word));
  for (const { name, groups = [] } of list.filters) {
    const wanted = query.get(name);
    if (wanted) tests.push(groups.find(([value]) => value === wanted)?.[2] ?? ((row) => row[name] === wanted));
  }
  const rows = all.filter((row) => tests.every((test) => test(row)));
  const column = query.get("sort");
  if (!list.columns.some(({ name }) => name === column)) return list.order ? rows.sort(list.order) : rows;
  const sign = query.has("descending") ? -1 : 1;
  const order = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
  return rows.sort((a, b) => order(a[column], b[column]));
}

function showFilters(list, all, query) {
  const form = byId("filters");
  if (form.dataset.of !== list.block) {
    form.dataset.of = list.block;
    const placeholder = "Search by name, row, shape or dtype";
    form.replaceChildren(
      element("input", { type: "search", name: "q", "aria-label": "Search", placeholder, autocomplete: "off" }),
      ...list.filters.map(({ name, title }) => element("select", { name, "aria-label": title })),
    );
  }
  if (form.elements.q.value !== (query.get("q") ?? "")) form.elements.q.value = query.get("q") ?? "";
  for (const { name, title, groups = [] } of list.filters) {
    const values = [...new Set(all.map((row) => row[name]))].filter(Boolean).sort();
    const options = [["", `Any ${title}`], ...groups, ...values.map((value) => [value, value])];
    setOptions(form.elements[name], options, query.get(name));
  }
  form.onsubmit = (event) => event.preventDefault();
  for (const field of form.elements) {
    field[field.name === "q" ? "oninput" : "onchange"] = () => changeView({ [field.name]: field.value, page: "" });
  }
}

function columnTitle({ name, title, style }, query) {
  const heading = element("th", { class: style, "data-sort": name }, element("button", {}, title));
  const sorted = name === query.get("sort");
  const ascending = sorted && !query.has("descending");
  heading.ariaSort = sorted ? (ascending ? "ascending" : "descending") : null;
  heading.onclick = () => changeView({ sort: name, descending: ascending && 1, page: "" });
  return heading;
}

function tableRow(list, row) {
  const cells = list.columns.map(({ name, title, style, cell = () => row[name] }) =>
    element("td", { class: style, ...(style === "number" && { "data-title": title }) }, ...[cell(row)].flat()),
  );
  return element("tr", {}, ...cells);
}

async function showList(list, query) {
  const all = (await (list.rows ?? rowsOf)(list.block)).filter(list.only ?? (() => true));
  showFilters(list, all, query);
  const rows = matchingRows(list, all, query);
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_ROWS));
  const page = Math.min(pages, Math.max(1, parseInt(query.get("page"), 10) || 1));
  const first = (page - 1) * PAGE_ROWS;
  const shown = rows.slice(first, first + PAGE_ROWS);
  byId("titles").replaceChildren(...list.columns.map((column) => columnTitle(column, query)));
  byId("rows").replaceChildren(...shown.map((row) => tableRow(list, row)));
  byId("no-rows").hidden = rows.length > 0;
  const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
  const cases = new Set(rows.map((row) => row.case_id)).size;
  byId("range").textContent = rows.length
    ? `${figure(first + 1)} to ${figure(first + shown.length)} of ${counted(rows.length, list.noun)} in ${counted(cases, "case")}`
    : "";
  for (const [id, to] of [["previous", page - 1], ["next", page + 1]]) {
    byId(id).hidden = pages === 1;
    byId(id).disabled = to < 1 || to > pages;
    byId(id).onclick = () => changeView({ page: to }).then(() => byId("filters").scrollIntoView({ block: "nearest" }));
  }
}
