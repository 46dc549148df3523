"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("slider-data").textContent);
const boxes = data.sliders.map((_, k) => element(`value-${k}`));
const sliders = data.sliders.map((_, k) => element(`slider-${k}`));
const dot = (first, second) => first.reduce((sum, own, k) => sum + own * second[k], 0);
const write = (id, text) => element(id) && (element(id).textContent = text);

// Write an amount as the library does, with three significant digits or all the whole ones.
function amount(value) {
  const size = Math.abs(value);
  const [before, after] = data.affixes;
  let digits = size ? size.toExponential(2) : "0";
  if (size > 1e-6 && size < 1e15) {
    let decimals = Math.max(2 - Math.floor(Math.log10(size)), 0);
    if (before && decimals === 1) decimals = 2;
    digits = size.toLocaleString("en-US", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      roundingMode: "halfEven",
    });
  }
  return (value < 0 ? "-" : "") + before + digits + after;
}

// Return the grid's rules around these values, each with its weight, or null if one is lacking.
function neighbours(values) {
  let found = [{ at: [], weight: 1 }];
  for (const [k, { grid }] of data.sliders.entries()) {
    const rounding = 1e-9 * (grid.at(-1) - grid[0]);
    const above = grid.findIndex((own) => own >= values[k] - rounding);
    const isOnGrid = Math.abs(grid[above] - values[k]) <= rounding;
    if (!isOnGrid && above < 1) return null;
    const share = (values[k] - grid[above - 1]) / (grid[above] - grid[above - 1]);
    const sides = isOnGrid ? [[above, 1]] : [[above - 1, 1 - share], [above, share]];
    found = found.flatMap(({ at, weight }) =>
      sides.map(([index, part]) => ({ at: [...at, index], weight: weight * part })),
    );
    if (found.length > Object.keys(data.adjusted).length) return null;
  }
  const rules = found.map(({ at, weight }) => ({ rule: data.adjusted[at.join()], weight }));
  return rules.every(({ rule }) => rule) ? rules : null;
}

function showSaving(terms) {
  const own = dot(data.model, terms);
  write("model-cost", amount(own));
  const costs = data.alternatives.map(([, coefficients]) => dot(coefficients, terms));
  const least = Math.min(...costs);
  const rounding = 1e-9 * Math.abs(own);
  const best = costs.findIndex((cost) => cost <= least + rounding);
  const saving = Math.abs(least - own) > rounding ? least - own : 0;
  write("alternative-cost", amount(least));
  write("verb", saving < 0 ? "loses" : "saves");
  write("difference", amount(Math.abs(saving)));
  document.querySelectorAll(".alternative").forEach((name, k) => (name.hidden = k !== best));
}

function showAdjusted(values, terms) {
  const rules = neighbours(values);
  element("adjusted").hidden = !rules;
  element("not-adjusted").hidden = Boolean(rules);
  if (!rules) return;
  const gain = Math.max(...rules.map(({ rule }) => dot(rule[0], terms)));
  const isNothing = gain <= 1e-6 * Math.abs(dot(data.model, terms));
  write("gain", amount(gain));
  element("some-gain").hidden = isNothing;
  element("no-gain").hidden = !isNothing;
  document.querySelectorAll(".count").forEach((cell, action) => {
    const count = rules.reduce((sum, { rule, weight }) => sum + weight * rule[1][action], 0);
    cell.textContent = Math.round(count).toLocaleString("en-US");
  });
  if (!data.errorCosts) return;
  const [miss, alarm] = data.errorCosts.map((coefficients) => dot(coefficients, terms));
  element("has-threshold").hidden = Math.min(miss, alarm) <= 0;
  write("threshold", (alarm / (miss + alarm)).toPrecision(3));
}

function show() {
  const values = boxes.map((box) => box.valueAsNumber);
  const isComplete = values.every(Number.isFinite);
  element("answers").hidden = !isComplete;
  element("not-a-number").hidden = isComplete;
  if (!isComplete) return;
  data.sliders.forEach(({ grid }, k) => {
    sliders[k].value = (100 * (values[k] - grid[0])) / (grid.at(-1) - grid[0]);
    sliders[k].setAttribute("aria-valuetext", boxes[k].value);
  });
  const terms = data.factors.map((own) => own.reduce((product, k) => product * values[k], 1));
  showSaving(terms);
  if (element("adjusted")) showAdjusted(values, terms);
}

// A slider has a hundred steps, and only writes to its box. The box takes any number.
data.sliders.forEach(({ grid }, k) =>
  sliders[k].addEventListener("input", () => {
    const value = grid[0] + ((grid.at(-1) - grid[0]) * sliders[k].valueAsNumber) / 100;
    boxes[k].value = Number(value.toPrecision(12));
  }),
);
element("values").addEventListener("input", show);
element("values").addEventListener("submit", (event) => event.preventDefault());
element("values").addEventListener("reset", () => setTimeout(show)); // It comes before the values.
show();
element("what-if").hidden = false;
