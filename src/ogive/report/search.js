// One search of every finding, table and curve. It answers in a panel over the page, which stays still.

const MOST_ROWS = 12, MOST_CURVES = 4, MOST_NAMES = 20;

function searchable(tables, galleries) {
  const box = document.getElementById("search"), panel = document.getElementById("matches");
  const sources = new Map(Object.entries(JSON.parse(document.getElementById("sources").textContent)));
  const sourceOf = (name) => sources.get(name) ?? name; // a released item has several copies
  const listed = tables.filter(({ columns }) => columns[0].name === "Item").flatMap(({ rows }) => rows);
  const items = [...new Set(listed.map(([name]) => sourceOf(name)))];

  function addMatches(title, rows, most, draw) {
    if (!rows.length) return;
    add(panel, "h3", title + (rows.length > most ? `: the first ${most} of ${count(rows.length)}` : ""));
    draw(rows.slice(0, most));
  }

  function find() {
    const typed = box.value.trim(), wanted = typed.toLowerCase();
    panel.replaceChildren();
    panel.hidden = !wanted;
    if (!wanted) return;
    const has = (text) => text.toLowerCase().includes(wanted);
    // A whole name finds that item alone: q1 is not q10.
    const exact = items.includes(sourceOf(typed)) ? sourceOf(typed) : items.find((name) => name.toLowerCase() === wanted);
    const matches = exact ? (cell) => sourceOf(cell) === exact : has;
    const others = items.filter((name) => has(name) && name !== exact);
    add(panel, "button", "Close", { class: "close" }).onclick = close;
    addMatches(exact ? "Other items" : "Items", others, MOST_NAMES, (names) => {
      const links = add(panel, "p", "", { class: "jump" });
      for (const name of names) add(links, "a", name, { class: "item", href: `#item=${encodeURIComponent(name)}` });
    });
    const findings = [...document.querySelectorAll("#findings li[id]")].filter((li) =>
      [...li.querySelectorAll("a.item")].some((link) => matches(link.textContent)));
    addMatches("Findings", findings, MOST_ROWS, (own) => own.forEach((li) => add(panel, "p", li.firstChild.textContent)));
    for (const { rows } of galleries) {
      addMatches("Curves", rows.filter(([name, flag]) => matches(name) || (!exact && has(flag ?? ""))), MOST_CURVES, (own) => {
        const grid = add(panel, "div", "", { class: "curves" });
        for (const item of own) drawItem(grid, item);
      });
    }
    for (const { figure, rows, columns } of tables) {
      const labels = columns.filter(({ name, numeric }) => (exact ? /^(other )?item$/i.test(name) : !numeric));
      const file = figure.querySelector(".file")?.textContent ?? "";
      const title = `${figure.closest("section").querySelector("h2").textContent} ${file}`;
      addMatches(title, rows.filter((row) => labels.some(({ at }) => matches(row[at]))), MOST_ROWS, (own) =>
        addTable(add(panel, "div", "", { class: "scroll" }), own, columns));
    }
    if (panel.children.length === 1) add(panel, "p", "Nothing matches.", { role: "status" });
    panel.scrollTop = 0;
  }

  function close() {
    box.value = "";
    find();
  }

  function follow(hash) {
    if (!hash.startsWith("#item=")) return;
    box.value = new URLSearchParams(hash.slice(1)).get("item");
    find();
    panel.focus({ preventScroll: true });
  }

  box.oninput = find;
  addEventListener("keydown", (event) => event.key === "Escape" && close());
  addEventListener("hashchange", () => follow(location.hash));
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.matches(".item")) {
      event.preventDefault();
      follow(link.hash);
    } else if (link) close();
  });
  follow(location.hash);
}
