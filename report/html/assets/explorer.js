// One selection of ops, which the timeline, the map, the roofline and the table all show.

const OP_ROWS = 8;

function opsTable(holder, explorer) {
  const { ops, causes, isDiff } = explorer;
  const figures = [["runs", formatCount, "wide"], ["time", formatTime, ""], ["attainable", formatTime, ""], ["flops", formatFlops, "wide"], ["bytes", formatBytes, "wide"]]
    .filter(([key]) => ops.some((op) => op[key] !== null));
  const hasCauses = ops.some((op) => op.cause);
  const contentOf = (op) => (op.content ??= [op.label, op.kernel, op.kind, op.scope, op.path.join("/"), op.line, op.cause, causes[op.cause]?.name].join(" ").toLowerCase());

  function rowOf(alike, isChild) {
    const first = alike.reduce((a, b) => (b.time > a.time ? b : a)), isGroup = alike.length > 1;
    const sums = figures.map(([key]) => total(alike, key));
    const byCause = groupBy(alike.filter((op) => op.cause), (op) => op.cause);
    const cause = causes[byCause.sort((a, b) => total(b, "time") - total(a, "time"))[0]?.[0].cause];
    const place = joined(first.kind, first.path.slice(-2).join("/"), first.line?.split("/").at(-1));
    const name = nameOfGroup(alike);
    const whole = joined(first.kernel, first.scope, first.line);
    return {
      values: [name, ...(isDiff ? [first.run] : []), ...sums, cause?.name ?? null],
      cells: () => [
        [name, element("small", { title: whole }, isChild ? (first.kernel ?? first.scope ?? "").slice(0, 120) : place)],
        ...(isDiff ? [explorer.runName(first.run)] : []),
        ...figures.map(([, format], at) => format(sums[at])),
        ...(hasCauses ? [cause ? element("span", { className: "cause", style: `--color: ${cause.color}` }, cause.name) : ""] : []),
      ],
      ...(isGroup && { isOpen: false, children: alike.map((op) => rowOf([op], true)) }),
    };
  }

  const columns = [
    { name: say("column-op"), className: "" },
    ...(isDiff ? [{ name: say("column-run"), className: "" }] : []),
    ...figures.map(([key, , width]) => ({ name: say(`column-${key}`), className: `number ${width}` })),
    ...(hasCauses ? [{ name: say("column-cause"), className: "wide" }] : []),
  ];
  const firstOf = (key) => [...columns.keys()].find((at) => columns[at].name === say(`column-${key}`));
  return makeTable(holder, {
    columns, pageRows: OP_ROWS, hasFilter: ops.length > 3, sortedBy: firstOf("time") ?? firstOf("flops") ?? null,
    rowsFor(wanted) {
      const kept = ops.filter((op) => explorer.isChosen(op) && (!wanted.length || hasAll(contentOf(op), wanted)));
      const rows = groupBy(kept, (op) => op.group).map((alike) => rowOf(alike, false));
      if (rows.length === 1 && rows[0].children) rows[0].isOpen = true;
      return { rows, summary: say(kept.length < ops.length ? "some-ops" : "ops", { found: kept.length, count: ops.length }) };
    },
  });
}

