// The page of one case.

const pointRuns = once(async () => new Uint32Array(await unpack("point-runs").arrayBuffer()));
const pointValues = once(async () => new Float32Array(await unpack("point-values").arrayBuffer()));

const MEASURES = {
  ...Object.fromEntries(data.measures.map(({ name, unit }) => [unit, { title: capitalised(name), note: unit, format: ",.4~r" }])),
  us: { title: "Latency", note: "µs", format: ",.4~r" },
  cycles: { title: "Cycles", format: ",d" },
  error_ratio: { title: "Error ratio", note: "above 1 fails", format: ".3~g", limit: 1 },
};

function findRow(query) {
  const keys = Object.entries({ case_id: "id", soc: "soc", target_soc: "target", provider: "provider" });
  const rows = allRows.filter((row) => keys.every(([name, key]) => (cases[name][row] ?? "") === query.get(key)));
  const worst = (a, b) => data.statuses.indexOf(cases.status[b]) - data.statuses.indexOf(cases.status[a]);
  return rows.find((row) => cases.row_id[row] === query.get("row")) ?? rows.sort(worst)[0];
}

/** The row's listed columns and its details, with the points of its lines. */
async function readCase(row) {
  const block = await unpack(`details-${Math.floor(row / data.block_rows)}`).json();
  const result = block[row % data.block_rows];
  for (const name in cases) result[name] = cases[name][row];
  const [runs, values] = await Promise.all([pointRuns(), pointValues()]);
  result.lines = result.lines.map(([unit, name, start, end]) => {
    const points = [...runs.subarray(start, end)].map((run, at) => {
      const here = result.changes.filter((c) => c.unit === unit && c.run_id === data.runs[run].run_id);
      const note = (better) => here.find((change) => (change.state === "improvement") === better)?.movement;
      return { run, value: values[start + at], worse: note(false), better: note(true) };
    });
    return { unit, name, points };
  });
  return result;
}

function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return element("dl", {}, ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

/** Advice puts its commands between backticks. */
const withCode = (text) =>
  element("span", {}, ...text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part)));

const table = (rows) =>
  element("table", {}, ...rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)))));

function caseHeading(result) {
  const facts = [result.op, result.place, result.kind, result.dtype].filter(Boolean);
  return element(
    "section",
    {},
    element("h1", {}, result.case_name || result.row_id),
    element(
      "div",
      { class: "facts-line" },
      pill(result.status),
      result.flaky && pill("flaky", "warn"),
      ...facts.map((fact) => element("span", {}, fact)),
    ),
    result.reason && element("p", { class: `notice ${result.status}` }, result.reason),
  );
}

function changesCard({ changes }) {
  const rows = changes.map((change) => [
    pill(change.kind),
    pill(change.state, change.state === "open" ? "bad" : "plain"),
    change.since,
    change.movement,
    change.note,
  ]);
  return rows.length && card("Changes", "newest first", table(rows));
}

function chartCards({ lines }) {
  return Object.entries(MEASURES).map(([unit, options]) => {
    const own = lines.filter((line) => line.unit === unit);
    const points = own.flatMap((line) => line.points);
    return points.length > 1 && card(options.title, options.note, lineChart(own, options));
  });
}

function statusCard({ lines }) {
  const points = lines.find((line) => line.unit === null)?.points ?? [];
  const statuses = points.map((point) => data.statuses[point.value]);
  const cells = statuses.map((status, at) =>
    element("i", { class: status, title: `${status}, ${data.runs[points[at].run].title}` }),
  );
  const passed = statuses.filter((status) => status === "passed").length;
  const note = `passed in ${passed} of its last ${points.length} sweeps`;
  return points.length > 1 && card("Status", note, element("div", { class: "strip" }, ...cells));
}

function errorCards({ diagnosis, details }) {
  const worst = details.worst_elements?.[0];
  const facts = {
    Evidence: details.evidence,
    "Worst element": worst && `[${worst.index.join(", ")}] is ${worst.actual}, not ${worst.expected}`,
    "Likely cause": details.cause,
    "Next step": details.next_step && withCode(details.next_step),
  };
  const map = details.error_map;
  const note = map && `${figure(map.wrong)} of [${map.shape.join(", ")}] are off by more than rounding`;
  return [
    map && card("Error map", note, errorMap(map)),
    details.evidence && card("Diagnosis", diagnosis, factList(facts)),
  ];
}

function factsCard(result) {
  const quoted = (text) => (/^[\w./:=+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const command = (verb) => element("code", {}, `farm ${verb} ${quoted(result.case_id)} --track ${quoted(data.track)}`);
  const and = (text, more) => text && (more ? `${text} (${more})` : text);
  const facts = {
    "Error ratio": and(figure(result.error_ratio), result.comparison),
    Latency: and(latencyOf(result.latency_us, result.cycles), result.timing_method),
    Speedup: and(times(result.speedup), result.baseline && `over ${result.baseline}`),
    "Known failure": result.known_failure,
    Notes: result.details.notes?.join("; "),
    Shapes: result.shapes,
    Parameters: result.params,
    Row: result.row_id,
    Provider: and(result.provider, {
      rules: "not run: the argument rules judged this row",
      itself: "the same call gave the output and the golden",
    }[result.judged_by]),
    Device: and(result.device_id, result.chip),
    Run: result.run_id,
    Explain: command("explain"),
    Replay: command("replay"),
  };
  return card("Latest result", "", factList(facts));
}

function columns(cards) {
  return cards.some(Boolean) && element("div", { class: "columns" }, ...cards);
}

async function showCase(query) {
  const row = findRow(query);
  if (row === undefined) {
    const title = element("b", {}, "This case is not among the latest results");
    const note = "The command farm trend shows the history of any case.";
    return byId("view-case").replaceChildren(element("div", { class: "card empty" }, title, note));
  }
  byId("view-case").replaceChildren();
  const result = await readCase(row);
  const parts = [
    caseHeading(result),
    changesCard(result),
    columns(errorCards(result)),
    columns(chartCards(result)),
    statusCard(result),
    factsCard(result),
    result.log && card("Log", "its last lines", element("pre", {}, result.log)),
  ];
  byId("view-case").replaceChildren(...parts.filter(Boolean));
}
