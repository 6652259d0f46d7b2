// Choosing the view from the address, the header's controls, and live updates.

const listOf = (list) => ({ shows: "list", show: (query) => showList(list, query) });
const OVERVIEW = { shows: "overview", show: showOverview, tab: "overview" };
const RESULT = { shows: "result", show: showResult, tab: "cases" };

/** The views of a track or a run, by the name that follows the `#`. */
const VIEWS = new Map([
  ["cases", { ...listOf(CASES), tab: "cases" }],
  ["changes", { ...listOf(CHANGES), tab: "changes" }],
  ["pairs", listOf(PAIRS)],
  ["roofline", listOf(LIMITS)],
  ["result", RESULT],
  ["case", RESULT],
  ["group", { shows: "list", show: (query) => showList({ ...CHANGES, only: (row) => row.group === query.get("id") }, query) }],
]);

/** The other pages have one view each, or need no script. */
const ONLY_VIEWS = { result: RESULT, group: listOf(CHANGES), ab: listOf(COMPARED), bisection: listOf(BISECTED) };

async function route() {
  const { name, query } = currentView();
  const view = byId("view-overview") ? (VIEWS.get(name) ?? OVERVIEW) : ONLY_VIEWS[data.page];
  if (!view) return;
  // What was drawn for another address must not show while this one's data is unpacked.
  if (route.drawn !== name) for (const id of ["rows", "view-result"]) byId(id)?.replaceChildren();
  route.drawn = name;
  for (const each of document.querySelectorAll("main > .view")) each.hidden = each.id !== `view-${view.shows}`;
  for (const each of document.querySelectorAll("[data-group]")) each.hidden = each.dataset.group !== query.get("id");
  for (const tab of document.querySelectorAll("nav [id]")) {
    tab.ariaCurrent = data.page === "track" && tab.id === `to-${view.tab}` ? "page" : null;
  }
  await view.show(query);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = route;
const settings = document.documentElement.dataset;
if (served && localStorage.theme) settings.theme = localStorage.theme;

byId("theme").onclick = () => {
  const dark = settings.theme ? settings.theme === "dark" : prefersDark.matches;
  settings.theme = dark ? "light" : "dark";
  if (served) localStorage.theme = settings.theme;
  route();
};

byId("track")?.addEventListener("change", ({ target }) => {
  const address = target.value;
  // Back returns to this page as it was left, so it must go on naming its own track.
  for (const option of target.options) option.selected = option.defaultSelected;
  location.assign(address + (data.page === "track" ? location.hash : ""));
});

const UPDATE_EVERY_MS = 3000;

/** Asks whether the page has changed, and puts its new parts in place of the old. */
async function update() {
  const headers = { "If-None-Match": `"${data.version}"` };
  const response = await fetch(location.href, { headers }).catch(() => null);
  byId("offline").hidden = [200, 304].includes(response?.status);
  if (response?.status !== 200) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const freshData = JSON.parse(fresh.getElementById("data").textContent);
  if (freshData.page !== data.page) return location.reload();
  for (const part of fresh.querySelectorAll("[data-live]")) byId(part.id).replaceWith(part);
  data = freshData;
  await route();
}

async function keepUpdated() {
  for (let took = 0; ; ) {
    // A page that is slow to make is asked for less often.
    await new Promise((resume) => setTimeout(resume, Math.max(UPDATE_EVERY_MS, 3 * took)));
    const start = performance.now();
    if (!document.hidden) await update().catch(() => (byId("offline").hidden = false));
    took = Math.min(performance.now() - start, 10_000);
  }
}

addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
});
if (served && data.page !== "message") {
  if (data.page && !location.search) history.replaceState(null, "", `?track=${encodeURIComponent(data.track)}${location.hash}`);
  keepUpdated();
}
route();
