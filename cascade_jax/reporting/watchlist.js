// Sorts, searches and draws the watch-list. Users' text reaches the page only as text nodes.
"use strict";
const STEP = 50; // Rows that are drawn at a time.
const [WIDTH, HEIGHT] = [160, 44];
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const { rows } = data;
const view = { group: 0, sort: rows.chance ? "chance" : "point", descending: true, shown: STEP };
const lowerIds = rows.id.map((id) => id.toLowerCase());
const orders = {}; // By column: all rows, ascending.
const count = new Intl.NumberFormat("en").format;

function order(key) {
  const values = rows[key];
  const byText = key === "id" || typeof values.find((x) => x !== null) === "string";
  const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
  const compare = byText
    ? (a, b) => alphabetical(values[a] ?? "", values[b] ?? "")
    : (a, b) => (values[a] ?? -1) - (values[b] ?? -1) || rows.point[a] - rows.point[b];
  return (orders[key] ??= [...values.keys()].sort(compare));
}

function duration(age) {
  if (!data.unitSeconds) return count(age);
  const seconds = age * data.unitSeconds;
  const units = [["y", 31557600], ["d", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${count(+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0))}\u00a0${name}`;
}

function percent(chance) {
  if (chance === 1) return "reached";
  return chance < 0.01 ? "<1%" : chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`;
}

function element(tag, attributes, ...children) {
  const drawn = ["svg", "path", "circle"].includes(tag);
  const node = document.createElementNS(`http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function chart(row) {
  if (rows.point[row] === null) return "";
  const isOpen = rows.group[row] < 2;
  const soFar = rows.soFar[row];
  const base = data.isDaily ? soFar : 0; // Daily views to come are drawn on top of the recent ones.
  const [point, low, high] = ["point", "low", "high"].map((key) => base + rows[key][row]);
  const goal = data.goal && base + (rows.goal?.[row] ?? data.goal);
  const curve = rows.curve.slice(row * data.points, (row + 1) * data.points).map((x) => (x * soFar) / 100);
  const top = Math.max(high, goal, 1, ...curve);
  const y = (size) => HEIGHT * (1 - size / top);
  const now = (WIDTH * Math.min(Math.max(rows.elapsed[row], 4), isOpen ? 94 : 100)) / 100;
  const seen = curve.map((size, k) => `${(now * k) / (data.points - 1)} ${y(size)}`);
  const path = (name, d) => element("path", { class: name, d });
  const parts = [path("floor", `M0 ${HEIGHT}H${WIDTH}`)];
  if (goal) parts.push(path("goal", `M0 ${y(goal)}H${WIDTH}`));
  if (isOpen) {
    parts.push(path("band", `M${now} ${y(soFar)}L${WIDTH} ${y(high)}V${y(low)}Z`));
    parts.push(element("circle", { cx: WIDTH, cy: y(point), r: 3 }));
  }
  parts.push(path("seen", `M${seen.join("L")}`));
  return element("svg", { viewBox: `0 0 ${WIDTH + 4} ${HEIGHT}`, "aria-hidden": true }, ...parts);
}

function entry(row) {
  const [isOpen, isBlank] = [rows.group[row] < 2, rows.point[row] === null];
  const note = (text) => element("small", {}, text);
  const figure = (label, ...content) => element("td", { "data-label": label }, ...content);
  const status = data.statuses[rows.status?.[row]] ?? "none";
  const cells = [
    element("td", { class: "id" }, element("bdi", {}, rows.id[row])),
    element("td", { class: "chart" }, chart(row)),
  ];
  if (rows.age) cells.push(figure("Age", isBlank ? "" : duration(rows.age[row])));
  else if (rows.from) cells.push(figure("From", rows.from[row] ?? ""));
  cells.push(figure(data.isDaily ? "Recent" : "So far", isBlank ? "" : count(rows.soFar[row])));
  const range = `${count(rows.low[row])} to ${count(rows.high[row])}`;
  cells.push(figure("Forecast", ...(isOpen ? [count(rows.point[row]), note(range)] : [status])));
  if (rows.chance) {
    const chance = isOpen || rows.chance[row] === 1 ? percent(rows.chance[row]) : "";
    cells.push(element("td", { class: "chance" }, chance, rows.alert?.[row] ? note("alert") : ""));
  }
  const lines = [element("tr", {}, ...cells)];
  if (rows.reasons?.[row]) {
    const why = element("td", { class: "reasons", colspan: cells.length }, rows.reasons[row]);
    lines.push(element("tr", {}, why));
  }
  return element("tbody", rows.alert?.[row] ? { class: "alert" } : {}, ...lines);
}

function draw() {
  const wanted = $("#search").value.trim().toLowerCase();
  const groups = [[], [], []];
  for (const row of order(view.sort)) {
    if (lowerIds[row].includes(wanted)) groups[rows.group[row]].push(row);
  }
  // A search leads to where its matches are.
  if (!groups[view.group].length) view.group = Math.max(groups.findIndex((x) => x.length), 0);
  const found = view.descending ? groups[view.group].reverse() : groups[view.group];
  const shown = found.slice(0, view.shown);
  $("table").replaceChildren($("thead"), ...shown.map(entry));
  $("#shown").textContent = found.length ? `${count(shown.length)} of ${count(found.length)}` : "Nothing found.";
  $("#more").hidden = shown.length === found.length;
  for (const [group, button] of document.querySelectorAll("[data-group]").entries()) {
    button.hidden = group > 0 && !groups[group].length;
    button.ariaPressed = group === view.group;
    button.lastElementChild.textContent = count(groups[group].length);
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = view.descending ? "descending" : "ascending";
    button.parentElement.ariaSort = button.dataset.sort === view.sort ? direction : null;
  }
}

function change(changes) {
  Object.assign(view, { shown: STEP }, changes);
  draw();
}

$("#search").addEventListener("input", () => change({ group: 0 }));
$("#more").addEventListener("click", () => change({ shown: view.shown + STEP }));
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const { group, sort } = button?.dataset ?? {};
  if (group) change({ group: +group });
  if (sort) change({ sort, descending: sort === view.sort ? !view.descending : sort !== "id" });
  button?.focus({ preventScroll: true }); // Drawing moves the headings, which loses the focus.
});
draw();
