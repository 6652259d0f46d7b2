// The long tables: cases, regressions, and the pairs of two SoCs.

const NAMING = ["case_name", "case_id", "op", "dtype", "shapes", "row_id"];

/** A link to a result, over what tells its case from others of the same name. */
const caseColumn = (address = resultAddress, marks = () => []) => ({
  name: "case_name",
  title: "Case",
  style: "name",
  cell: (row) => [
    ...marks(row).flatMap((mark) => [mark, " "]),
    linkIfAny(address(row), row.case_name || row.row_id || row.case_id),
    element("small", {}, [row.row_id, row.dtype, row.shapes].filter(Boolean).join(" · ")),
  ],
});

const textColumn = (name, title, cell) => ({ name, title, style: "muted", cell });
const numberColumn = (name, title, cell) => ({ name, title, style: "number", cell });
const pillColumn = (name, title) => ({ name, title, cell: (row) => pill(row[name]) });

const OPERATOR = { name: "op", title: "operator" };
const SOC = { name: "soc", title: "SoC" };
const TARGET = { name: "target_soc", title: "target" };
const PROVIDER = { name: "provider", title: "provider" };

function stalePill({ run_id }) {
  const source = data.sources[run_id];
  return source.stale && pill(`stale, ${source.started_at.slice(0, 10)}`, "warn");
}

const isFailing = (row) => data.failing.includes(row.status);
const troubles = (row) => 2 * isFailing(row) + (row.regressed.length > 0);

const CASES = {
  block: "cases",
  noun: "row",
  searched: [...NAMING, "reason", "diagnosis", "groups"],
  order: (a, b) => troubles(b) - troubles(a),
  filters: [
    {
      name: "status",
      title: "status",
      groups: [
        ["failing", "Not passing", isFailing],
        ["regressed", "Regressed", (row) => row.regressed.length],
        ["status", "New failures", (row) => row.regressed.includes("status")],
        ["precision", "Precision regressions", (row) => row.regressed.includes("precision")],
        ["latency", "Latency regressions", (row) => row.regressed.includes("latency")],
        ["flaky", "Flaky", (row) => row.flapping],
        ["retried", "Passed on a retry", (row) => row.flaky],
        ["stale", "Stale", (row) => data.sources[row.run_id].stale],
      ],
    },
    ...[OPERATOR, SOC, TARGET, PROVIDER, { name: "kind", title: "kind" }],
  ],
  columns: [
    { name: "status", title: "Status", cell: (row) => element("span", { title: row.reason }, pill(row.status)) },
    caseColumn(resultAddress, (row) => [
      ...row.regressed.filter((kind) => kind !== "status").map((kind) => pill(kind)),
      ...(row.flapping || row.flaky ? [pill("flaky", "warn")] : []),
    ]),
    textColumn("op", "Operator"),
    textColumn("place", "SoC", (row) => [row.place, " ", stalePill(row)]),
    textColumn("provider", "Provider"),
    numberColumn("error_ratio", "Error ratio", (row) => figure(row.error_ratio)),
    numberColumn("latency_us", "Latency", (row) => latencyOf(row.latency_us, row.cycles)),
    numberColumn("speedup", "Speedup", (row) => times(row.speedup)),
  ],
};

/** A status, or the value of a measure. */
const valueIn = (value, unit) =>
  typeof value === "number" ? figure(value, { us: " µs", error_ratio: "" }[unit] ?? ` ${unit}`) : value;

const percentOf = (ratio) => `${ratio < 1 ? "" : "+"}${(100 * (ratio - 1)).toFixed(1)}%`;

function sizeOf({ kind, size, before, after }) {
  if (size == null) return "";
  return kind === "precision" ? `${figure(size)}×` : percentOf(after / before);
}

const CHANGES = {
  block: "changes",
  noun: "regression",
  searched: [...NAMING, "group", "note", "commit", "owners"],
  filters: [{ name: "kind", title: "kind" }, { name: "state", title: "state" }, OPERATOR, SOC, TARGET],
  columns: [
    pillColumn("kind", "Kind"),
    // The row may have had another line in the run that first showed the change.
    caseColumn((row) => resultAddress({ ...row, row_id: null })),
    textColumn("op", "Operator"),
    { name: "place", title: "SoC", style: "muted", cell: (row) => [row.place, " ", element("small", {}, row.provider)] },
    numberColumn("before", "Before", (row) => valueIn(row.before, row.unit)),
    numberColumn("after", "After", (row) => valueIn(row.after, row.unit)),
    numberColumn("size", "Size", sizeOf),
    { name: "state", title: "State", cell: (row) => element("span", { title: row.note }, pill(row.state)) },
    textColumn("since", "Since", (row) => row.since.slice(0, 10)),
    textColumn("group", "Group", (row) => [
      link(addressOf("group", { id: row.group }), row.group),
      row.commit && element("small", { title: "The first bad commit" }, `commit ${short(row.commit)}`),
    ]),
  ],
};

const rightOf = (row) =>
  Object.fromEntries(Object.entries(row).map(([name, value]) => [name, row[`right_${name}`] ?? value]));

const sideColumn = (name, title, side) =>
  numberColumn(name, title, (row) => [link(resultAddress(side(row)), pill(row[name])), " ", stalePill(side(row))]);

const PAIRS = {
  block: "pairs",
  noun: "pair",
  searched: NAMING,
  filters: [OPERATOR, PROVIDER, { name: "passing", title: "status", groups: [["one", "Passing on one SoC only", (row) => row.one_sided]] }],
  columns: [
    caseColumn((row) => resultAddress(row.status === "passed" && row.one_sided ? rightOf(row) : row)),
    textColumn("op", "Operator"),
    sideColumn("status", "910B", (row) => row),
    sideColumn("right_status", "950", rightOf),
    numberColumn("left_latency_us", "Latency on 910B", (row) => latencyOf(row.left_latency_us)),
    numberColumn("right_latency_us", "Latency on 950", (row) => latencyOf(row.right_latency_us)),
    numberColumn("speedup", "Speedup of the 950", (row) => times(row.speedup)),
  ],
};

/** The rows of an A/B comparison or of a bisection. Each leads to its result on the later build. */
const experimentList = (first, filters) => ({
  block: "compared",
  noun: "check",
  searched: [...NAMING, "note", "commit"],
  filters: [...filters, { name: "kind", title: "kind" }, OPERATOR, TARGET],
  columns: [
    first,
    caseColumn((row) => row.run_id && resultAddress(row)),
    textColumn("op", "Operator"),
    textColumn("target_soc", "SoC", (row) => (row.soc === row.target_soc ? row.soc : `${row.soc ?? ""} for ${row.target_soc}`)),
    textColumn("kind", "Kind"),
    { name: "ratio", title: "Change", style: "wrapping", cell: (row) => [row.change.replace("->", "→").replace(" us ", " µs "), element("small", {}, row.note)] },
  ],
});

const COMPARED = experimentList(pillColumn("verdict", "Verdict"), [{ name: "verdict", title: "verdict" }]);

const BISECTED = experimentList(
  { name: "commit", title: "First bad commit", cell: (row) => (row.commit ? element("code", {}, short(row.commit)) : pill("none", "plain")) },
  [],
);
