// The page's data, and building elements. Users' text enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

/** What the server says of the page. A live update replaces it. */
let data = JSON.parse(byId("data").textContent);
const served = Boolean(data.version);

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value ?? "");
  made.append(...children.filter(Boolean));
  return made;
}

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

const pill = (text, tone = text) => element("span", { class: `pill ${tone}` }, text);

function card(title, note, ...content) {
  const heading = element("h3", {}, title, element("span", {}, note));
  return element("div", { class: "card" }, heading, ...content);
}

/** `options` are pairs of value and label. A value that is none of them is added, so that it shows. */
function setOptions(select, options, value) {
  if (value && !options.some(([each]) => each === value)) options = [...options, [value, value]];
  const isSame = JSON.stringify([...select.options].map((each) => each.value)) === JSON.stringify(options.map(([each]) => each));
  if (!isSame) select.replaceChildren(...options.map(([each, label]) => new Option(label, each)));
  select.value = value ?? "";
}

function once(make) {
  let value;
  return () => (value ??= make());
}

/** The bytes of a block that holds gzip in base64. */
function unpack(name) {
  const text = atob(byId(`packed-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const unpacked = new WeakMap();

/** What `read` makes of a block. It is kept until a live update replaces the block. */
function block(name, read = (response) => response.json()) {
  const source = byId(`packed-${name}`);
  if (!unpacked.has(source)) unpacked.set(source, read(unpack(name)));
  return unpacked.get(source);
}

/** The rows of a packed table. Each has its place in the table as `at`. */
async function rowsIn(response) {
  const columns = Object.entries(await response.json());
  return (columns[0]?.[1].codes ?? []).map((_, at) => {
    const row = { at };
    for (const [column, { values, codes }] of columns) row[column] = values[codes[at]];
    return row;
  });
}

const rowsOf = async (name) => (byId(`packed-${name}`) ? block(name, rowsIn) : []);

function figure(value, unit = "") {
  if (value == null) return "";
  if (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)) {
    return value.toExponential(1) + unit;
  }
  const digits = value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits) + unit;
}

const times = (speedup) => (speedup == null ? "" : `${speedup.toFixed(2)}×`);

const latencyOf = (microseconds, cycles) => figure(microseconds, " µs") || figure(cycles, " cycles");

/** Cuts each full hash to ten digits. */
const short = (text) => text.replace(/\b([0-9a-f]{10})[0-9a-f]{30,54}\b/g, "$1");

/** The same addresses as `addresses.py` makes. In a saved file they lie behind the `#`. */
function addressOf(page, names) {
  const pairs = Object.entries({ track: data.track, ...names }).filter(([, value]) => value);
  return `${data.base}/${page}?${pairs.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&")}`;
}

const resultAddress = ({ run_id, soc, target_soc, provider, case_id, row_id }) =>
  addressOf("result", { run: run_id, soc, target: target_soc, provider, case: case_id, row: row_id });

const link = (href, ...children) => element("a", { href }, ...children);

const linkIfAny = (href, text) => (href ? link(href, text) : text);

/** The view, and its settings. Both follow the `#` of the address. */
function currentView() {
  const [, name, query] = location.hash.match(/^#?\/?(\w*)\??(.*)$/);
  return { name, query: new URLSearchParams(query) };
}

/** Changes settings of the view in the address, and draws it again. An empty value removes one. */
function changeView(changes) {
  const { name, query } = currentView();
  for (const [key, value] of Object.entries(changes)) {
    query.delete(key);
    for (const each of [value].flat().filter(Boolean)) query.append(key, each);
  }
  history.replaceState(null, "", `#${name}?${query}`);
  return route();
}

/** Changes a setting that holds several values. */
function toggleInView(key, value, on) {
  const others = currentView().query.getAll(key).filter((each) => each !== value);
  return changeView({ [key]: on ? [...others, value] : others });
}
