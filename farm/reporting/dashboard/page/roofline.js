// Perf cases against the limits of their chips.

const MOST_PLOTTED = 2000;
const MARKERS = {
  "memory bound": ["accent", "circle"],
  "compute bound": ["violet", "square"],
  "launch bound": ["teal", "diamond"],
  disturbed: ["muted", "circle-open"],
};

/** The case that loses most time comes first. */
const limitRows = () =>
  block("limits", async (response) => {
    const [limits, cases] = [await rowsIn(response), await rowsOf("cases")];
    return limits.map((limit) => Object.assign(limit, cases[limit.row]));
  });

const shareOf = ({ roofline_share }) => (roofline_share == null ? "" : `${(100 * roofline_share).toFixed(1)}%`);

const LIMITS = {
  block: "limits",
  rows: limitRows,
  noun: "timing",
  searched: NAMING,
  filters: [{ name: "bound", title: "bound" }, OPERATOR, SOC, TARGET, PROVIDER],
  columns: [
    caseColumn(resultAddress, (row) => (row.disturbed ? [pill("disturbed", "warn")] : [])),
    textColumn("op", "Operator"),
    textColumn("place", "SoC", (row) => [row.place, " ", stalePill(row), element("small", {}, row.provider)]),
    textColumn("bound", "Bound"),
    numberColumn("latency_us", "Latency", (row) => latencyOf(row.latency_us)),
    numberColumn("limit_us", "Limit", (row) => latencyOf(row.limit_us)),
    numberColumn("lost_us", "Lost", (row) => latencyOf(row.lost_us)),
    numberColumn("roofline_share", "Share of limit", shareOf),
  ],
};

/** Its axes are times, so chips, dtypes and cases without a count of flops all share one roof. */
async function showRoofline() {
  const all = (await limitRows()).filter((row) => row.limit_us > 0);
  const rows = all.slice(0, MOST_PLOTTED);
  const label = (row) => [row.case_name, row.shapes, row.place, row.provider].filter(Boolean).map(inert).join("<br>");
  const traces = Object.entries(MARKERS).flatMap(([name, [tone, symbol]]) => {
    const own = rows.filter((row) => name === (row.disturbed ? "disturbed" : `${row.bound} bound`));
    const trace = {
      name,
      mode: "markers",
      x: own.map((row) => row.limit_us),
      y: own.map((row) => row.latency_us),
      text: own.map((row) => `<b>${inert(shareOf(row))} of the limit</b><br>${label(row)}`),
      customdata: own.map(resultAddress),
      hoverinfo: "text",
      marker: { symbol, color: colour(tone), size: rows.length > 200 ? 4 : 8, opacity: 0.8 },
    };
    return own.length ? trace : [];
  });
  const limits = rows.map((row) => row.limit_us);
  const ends = [Math.min(...limits) / 1.5, Math.max(...limits) * 1.5];
  const line = { color: colour("muted"), width: 1, dash: "dot" };
  traces.push({ name: "at the limit", mode: "lines", x: ends, y: ends, line, hoverinfo: "skip" });
  const dtick = (values) => (Math.max(...values) > 50 * Math.min(...values) ? 1 : "D2");
  const axis = (text, values) => ({ type: "log", title: { text, standoff: 8 }, dtick: dtick(values), tickformat: ",~g", fixedrange: true });
  const layout = {
    xaxis: axis("limit, µs", ends),
    yaxis: axis("latency, µs", [...ends, ...rows.map((row) => row.latency_us)]),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
  };
  const chart = plot(traces, layout, LINK_LISTENERS);
  chart.classList.add("tall");
  const note = all.length > rows.length ? `the ${figure(rows.length)} of ${figure(all.length)} that lose most time` : "the higher above the line, the more is lost";
  byId("roofline-chart").replaceChildren(card("Latency against limit", note, chart));
}
