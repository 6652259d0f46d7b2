// The page's data, and building elements. Users' text enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** Each column as an array. */
const cases = Object.fromEntries(
  Object.entries(data.cases).map(([name, { values, codes }]) => [name, codes.map((code) => values[code])]),
);
const allRows = cases.case_id.map((_, row) => row);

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

function linkTo(row) {
  return `#case?${new URLSearchParams({
    id: cases.case_id[row] ?? "",
    soc: cases.soc[row] ?? "",
    target: cases.target_soc[row] ?? "",
    provider: cases.provider[row] ?? "",
    row: cases.row_id[row] ?? "",
  })}`;
}
