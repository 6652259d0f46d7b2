// The overview's trends, of the whole suite or of one operator.

const trends = once(() => unpack("trends").json());

const TRENDS = {
  pass_rate: { title: "Pass rate", format: ".2~%", most: 1 },
  ...Object.fromEntries(
    data.measures.map(({ name, trend, is_error }) => [
      trend,
      is_error
        ? { title: `Worst ${trend.replace("_", " ")}`, note: "above 1 fails", format: ".3~g", limit: 1 }
        : { title: capitalised(name), note: "each case over its own first", format: ".3~f" },
    ]),
  ),
};

async function showTrends() {
  const [all, choice] = [await trends(), byId("trend-op")];
  if (!choice.length) choice.append(...all.map(({ op }) => new Option(op ?? "All operators")));
  choice.onchange = showTrends;
  const point = ([run, value, worse, better]) => ({
    run,
    value,
    worse: worse && `${worse} got worse`,
    better: better && `${better} got better`,
  });
  const cards = Object.entries(TRENDS).flatMap(([measure, options]) => {
    const lines = all[choice.selectedIndex][measure].map(([name, points]) => ({ name, points: points.map(point) }));
    return lines.length ? card(options.title, options.note, lineChart(lines, options)) : [];
  });
  if (!cards.length) cards.push(element("div", { class: "card empty" }, "No sweep that has ended tested this."));
  byId("trend-charts").replaceChildren(...cards);
}
