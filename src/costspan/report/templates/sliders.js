"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("slider-data").textContent);
const inputs = data.sliders.map((_, k) => element(`slider-${k}`));

// As the library writes an amount: three significant digits, or all the whole ones.
function amount(value) {
  const size = Math.abs(value);
  let digits = size ? size.toExponential(2) : "0";
  if (size > 1e-6 && size < 1e15) {
    const decimals = Math.max(2 - Math.floor(Math.log10(size)), 0);
    digits = size.toLocaleString("en-US", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      roundingMode: "halfEven",
    });
  }
  return (value < 0 ? "-" : "") + data.affixes[0] + digits + data.affixes[1];
}

function showCost(key, total) {
  element(`${key}-total`).textContent = total === undefined ? "" : amount(total);
  element(`${key}-each`).textContent = total === undefined ? "" : amount(total / data.volume);
}

function showAnew(found) {
  const [cost, threshold, ...counts] = found ?? [];
  showCost("anew", cost);
  element("anew-plan").hidden = !found;
  element("anew-lacking").hidden = Boolean(found);
  element("anew-threshold").hidden = !threshold;
  element("threshold").textContent = threshold;
  element("anew-counts").textContent = counts
    .map((count, k) => `${data.actions[k]}, ${count.toLocaleString("en-US")}`)
    .join("; ");
}

function show() {
  const stops = inputs.map((input) => input.value);
  const values = stops.map((stop, k) => data.sliders[k].stops[stop]);
  values.forEach((value, k) => {
    const text = value.toLocaleString("en-US", { maximumSignificantDigits: 6 });
    element(`value-${k}`).textContent = text;
    inputs[k].setAttribute("aria-valuetext", text);
  });
  const terms = data.products.map((factors) => factors.reduce((all, k) => all * values[k], 1));
  const costOf = (coefficients) => coefficients.reduce((sum, c, k) => sum + c * terms[k], 0);
  const best = data.constants.reduce((a, b) => (costOf(b.cost) < costOf(a.cost) ? b : a));
  showCost("model", costOf(data.model));
  if (data.alternative) showCost("alternative", costOf(data.alternative));
  showCost("nothing", costOf(data.nothing));
  showCost("constant", costOf(best.cost));
  element("constant-name").textContent = best.name;
  showAnew(data.anew[stops.join()]);
}

inputs.forEach((input) => input.addEventListener("input", show));
show();
element("what-if").hidden = false;
