// Tables: sorted on screen, and split by columns on paper.

const LONG_CELL = 24; // characters, beyond which a cell wraps
const PAPER = 112; // characters across a page

function addRows(body, rows, columns) {
  for (const row of rows) {
    const line = add(body, "tr");
    for (const { at, numeric } of columns) {
      add(line, "td", row[at], { class: numeric ? "number" : row[at].length > LONG_CELL ? "long" : "" });
    }
  }
}

function addTable(parent, rows, columns) {
  const table = add(parent, "table"), headings = add(add(table, "thead"), "tr");
  for (const { name, numeric } of columns) add(headings, "th", name, { scope: "col", class: numeric ? "number" : "" });
  addRows(add(table, "tbody"), rows, columns);
}

function sortable(figure) {
  const headings = [...figure.querySelectorAll("th")], body = figure.querySelector("tbody");
  const columns = headings.map((th, at) => ({ at, name: th.textContent, numeric: th.className === "number" }));
  const { rows, sort } = paged(figure, (some) => {
    body.replaceChildren();
    addRows(body, some, columns);
  });
  const natural = new Intl.Collator("en", { numeric: true }).compare;
  const value = (cell) => (cell[0] === "<" ? 0 : Number(cell.replaceAll(",", "").replace("inf", "Infinity")));
  headings.forEach((heading, at) => {
    const order = columns[at].numeric ? (a, b) => value(a) - value(b) : natural;
    heading.firstChild.title = "Sort";
    heading.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      // Empty cells go last in either direction.
      sort((a, b) => (a[at] === "") - (b[at] === "") || sign * order(a[at], b[at]));
    };
  });
  return { figure, rows, columns };
}

// Sets of columns that each fit a page. Each repeats the first columns, which tell the rows apart,
// and an estimate stays with its error and interval.
function bands(rows, columns) {
  const width = ({ at, name }) => {
    const cells = rows.reduce((most, row) => Math.max(most, row[at].length), 0);
    return 2 + Math.min(LONG_CELL, Math.max(cells, ...name.split(" ").map((word) => word.length + 1)));
  };
  const widths = columns.map(width), total = (own) => own.reduce((sum, { at }) => sum + widths[at], 0);
  const keys = [];
  for (const column of columns) {
    const told = new Set(rows.map((row) => JSON.stringify(keys.map(({ at }) => row[at])))).size;
    if (keys.length && (told === rows.length || total([...keys, column]) > 0.7 * PAPER)) break;
    keys.push(column);
  }
  const sets = [];
  for (const column of columns.slice(keys.length)) {
    if (sets.length && /^(SE|9[05]% (low|high))$/.test(column.name)) sets.at(-1).push(column);
    else sets.push([column]);
  }
  const found = [[...keys]];
  for (const set of sets) {
    if (found.at(-1).length > keys.length && total([...found.at(-1), ...set]) > PAPER) found.push([...keys]);
    found.at(-1).push(...set);
  }
  return found;
}
