// Sets the page up, and gives it every row for printing.

const PRINTED_ROWS = 2000, PRINTED_CURVES = 200;

const tables = [...document.querySelectorAll("figure.table")].map(sortable);
const galleries = [...document.querySelectorAll("figure.gallery")].map(gallery);
for (const figure of document.querySelectorAll("figure.picture")) {
  addSaving(figure.querySelector("figcaption"), figure.querySelector("svg"), figure.dataset.file.replace(/\.svg$/, ""));
}
searchable(tables, galleries);

function forPaper({ figure, rows }, most, what, rest) {
  const holder = add(figure, "div", "", { class: "paper" });
  if (rows.length > most) add(holder, "p", `This printout has the first ${count(most)} of ${count(rows.length)} ${what}. ${rest}`);
  return [holder, rows.slice(0, most)];
}

function clearPaper() {
  document.querySelectorAll(".paper").forEach((holder) => holder.remove());
}

addEventListener("afterprint", clearPaper);
addEventListener("beforeprint", () => {
  clearPaper();
  for (const table of tables) {
    const [holder, rows] = forPaper(table, PRINTED_ROWS, "rows", "The page and the CSV file have the rest.");
    bands(rows, table.columns).forEach((columns, at) => {
      if (at) add(holder, "p", "The same rows, with further columns.");
      addTable(holder, rows, columns);
    });
  }
  for (const own of galleries) {
    const [holder, items] = forPaper(own, PRINTED_CURVES, "items' curves", "The page has the rest.");
    const grid = add(holder, "div", "", { class: "curves" });
    for (const item of items) drawItem(grid, item);
  }
});
