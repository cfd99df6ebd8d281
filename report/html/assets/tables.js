// A table that sorts by value, filters by words and pages. Its rows are a tree, which all of that keeps.

const collator = new Intl.Collator(undefined, { numeric: true });
const UNIT_SCALES = new Map(Object.entries({ ns: 1, "µs": 1e3, ms: 1e6, s: 1e9, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15 }));
const FILTERED_FROM = 16;

// For a cell that did not keep its value, such as "1.2 MB / 3.4 MB".
function firstQuantity(cell) {
  const [, digits, unit] = /^([-+]?[\d,]*\.?\d+(?:e[-+]?\d+)?)\s*(\S*)/.exec(cell) ?? [];
  if (!digits) return null;
  const binary = unit[1] === "i" && 1024 ** ("KMGTP".indexOf(unit[0]) + 1);
  return Number(digits.replaceAll(",", "")) * (binary || UNIT_SCALES.get(unit) || UNIT_SCALES.get(unit[0]) || 1);
}

// `rowsFor(words)` gives `rows`, and perhaps `totals` and a `summary`. A row has `values` to sort by,
// `cells()`, and perhaps `children`, which are folded where it has `isOpen: false`.
function makeTable(holder, { columns, rowsFor, pageRows, hasFilter, sortedBy = null }) {
  let found, first = 0, sign = -1;
  const filter = element("input", { type: "search", placeholder: say("filter"), ariaLabel: say("filter"), oninput: refresh });
  const count = element("span", { className: "count", role: "status" });
  const pagers = [["previous", -1], ["next", 1]].map(([key, step]) => element("button", {
    // A disabled button would lose the focus.
    onclick() { if (this.ariaDisabled !== "true") show(first + step * pageRows); },
  }, say(key)));
  const heads = columns.map(({ name, className }, at) =>
    element("th", { className, scope: "col" }, name && element("button", { onclick: () => sortBy(at) }, name)));
  const body = element("tbody");
  const controls = element("div", { className: "controls" }, hasFilter && filter, count, ...pagers);
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body);
  holder.replaceChildren(controls, element("div", { className: "scroller" }, table));

  function sortBy(at) {
    sign = at === sortedBy ? -sign : columns[at].className.includes("number") ? -1 : 1;
    sortedBy = at;
    show(0);
  }

  // What is unknown comes last, whichever the direction.
  function order({ values: { [sortedBy]: a } }, { values: { [sortedBy]: b } }) {
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  }

  function* flattened(rows, depth) {
    for (const row of sortedBy === null ? rows : rows.toSorted(order)) {
      yield [row, depth];
      if (row.children && row.isOpen !== false) yield* flattened(row.children, depth + 1);
    }
  }

  function rowElement([row, depth], at) {
    const cells = row.cells().map((content, column) => element("td", { className: columns[column].className }, ...[content].flat()));
    for (const cell of cells) cell.classList.toggle("long", /\S{21}/.test(cell.textContent));
    if (depth) cells[0].style.paddingLeft = `${8 + 18 * depth}px`;
    if (row.isOpen !== undefined) {
      const onclick = () => {
        row.isOpen = !row.isOpen;
        show(first);
        body.rows[at].querySelector("button").focus();
      };
      cells[0].prepend(element("button", { ariaExpanded: row.isOpen, onclick }, cells[0].firstChild));
    }
    return element("tr", { className: found.totals?.includes(row) ? "total" : "" }, ...cells);
  }

  function show(from) {
    const rows = [...flattened(found.rows, 0)], page = rows.slice(first = from, from + pageRows);
    heads.forEach((head, at) => (head.ariaSort = at !== sortedBy ? null : sign > 0 ? "ascending" : "descending"));
    body.replaceChildren(...[...page, ...(found.totals ?? []).map((row) => [row, 0])].map(rowElement));
    const isPaged = rows.length > pageRows;
    const place = isPaged && say("rows-from", { first: first + 1, last: first + page.length, count: rows.length });
    count.textContent = joined(found.summary, place);
    controls.hidden = !hasFilter && !count.textContent;
    pagers.forEach((pager, isNext) => {
      pager.hidden = !isPaged;
      pager.ariaDisabled = isNext ? first + pageRows >= rows.length : first === 0;
    });
  }

  function refresh() {
    found = rowsFor(filter.value.toLowerCase().split(/\s+/).filter(Boolean));
    show(0);
  }

  refresh();
  return function reset() {
    filter.value = "";
    refresh();
  };
}

const hasAll = (content, wanted) => wanted.every((word) => content.includes(word));

function plainTable(holder, { header, numeric, rows, values, depths, totals, pageRows }) {
  const all = rows.map((cells, at) => ({
    cells: () => cells.map((cell, column) => (column || !depths.length ? cell : cell.replace(/^(· |\s)+/, ""))),
    content: cells.join(" ").toLowerCase(),
    values: cells.map((cell, column) => (numeric.includes(column) ? values[at][column] ?? firstQuantity(cell) : cell)),
    children: [],
  }));
  const sums = all.splice(all.length - totals), parents = [{ children: [] }];
  all.forEach((row, at) => {
    parents.length = Math.min(parents.length, (depths[at] ?? 0) + 1);
    parents.at(-1).children.push(row);
    parents.push(row);
  });
  // A row that matches keeps the rows above it in the tree.
  const kept = (nodes, wanted) => nodes
    .map((row) => ({ ...row, children: kept(row.children, wanted) }))
    .filter((row) => row.children.length || hasAll(row.content, wanted));
  makeTable(holder, {
    columns: header.map((name, at) => ({ name, className: numeric.includes(at) ? "number" : "" })),
    pageRows,
    hasFilter: all.length >= FILTERED_FROM,
    rowsFor: (wanted) => ({
      rows: kept(parents[0].children, wanted),
      totals: wanted.length ? [] : sums,
      summary: wanted.length && say("rows-match", { found: all.filter((row) => hasAll(row.content, wanted)).length, count: all.length }),
    }),
  });
}
