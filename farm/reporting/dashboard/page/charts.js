// Charts over the track's sweeps, and error maps. Plotly is loaded when the first one is drawn.

const plotly = once(async () => {
  const inFile = async () => new Blob([await unpack("plotly").blob()], { type: "text/javascript" });
  const src = served ? "./plotly.js" : URL.createObjectURL(await inFile());
  await new Promise((loaded) => {
    const script = element("script", { src, charset: "utf-8" });
    script.onload = loaded;
    document.head.append(script);
  });
  return window.Plotly;
});

/** Plotly reads tags in its labels, and placeholders in its hover text. */
const inert = (text) => text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function colour(name) {
  const probe = document.body.appendChild(element("i", {}));
  probe.style.color = `var(--${name})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

/** An element that is drawn on once it is in the page, and again when its size changes. */
function plot(traces, { xaxis, yaxis, ...layout }, listeners = {}) {
  const target = element("div", { class: "chart" });
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, nticks: 6 };
  const themed = {
    margin: { l: 16, r: 24, t: 10, b: 12, pad: 6 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
    ...layout,
  };
  new ResizeObserver(async () => {
    const Plotly = await plotly();
    const size = { width: target.clientWidth, height: target.clientHeight };
    if (!size.width) return Plotly.purge(target);
    const isNew = !target.on;
    Plotly.react(target, traces, { ...themed, ...size }, { displayModeBar: false, showTips: false });
    if (isNew) for (const [name, listener] of Object.entries(listeners)) target.on(name, listener);
  }).observe(target);
  return target;
}

/** A point's `customdata` is the address that it leads to. */
const LINK_LISTENERS = {
  plotly_click: ({ points }) => points[0].customdata && location.assign(points[0].customdata),
  plotly_hover: ({ points, event }) => (event.target.style.cursor = points[0].customdata ? "pointer" : ""),
  plotly_unhover: ({ event }) => event && (event.target.style.cursor = ""),
};

/** The charts of a view share their zoom and their hidden lines, which the address holds. */
const CHART_LISTENERS = {
  ...LINK_LISTENERS,
  plotly_relayout: (change) => changeView({ from: change["xaxis.range[0]"], to: change["xaxis.range[1]"] }),
  plotly_doubleclick: () => changeView({ from: "", to: "" }),
  plotly_legendclick: ({ data: traces, curveNumber }) => {
    toggleInView("hide", traces[curveNumber].meta, traces[curveNumber].visible === true);
    return false;
  },
};

/** Each line has a `name`, and `points` of `{run, value, address, worse, better}`. `own` is a run to mark. */
function lineChart(lines, { format, limit, most, own }) {
  const { query } = currentView();
  const isShown = (line) => lines.length === 1 || !query.getAll("hide").includes(line.name);
  const palette = ["accent", "teal", "violet", "warn", "muted"].map(colour);
  const traces = lines.map((line, index) => ({
    ...coordinates(line.points, format),
    name: inert(line.name),
    meta: line.name,
    visible: isShown(line) || "legendonly",
    mode: "lines+markers",
    line: { color: palette[index % palette.length], width: 2 },
    marker: { size: line.points.length > 20 ? 3 : 6 },
  }));
  const points = lines.filter(isShown).flatMap((line) => line.points);
  traces.push(marks(points, "worse", "triangle-up", "bad", format));
  traces.push(marks(points, "better", "triangle-down-open", "good", format));
  const exceeds = (bound) => points.some((point) => point.value > bound);
  // One wild failure would flatten everything that lies below the limit.
  const logarithmic = limit && exceeds(10 * limit) && points.every((point) => point.value > 0);
  const dates = [...new Set(traces.flatMap((trace) => trace.x))];
  const range = query.has("from") ? [query.get("from"), query.get("to")] : undefined;
  const layout = {
    xaxis: { type: "date", nticks: 5, range, tickvals: dates.length === 1 ? dates : undefined },
    yaxis: {
      type: logarithmic ? "log" : "linear",
      rangemode: limit ? "tozero" : "normal",
      tickformat: format,
      maxallowed: most,
    },
    showlegend: lines.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    shapes: [limit && exceeds(limit / 4) && limitLine(limit), own && runLine(own)].filter(Boolean),
  };
  return plot(traces, layout, CHART_LISTENERS);
}

function coordinates(points, format, note = () => "") {
  return {
    x: points.map((point) => data.runs[point.run].started_at),
    y: points.map((point) => point.value),
    text: points.map((point) => inert(data.runs[point.run].title) + note(point)),
    customdata: points.map((point) => point.address),
    hovertemplate: `<b>%{y:${format}}</b><br>%{text}<extra></extra>`,
    cliponaxis: false,
  };
}

function marks(points, direction, symbol, tone, format) {
  const marked = points.filter((point) => point[direction]);
  return {
    ...coordinates(marked, format, (point) => `<br>${inert(point[direction])}`),
    name: direction,
    mode: "markers",
    showlegend: false,
    marker: { symbol, size: 11, color: colour(tone), line: { color: colour(tone), width: 1.5 } },
  };
}

function limitLine(limit) {
  const line = { color: colour("bad"), width: 1, dash: "dot" };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line };
}

function runLine({ started_at }) {
  const line = { color: colour("muted"), width: 1, dash: "dot" };
  return { type: "line", yref: "paper", y0: 0, y1: 1, x0: started_at, x1: started_at, line };
}

/** A saved file has no other pages, and a pruned run has none. */
const hasPage = (run) => served && !data.runs[run].pruned;

/** A cell's digit runs from 0, where no element is wrong, to 9, where all are. */
function errorMap({ cells, rows, columns }) {
  const edges = (bands, length) =>
    Array.from({ length: bands + 1 }, (_, band) => Math.ceil((band * length) / bands));
  const [x, y] = [edges(cells[0].length, columns), edges(cells.length, rows)];
  const z = cells.map((band) => [...band].map(Number));
  const share = (digit) => (digit === 0 ? "none" : digit === 9 ? "all" : `up to ${digit}/8`);
  const label = (digit, row, column) =>
    `rows ${y[row]} to ${y[row + 1] - 1}, columns ${x[column]} to ${x[column + 1] - 1}<br>${share(digit)} wrong`;
  const heatmap = {
    type: "heatmap",
    x,
    y,
    z,
    zmin: 0,
    zmax: 9,
    xgap: 1,
    ygap: 1,
    colorscale: [[0, colour("well")], [1 / 9, colour("faint")], [1, colour("bad")]],
    showscale: false,
    text: z.map((band, row) => band.map((digit, column) => label(digit, row, column))),
    hoverinfo: "text",
  };
  return plot([heatmap], {
    xaxis: { title: { text: "last axis" }, side: "top", fixedrange: true },
    yaxis: { title: { text: "other axes" }, autorange: "reversed", showgrid: false },
  });
}
