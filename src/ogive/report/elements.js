"use strict";
// Making elements, paging and saving. Labels only ever reach the page as text nodes.

function add(parent, tag, text = "", attributes = {}) {
  const inSvg = parent instanceof SVGElement;
  const node = inSvg ? document.createElementNS(parent.namespaceURI, tag) : document.createElement(tag);
  node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return parent.appendChild(node);
}

const count = (number) => number.toLocaleString("en");

// Shows a figure's rows a page at a time. Returns them, with a function that sorts them.
function paged(figure, draw) {
  const source = figure.querySelector("script");
  const rows = JSON.parse(source.textContent), size = Number(source.dataset.page);
  let first = 0, update = () => {};
  const show = (from) => { first = from; draw(rows.slice(first, first + size)); update(); };
  if (rows.length > size) {
    // Above the rows, so that a short last page does not move the buttons.
    const controls = add(figure, "div", "", { class: "controls" });
    figure.querySelector("figcaption").after(controls);
    const back = add(controls, "button", "Previous"), next = add(controls, "button", "Next");
    const status = add(controls, "span", "", { role: "status" });
    back.onclick = () => show(first - size);
    next.onclick = () => show(first + size);
    update = () => {
      back.disabled = first === 0;
      next.disabled = first + size >= rows.length;
      status.textContent = `${count(first + 1)} to ${count(Math.min(first + size, rows.length))} of ${count(rows.length)}`;
    };
  }
  show(0);
  return { rows, sort: (compare) => { rows.sort(compare); show(0); } };
}

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// A drawing's units are points. The PNG has 300 dots to the inch, or what a canvas can hold.
async function save(svg, name, format) {
  const { width, height } = svg.viewBox.baseVal, copy = svg.cloneNode(true);
  for (const own of ["class", "style"]) copy.removeAttribute(own);
  copy.setAttribute("width", `${width}pt`);
  copy.setAttribute("height", `${height}pt`);
  const text = new XMLSerializer().serializeToString(copy);
  if (format === "svg") return download(new Blob([text], { type: "image/svg+xml" }), `${name}.svg`);
  const image = new Image(), canvas = document.createElement("canvas");
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;
  await image.decode();
  const scale = Math.min(300 / 72, Math.sqrt(16e6 / (width * height)));
  Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(blob, `${name}.png`));
}

function addSaving(parent, svg, name) {
  const controls = add(parent, "div", "Save", { class: "controls" });
  for (const format of ["svg", "png"]) {
    add(controls, "button", format.toUpperCase(), { "aria-label": `Save ${name}.${format}` }).onclick = () => save(svg, name, format);
  }
}
