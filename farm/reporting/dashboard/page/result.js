// The page of one result.

const MEASURES = {
  ...Object.fromEntries(data.measures.map(({ name, unit }) => [unit, { title: capitalised(name), note: unit, format: ",.4~r" }])),
  us: { title: "Latency", note: "µs", format: ",.4~r" },
  cycles: { title: "Cycles", format: ",d" },
  error_ratio: { title: "Error ratio", note: "above 1 fails", format: ".3~g", limit: 1 },
};

/** Without a row's id, it is the worst result of the case. */
function findRow(rows, query) {
  const asked = { case_id: "case", soc: "soc", target_soc: "target", provider: "provider" };
  const same = rows.filter((row) => Object.entries(asked).every(([name, key]) => (row[name] ?? "") === (query.get(key) ?? "")));
  const worst = (a, b) => data.statuses.indexOf(b.status) - data.statuses.indexOf(a.status);
  return same.find((row) => row.row_id === query.get("row")) ?? same.sort(worst)[0];
}

/** The address of the same case's result in another of the track's runs. */
const inRun = (result, run) => hasPage(run) && resultAddress({ ...result, run_id: data.runs[run].run_id });

/** The row's listed columns and its details, with the points of its lines. */
async function readResult(row) {
  const [details, runs, values] = await Promise.all([
    block(`details-${Math.floor(row.at / data.block_rows)}`),
    block("point-runs", async (response) => new Uint32Array(await response.arrayBuffer())),
    block("point-values", async (response) => new Float32Array(await response.arrayBuffer())),
  ]);
  const result = { ...row, ...details[row.at % data.block_rows], source: data.sources[row.run_id] };
  result.lines = result.lines.map(([unit, name, start, end]) => {
    const points = [...runs.subarray(start, end)].map((run, at) => {
      const here = result.changes.filter((c) => c.unit === unit && c.run_id === data.runs[run].run_id);
      const note = (better) => here.find((change) => (change.state === "improvement") === better)?.movement;
      return { run, value: values[start + at], address: inRun(result, run), worse: note(false), better: note(true) };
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
  element("table", { class: "stacking" }, ...rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)))));

function caseHeading(result) {
  const facts = [result.op, result.place, result.row_id, result.dtype, result.shapes].filter(Boolean);
  const run = short(result.source.title);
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
      served ? link(addressOf("run", { run: result.run_id }), run) : element("span", {}, run),
      stalePill(result),
    ),
    result.reason && element("p", { class: `notice ${result.status}` }, result.reason),
  );
}

function newestNote(result) {
  if (!result.newest) return null;
  const { run, value } = result.newest;
  const text = `${data.statuses[value]}, ${short(data.runs[run].title)}`;
  const address = inRun(result, run);
  return element("p", { class: "notice plain", id: "newest" }, "The case has run since. Its latest result: ", linkIfAny(address, text));
}

function changesCard({ changes }) {
  const rows = changes.map((change) => [
    pill(change.kind),
    pill(change.state, change.state === "open" ? "bad" : "plain"),
    change.since,
    change.movement,
    short(change.note),
    served && change.group && link(addressOf("group", { id: change.group }), `group ${change.group}`),
    served && change.bisection && link(addressOf("bisection", change.bisection), "bisection"),
  ]);
  return rows.length && card("Changes", "newest first", table(rows));
}

function chartCards({ lines, source, newest }) {
  return Object.entries(MEASURES).map(([unit, options]) => {
    const own = lines.filter((line) => line.unit === unit);
    const points = own.flatMap((line) => line.points);
    return points.length > 1 && card(options.title, options.note, lineChart(own, { ...options, own: newest && source }));
  });
}

function statusCard({ lines, run_id }) {
  const points = lines.find((line) => line.unit === null)?.points ?? [];
  const statuses = points.map((point) => data.statuses[point.value]);
  const cells = points.map(({ run, address }, at) =>
    element(address ? "a" : "i", {
      class: statuses[at],
      title: `${statuses[at]}, ${short(data.runs[run].title)}`,
      "aria-current": data.runs[run].run_id === run_id,
      ...(address && { href: address }),
    }),
  );
  const passed = statuses.filter((status) => status === "passed").length;
  const note = `passed in ${passed} of these ${points.length} sweeps`;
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

/** A command that names this very result. */
function command(verb, { row_id, run_id, soc, target_soc }) {
  const quoted = (text) => (/^[\w./:=+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const flags = Object.entries({ run: run_id, soc: target_soc || soc, results: data.store });
  const words = flags.filter(([, value]) => value).flatMap(([name, value]) => [`--${name}`, value]);
  const all = row_id.startsWith("-") ? [...words, "--", row_id] : [row_id, ...words];
  return element("code", { class: "command" }, ["farm", verb, ...all].map(quoted).join(" "));
}

/** A skipped row that has a latency was only timed. */
const canReplay = ({ source, status, latency_us }) =>
  !source.imported && status !== "invalid" && (status !== "skipped" || latency_us != null);

function factsCard(result) {
  const and = (text, more) => text && (more ? `${text} (${more})` : text);
  const facts = {
    "Error ratio": and(figure(result.error_ratio), result.comparison),
    Latency: and(latencyOf(result.latency_us, result.cycles), result.timing_method),
    Speedup: and(times(result.speedup), result.baseline && `over ${result.baseline}`),
    Roofline: result.bound && and(`${shareOf(result)} of the limit`, `${result.bound} bound`),
    "Known failure": result.known_failure,
    Notes: result.details.notes?.join("; "),
    Parameters: result.params,
    Kind: result.kind,
    Provider: and(result.provider, {
      rules: "not run: the argument rules judged this row",
      itself: "the same call gave the output and the golden",
    }[result.judged_by]),
    Device: and(result.device_id, result.chip),
    Run: and(result.run_id, result.source.imported && "imported"),
    Explain: command("explain", result),
    Replay: canReplay(result) && command("replay", result),
  };
  return card("Result", "", factList(facts));
}

function columns(cards) {
  return cards.some(Boolean) && element("div", { class: "columns" }, ...cards);
}

async function showResult(query) {
  const rows = await rowsOf("cases");
  // The first release's addresses name a case by `id`, and no run. They lead to its latest result.
  if (query.has("id")) query.set("case", query.get("id"));
  const row = data.page === "result" ? rows[0] : findRow(rows, query);
  if (!row) {
    const title = element("b", {}, "This case is not among the latest results");
    const note = "The command farm trend shows the history of any case.";
    return byId("view-result").replaceChildren(element("div", { class: "card empty" }, title, note));
  }
  if (served && data.page !== "result") return location.replace(resultAddress(row));
  const result = await readResult(row);
  const parts = [
    caseHeading(result),
    newestNote(result),
    columns(errorCards(result)),
    factsCard(result),
    changesCard(result),
    columns(chartCards(result)),
    statusCard(result),
    result.log && card("Log", "its last lines", element("pre", {}, result.log)),
  ];
  byId("view-result").replaceChildren(...parts.filter(Boolean));
}
