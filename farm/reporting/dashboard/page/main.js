// Choosing the view from the address, and the header's controls.

const VIEWS = new Map([
  ["overview", showTrends],
  ["cases", showCases],
  ["case", showCase],
]);

function route() {
  const [, asked, query] = location.hash.match(/^#?(\w*)\??(.*)$/);
  const view = VIEWS.has(asked) ? asked : "overview";
  for (const name of VIEWS.keys()) byId(`view-${name}`).hidden = name !== view;
  byId("to-overview").ariaCurrent = view === "overview" ? "page" : null;
  byId("to-cases").ariaCurrent = view === "overview" ? null : "page";
  VIEWS.get(view)(new URLSearchParams(query));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = route;

byId("theme").onclick = () => {
  const settings = document.documentElement.dataset;
  const dark = settings.theme ? settings.theme === "dark" : prefersDark.matches;
  settings.theme = dark ? "light" : "dark";
  route();
};

byId("track")?.addEventListener("change", ({ target }) => location.assign(`?track=${target.value}`));

// Good news must not pass for tonight's when the sweeps have stopped.
const started = document.querySelector("time");
const days = Math.floor((Date.now() - Date.parse(started.dateTime)) / 86_400_000);
if (days >= 2) started.after(pill(`${figure(days)} days ago`, "warn"));

addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
});
fillFilters();
route();
