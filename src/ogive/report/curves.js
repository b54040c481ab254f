// An item's curves, from the probabilities that its own model gave. See gallery.py for a row.

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b07800", "#332288", "#000000", "#882255"];
const LEFT = 42, RIGHT = 208, TOP = 14, BOTTOM = 116;

// Empty axes, with the functions that place θ and a value on them.
function chart(parent, name, [low, high], top, label) {
  const holder = add(parent, "div");
  holder.innerHTML = '<svg viewBox="0 0 216 150" role="img" font-size="10" font-family="DejaVu Sans, Verdana, sans-serif"></svg>';
  const svg = holder.firstChild;
  svg.setAttribute("aria-label", `${name}: ${label}`);
  const x = (value) => LEFT + ((RIGHT - LEFT) * (value - low)) / (high - low);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const write = (text, at) => add(svg, "text", text, { "text-anchor": "middle", fill: "#333", ...at });
  add(svg, "path", "", { d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}`, fill: "none", stroke: "#777" });
  for (const tick of [0, top / 2, top]) write(tick, { x: LEFT - 4, y: y(tick) + 3, "text-anchor": "end" });
  const step = Math.ceil((high - low) / 7);
  for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) write(tick, { x: x(tick), y: BOTTOM + 13 });
  write("θ", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 28 });
  write(label, { transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)` });
  const along = (values, at) => x(low + ((high - low) * at) / (values.length - 1));
  const line = (values, stroke) => {
    const points = values.map((value, at) => `${along(values, at).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
    add(svg, "polyline", "", { points, fill: "none", stroke, "stroke-width": 1.5, "stroke-linejoin": "round" });
  };
  addSaving(holder, svg, `${name} ${label}`.replace(/[^\p{L}\p{N}]+/gu, "-").slice(-120));
  return { svg, x, y, write, along, line };
}

function drawItem(grid, [name, flag, span, categories, thousandths, theta, persons, observed]) {
  const top = thousandths.length, later = thousandths.map((own) => own.map((value) => value / 1000));
  const sum = (weight) => later[0].map((_, at) => later.reduce((total, own, k) => total + weight(k) * own[at], 0));
  const card = add(grid, "div", "", { class: top > 1 ? "card double" : "card" });
  const heading = add(card, "p", `${name} `);
  if (flag) add(heading, "em", flag);

  const mean = chart(card, name, span, top, "Mean score"), most = Math.max(...persons);
  mean.line(sum((k) => k + 1), COLOURS[0]);
  theta.forEach((value, at) => {
    const r = 1.2 + 2.6 * Math.sqrt(persons[at] / most);
    add(mean.svg, "circle", "", { cx: mean.x(value), cy: mean.y(observed[at]), r, fill: COLOURS[1], opacity: 0.8 });
  });
  if (top === 1) return;

  const each = chart(card, name, span, 1, "Probability");
  [sum(() => 1).map((rest) => 1 - rest), ...later].forEach((curve, k) => {
    const colour = COLOURS[k % COLOURS.length], inner = curve.slice(1, -1);
    const peak = 1 + inner.indexOf(Math.max(...inner));
    each.line(curve, colour);
    const anchor = peak < 3 ? "start" : peak > curve.length - 4 ? "end" : "middle";
    each.write(categories[k].slice(0, 12), { x: each.along(curve, peak), y: each.y(curve[peak]) - 4, fill: colour, "text-anchor": anchor });
  });
}

function gallery(figure) {
  const grid = figure.querySelector(".curves");
  const { rows } = paged(figure, (items) => {
    grid.replaceChildren();
    for (const item of items) drawItem(grid, item);
  });
  return { figure, rows };
}