function makeExplorer(section, data) {
  const names = Object.keys(data.ops);
  const ops = data.ops.label.map((_, id) => Object.fromEntries([["id", id], ...names.map((name) => [name, data.ops[name][id]])]));
  for (const op of ops) op.group = 2 * op.likeness + op.run;
  const [menu, said] = ["select", ".selected"].map((selector) => section.querySelector(selector));
  const picked = menu.appendChild(element("option", { value: "picked", hidden: true }));
  const views = [];
  let chosen = null, groups = null, isIdleTime = false;

  const explorer = {
    ...data, ops, isDiff: data.timelines.length > 1,
    causes: Object.assign(Object.create(null), data.causes),
    runName: (run) => explorer.isDiff && say(run ? "after" : "before"),
    hasChoice: () => Boolean(chosen) || isIdleTime,
    isChosen: (op) => !chosen || chosen.has(op),
    isAboutIdle: () => isIdleTime,
    choose(key) {
      const selection = data.selections[key];
      isIdleTime = Boolean(selection?.isIdleTime);
      show(key, selection?.ops?.map((id) => ops[id]));
    },
    chooseOps(name, own, isFromMap) {
      [picked.textContent, isIdleTime] = [name, false];
      show("picked", own, isFromMap);
    },
    chooseGroup(group) {
      const own = ops.filter((op) => op.group === group);
      explorer.chooseOps(joined(own[0].stem, own[0].path.at(-1)), own);
    },
  };

  function summary(own) {
    if (total(own, "time") === null) return say("ops", { count: own.length });
    if (!explorer.isDiff) return say("chosen", { count: own.length, time: formatTime(total(own, "time")) });
    const [before, after] = [0, 1].map((run) => own.filter((op) => op.run === run));
    return [before, after].map((part, run) => joined(explorer.runName(run), say("chosen", { count: part.length, time: formatTime(total(part, "time") ?? 0) }))).join("; ");
  }

  // The findings that have some of these ops.
  function* leads() {
    for (const { value, text } of menu.options) {
      const isOurs = value.startsWith("finding") && data.selections[value].ops?.some((id) => chosen.has(ops[id]));
      if (isOurs) yield element("button", { onclick: () => { explorer.choose(value); menu.focus(); } }, text);
    }
  }

  function show(key, own, isFromMap) {
    chosen = own ? new Set(own) : null;
    groups = own && new Set(own.map((op) => op.group));
    picked.hidden = key !== "picked";
    menu.value = key;
    const clear = element("button", { onclick: () => { explorer.choose("all"); menu.focus(); } }, say("clear"));
    said.replaceChildren(...(key === "all" ? [] : [own ? summary(own) : say(isIdleTime ? "chosen-idle" : "chosen-none"), ...(key === "picked" ? leads() : []), clear]));
    for (const panel of section.querySelectorAll(".panel")) panel.hidden = panel.dataset.panel !== key;
    for (const button of document.querySelectorAll("[data-selects]")) button.ariaCurrent = button.dataset.selects === key || null;
    // The table changes its height, and a picture below it must stay under the pointer.
    const focused = document.activeElement, top = focused.getBoundingClientRect().top;
    views.forEach((update) => update(isFromMap));
    if (focused.closest(".pair")) scrollBy(0, focused.getBoundingClientRect().top - top);
  }

  function makeRoofline(figure) {
    const plot = new Plot(figure, () => data.roofline, {
      onPick: ({ group }) => group !== null && explorer.chooseGroup(group),
      isFaded: ({ group }) => groups && group !== null && !groups.has(group),
      hint: say("roofline-hint"),
    });
    return () => {
      plot.fade();
      const isAbsent = groups && !plot.marks.some(({ datum }) => groups.has(datum.group));
      plot.hint = say(isAbsent ? "not-on-roofline" : "roofline-hint");
      if (plot.at < 0) plot.point(-1);
    };
  }

  const makers = { ".timeline": makeTimeline, ".map": makeMap, ".roofline": makeRoofline, ".ops .table": opsTable };
  for (const [selector, make] of Object.entries(makers)) {
    const holder = section.querySelector(selector);
    if (holder) views.push(make(holder, explorer));
  }
  menu.onchange = () => menu.value !== "picked" && explorer.choose(menu.value);
  document.addEventListener("click", ({ target }) => {
    const card = getSelection().isCollapsed ? target.closest(".finding") : null;
    const button = target.closest("[data-selects]") ?? card?.querySelector("[data-selects]");
    if (!button) return;
    explorer.choose(button.dataset.selects);
    const heading = section.querySelector("h2");
    heading.focus({ preventScroll: true });
    heading.scrollIntoView({ behavior: matchMedia("(prefers-reduced-motion)").matches ? "auto" : "smooth" });
  });
  section.onkeydown = ({ key, target }) => key === "Escape" && target.type !== "search" && explorer.choose("all");
}
