// The model by scope. Area is time. Colour is the distance from attainable, or in a diff the change.

const MAP_PX = 320, HEADING_PX = 20, MOST_BOXES = 40;
const DISTANCES = [[1.2, "heat-0", "< 1.2×"], [1.5, "heat-1", "1.2–1.5×"], [2, "heat-2", "1.5–2×"], [4, "heat-3", "2–4×"], [Infinity, "heat-4", "> 4×"]];
const CHANGES = [[0.67, "cool-2", "< −33 %"], [0.95, "cool-1", "−33 … −5 %"], [1.05, "heat-0", "±5 %"], [1.5, "heat-2", "+5 … +50 %"], [Infinity, "heat-4", "> +50 %"]];

// Its children are its scopes and its own ops. A scope with one child is joined to it.
function scopeNode(name, ops, depth) {
  const byRun = [0, 1].map((run) => total(ops.filter((op) => op.run === run), "time") ?? 0);
  const node = { name, ops, byRun, size: Math.max(...byRun), children: [] };
  if (depth === null) return node;
  const scopeOf = (op) => (op.path.length ? op.path : [say("no-scope"), op.kind])[depth];
  node.children = [...Map.groupBy(ops, (op) => scopeOf(op) ?? op.likeness)].map(([key, own]) =>
    typeof key === "string" ? scopeNode(key, own, depth + 1) : scopeNode(nameOfGroup(own.filter((op) => op.run === own[0].run)), own, null));
  if (node.children.length === 1 && depth) return { ...node.children[0], name: `${name}/${node.children[0].name}` };
  node.size = total(node.children, "size");
  // A scope that holds nearly everything, as the jitted function does, would only be in the way.
  const isInTheWay = (child) => !depth && child.children.length && child.size > 0.8 * node.size;
  while (node.children.some(isInTheWay)) node.children = node.children.flatMap((child) => (isInTheWay(child) ? child.children : [child]));
  node.children = withRest(node.children.sort((a, b) => b.size - a.size));
  return node;
}

function withRest(nodes) {
  if (nodes.length <= MOST_BOXES) return nodes;
  const rest = nodes.slice(MOST_BOXES - 1);
  const byRun = [0, 1].map((run) => total(rest.map((node) => node.byRun), run));
  const others = { name: say("more-boxes", { count: rest.length }), ops: rest.flatMap((node) => node.ops), byRun, size: total(rest, "size") };
  return [...nodes.slice(0, MOST_BOXES - 1), Object.defineProperty(others, "children", { get: () => withRest(rest), enumerable: true })];
}

