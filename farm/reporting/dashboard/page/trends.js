// The overview, with its trends of the whole suite or of one operator.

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

async function showOverview(query) {
  for (const folder of document.querySelectorAll("details")) {
    folder.open = query.getAll("more").includes(folder.dataset.name);
    folder.firstChild.onclick = (event) => {
      event.preventDefault();
      toggleInView("more", folder.dataset.name, !folder.open);
    };
  }
  // Good news must not pass for tonight's when the sweeps have stopped.
  const started = document.querySelector("time");
  const days = Math.floor((Date.now() - Date.parse(started.dateTime)) / 86_400_000);
  if (days >= 2 && !started.nextElementSibling.matches(".pill")) started.after(pill(`${figure(days)} days ago`, "warn"));
  if (byId("roofline")) await showRoofline();
  if (byId("trends")) await showTrends(query.get("op"));
}

async function showTrends(op) {
  const [all, choice] = [await block("trends"), byId("trend-op")];
  const chosen = all.find((each) => each.op === op);
  setOptions(choice, all.map((each) => [each.op ?? "", each.op ?? "All operators"]), op);
  choice.onchange = () => changeView({ op: choice.value });
  const point = ([run, value, worse, better]) => ({
    run,
    value,
    address: hasPage(run) && addressOf("run", { run: data.runs[run].run_id }) + (op ? `#cases?${new URLSearchParams({ op })}` : ""),
    worse: worse && `${worse} got worse`,
    better: better && `${better} got better`,
  });
  const cards = Object.entries(TRENDS).flatMap(([measure, options]) => {
    const lines = (chosen?.[measure] ?? []).map(([name, points]) => ({ name, points: points.map(point) }));
    return lines.length ? card(options.title, options.note, lineChart(lines, options)) : [];
  });
  if (!cards.length) cards.push(element("div", { class: "card empty" }, "No sweep that has ended tested this."));
  byId("trend-charts").replaceChildren(...cards);
}