function makeMap(figure, explorer) {
  const timed = explorer.ops.filter((op) => op.time), scale = explorer.isDiff ? CHANGES : DISTANCES;
  const root = scopeNode(say("whole-model"), timed, 0);
  let trail = [root], shown = [];

  function described({ ops, byRun: [time, after] }) {
    if (explorer.isDiff) return { ratio: after / time, figures: `${formatTime(time)} → ${formatTime(after)}` };
    const judged = ops.filter((op) => op.attainable !== null);
    const [judgedTime, attainable] = [total(judged, "time"), total(judged, "attainable")];
    const isKnown = judgedTime >= time / 2, key = judgedTime >= 0.98 * time ? "attainable" : "attainable-part";
    return {
      ratio: isKnown ? judgedTime / attainable : null,
      figures: formatTime(time),
      more: joined(formatShare(time / root.byRun[0]), isKnown ? say(key, { time: formatTime(attainable), part: formatTime(judgedTime) }) : say("not-judged")),
    };
  }

  // Two levels are drawn. A click on either opens the outer one.
  function specFor() {
    const top = trail.at(-1);
    shown = [{ node: top }];
    for (const outer of top.children.length ? top.children : [top]) {
      const parent = shown.push({ node: outer, outer, parent: 0 }) - 1;
      if (outer.size > top.size / 25) shown.push(...outer.children.map((node) => ({ node, outer, parent })));
    }
    const parents = new Set(shown.map(({ parent }) => parent));
    const values = shown.map(({ node, outer, parent }, id) => {
      const { ratio, figures, more } = described(node), isLeaf = !parents.has(id);
      const heat = ratio === null ? "heat-unknown" : (scale.find(([most]) => ratio < most) ?? scale.at(-1))[1];
      const name = parent ? `${outer.name}/${node.name}` : node.name;
      return {
        id, parent, isLeaf, figures, name: node.name, size: isLeaf ? node.size : 0, fill: isLeaf ? `var(--${heat})` : "var(--hover)",
        tip: id ? joined(name, say("ops", { count: node.ops.length }), figures, more) : null,
      };
    });
    const text = (content, dy, test, looks) => ({
      type: "text", from: { data: "boxes" }, interactive: false,
      encode: { enter: {
        x: { field: "x0", offset: 5 }, y: { field: "y0", offset: dy }, limit: { signal: "datum.x1 - datum.x0 - 8" },
        text: { signal: `datum.depth && datum.x1 - datum.x0 > 38 && datum.y1 - datum.y0 > ${dy + 4} && ${test} ? ${content} : ''` },
        ...valuesOf({ fill: "var(--ink)", font: FONT, fontSize: 12, ...looks }),
      } },
    });
    return {
      height: MAP_PX, autosize: "none",
      data: [{ name: "boxes", values, transform: [
        { type: "stratify", key: "id", parentKey: "parent" },
        { type: "treemap", field: "size", round: true, ratio: 1.4, paddingInner: 2, paddingTop: HEADING_PX, size: [{ signal: "width" }, { signal: `height + ${HEADING_PX}` }] },
        ...["y0", "y1"].map((as) => ({ type: "formula", as, expr: `datum.${as} - ${HEADING_PX}` })),
      ] }],
      marks: [
        { type: "rect", from: { data: "boxes" }, encode: { enter: {
          x: { field: "x0" }, x2: { field: "x1" }, y: { field: "y0" }, y2: { field: "y1" }, cornerRadius: { value: 3 }, fill: { signal: "datum.depth ? datum.fill : null" },
        } } },
        text("datum.name + ' · ' + datum.figures", 14, "!datum.isLeaf", { fontWeight: 600 }),
        text("datum.name", 15, "datum.isLeaf"),
        text("datum.figures", 30, "datum.isLeaf", { opacity: 0.75, fontSize: 11 }),
      ],
    };
  }

  function open(nodes, chosen = nodes.at(-1)) {
    const hadFocus = crumbs.contains(document.activeElement);
    trail = nodes;
    crumbs.replaceChildren(...nodes.flatMap((node, at) => [at ? " › " : "", element("button", { onclick: () => open(nodes.slice(0, at + 1)) }, node.name)]));
    if (hadFocus) crumbs.lastChild.focus();
    if (chosen === root) explorer.choose("all");
    else if (chosen) explorer.chooseOps(chosen.name, chosen.ops, true);
    plot.draw();
  }

  const crumbs = figure.appendChild(element("div", { className: "trail" }));
  const plot = new Plot(figure, specFor, {
    hint: say("map-hint"),
    onPick: ({ id }) => open(shown[id].outer.children.length ? [...trail, shown[id].outer] : trail, shown[id].outer),
    isFaded: ({ id, isLeaf }) => isLeaf && !shown[id].node.ops.some(explorer.isChosen),
  });
  const entries = [...scale.map(([, heat, name]) => [`var(--${heat})`, name]), ...(explorer.isDiff ? [] : [["var(--heat-unknown)", say("unknown")]])];
  plot.legend.append(element("span", { style: "flex-basis: 100%" }, say(explorer.isDiff ? "map-change" : "map-distance")), ...legend(entries));
  open(trail, null);
  return (isFromMap) => (isFromMap || trail.length === 1 ? plot.fade() : open([root], null));
}
