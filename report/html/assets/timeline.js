// One step of each run: a lane for compute, communication and transfers, and one for the idle gaps.

const LANES = ["compute", "communication", "transfer", "idle"], IDLE = 3;
const LANE_PX = 44, LABEL_PX = 17, BAR_PX = 23, BIN_PX = 3;

function spansOf(timeline, ops) {
  let start = 0, busyUntil = 0;
  const lanes = LANES.map(() => []);
  const addGap = (end) => end - busyUntil > 1 && lanes[IDLE].push({ start: busyUntil, duration: end - busyUntil });
  timeline.op.forEach((op, at) => {
    start += timeline.after[at];
    const span = { start, duration: timeline.duration[at], isAsync: timeline.isAsync[at], ...(typeof op === "string" ? { name: op } : { op: ops[op] }) };
    lanes[timeline.lane[at]].push(span);
    if (span.isAsync) return;
    addGap(start);
    busyUntil = Math.max(busyUntil, start + span.duration);
  });
  addGap(timeline.length);
  return lanes;
}

// Spans narrower than a bin share one mark, which is as dense as they fill it. The longest speaks for it.
function binned(spans, from, nsPerPx, width) {
  const marks = [], bins = new Map();
  for (const span of spans) {
    const x = Math.max((span.start - from) / nsPerPx, 0), x2 = Math.min((span.start + span.duration - from) / nsPerPx, width);
    if (x2 < 0 || x > width) continue;
    if (x2 - x >= BIN_PX) { marks.push({ x, x2, span, count: 1, filled: 1 }); continue; }
    const at = Math.floor((x + x2) / 2 / BIN_PX);
    const bin = bins.get(at) ?? { x, x2, span, count: 0, filledPx: 0 };
    bins.set(at, Object.assign(bin, { x2: Math.max(bin.x2, x2), count: bin.count + 1, filledPx: bin.filledPx + x2 - x }));
    if (span.duration > bin.span.duration) bin.span = span;
  }
  for (const bin of bins.values()) {
    bin.x2 = Math.max(bin.x2, bin.x + 1);
    marks.push({ ...bin, filled: Math.min(bin.filledPx / (bin.x2 - bin.x), 1) });
  }
  return marks.sort((a, b) => a.x - b.x);
}

function makeTimeline(figure, explorer) {
  const { timelines, ops, causes } = explorer;
  const lanes = timelines.flatMap((timeline, run) => !timeline ? [] : spansOf(timeline, ops).map((spans, kind) => {
    const idle = kind === IDLE && say("in-all", { time: formatTime(total(spans, "duration")) });
    return { spans, kind, name: joined(explorer.runName(run), say(`lane-${LANES[kind]}`), idle) };
  })).filter(({ spans }) => spans.length);
  const length = Math.max(...timelines.map((timeline) => timeline?.length ?? 0));
  let from = 0, to = length, pressedAt = null, wasDragged = false;

  function looksOf({ op, name, isAsync }) {
    if (!op && !name) return ["var(--idle)", say("idle")];
    if (isAsync) return ["var(--heat-0)", say("in-flight")];
    if (op?.cause) return [causes[op.cause].color, causes[op.cause].name];
    return op?.attainable == null ? ["var(--grey)", say(op ? "not-judged" : "outside")] : ["var(--pale-blue)", say("no-cause")];
  }

  function rowsOf({ spans }, lane, width) {
    const isChosen = (span) => (span.op || span.name ? !explorer.isAboutIdle() && explorer.isChosen(span.op) : explorer.isAboutIdle() || !explorer.hasChoice());
    const parts = Map.groupBy(spans, (span) => 2 * isChosen(span) + !span.isAsync);
    return [...parts].sort(([a], [b]) => a - b).flatMap(([rank, part]) => binned(part, from, (to - from) / width, width).map(({ x, x2, span, count, filled }) => {
      const [fill, why] = looksOf(span), { op } = span;
      const when = say("span", { duration: formatTime(span.duration), start: formatTime(span.start) });
      const least = explorer.hasChoice() ? 0.6 : 0.3;
      return {
        x, x2: x2 - x > 2 * BIN_PX ? x2 - 0.7 : x2, y: lane * LANE_PX + LABEL_PX, fill, id: op?.id ?? null,
        opacity: rank < 2 ? 0.1 + 0.12 * filled : least + (1 - least) * filled,
        tip: joined(op?.label ?? span.name, op?.path.at(-1), why, when, count > 1 && say("shorter-here", { count: count - 1 })),
      };
    }));
  }

  function specFor(width) {
    const [unit, scale] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]].find(([, ns]) => to >= 2 * ns || ns === 1);
    place.textContent = to - from < length ? say("zoomed", { from: formatTime(from), to: formatTime(to), length: formatTime(length) })
      : timelines.map((each, run) => each && joined(explorer.runName(run), say("whole-step", { length: formatTime(each.length), device: each.device }))).filter(Boolean).join("; ");
    buttons.slice(1).forEach((button) => (button.ariaDisabled = to - from >= length));
    return {
      height: lanes.length * LANE_PX, autosize: "none", padding: { bottom: 20 },
      data: [
        { name: "spans", values: lanes.flatMap((lane, at) => rowsOf(lane, at, width)) },
        { name: "lanes", values: lanes.map(({ name }, at) => ({ text: name, y: at * LANE_PX + LABEL_PX - 5 })) },
      ],
      scales: [{ name: "time", domain: [from / scale, to / scale], range: "width", zero: false }],
      axes: [{
        scale: "time", orient: "bottom", tickCount: Math.floor(width / 90), domainColor: "var(--line)", tickColor: "var(--grey)",
        labelColor: "var(--dim)", labelFont: FONT, labelFontSize: 11, labelFlush: 20, labelOverlap: true,
        encode: { labels: { update: { text: { signal: `datum.label + ' ${unit}'` } } } },
      }],
      marks: [
        { type: "text", from: { data: "lanes" }, encode: { enter: { ...fieldsOf("text", "y"), ...valuesOf({ fill: "var(--dim)", font: FONT, fontSize: 12 }) } } },
        { type: "rect", from: { data: "lanes" }, encode: { enter: { y: { field: "y", offset: 5 }, ...valuesOf({ width, height: BAR_PX, fill: "var(--page)" }) } } },
        { type: "rect", from: { data: "spans" }, encode: { enter: { ...fieldsOf("x", "x2", "y", "fill", "opacity"), height: { value: BAR_PX } } } },
      ],
    };
  }

  function zoomTo(start, span) {
    span = Math.min(Math.max(span, 100), length);
    from = Math.min(Math.max(start, 0), length - span);
    to = from + span;
    plot.draw();
  }
  const zoom = (factor) => zoomTo((from + to - factor * (to - from)) / 2, factor * (to - from));
  const pan = (share) => zoomTo(from + share * (to - from), to - from);
  const actions = [["+", "zoom-in", () => zoom(1 / 3)], ["−", "zoom-out", () => zoom(3)], ["←", "earlier", () => pan(-0.5)], ["→", "later", () => pan(0.5)]];
  const buttons = actions.map(([sign, key, onclick]) => element("button", { onclick, ariaLabel: say(key), title: say(key) }, sign));
  const place = element("span", { className: "count" });
  figure.append(element("div", { className: "controls" }, place, element("span", { className: "buttons" }, ...buttons)));

  const onPick = ({ id }) => !wasDragged && id !== null && explorer.chooseGroup(ops[id].group);
  const plot = new Plot(figure, specFor, { onPick, hint: say("timeline-hint") });
  const byLooks = groupBy(lanes.flatMap(({ spans }) => spans), (span) => looksOf(span)[1]);
  plot.legend.append(...legend(byLooks.sort((a, b) => total(b, "duration") - total(a, "duration")).map(([span]) => looksOf(span))));

  const brush = plot.area.appendChild(element("div", { className: "brush", hidden: true }));
  const xOf = (event) => Math.min(Math.max(event.clientX - plot.area.getBoundingClientRect().left, 0), plot.width);
  const stopDrag = () => { pressedAt = null; brush.hidden = true; };
  plot.area.onpointerdown = (event) => {
    [pressedAt, wasDragged] = [xOf(event), false];
    plot.area.setPointerCapture(event.pointerId);
  };
  plot.area.addEventListener("pointermove", (event) => {
    if (pressedAt === null || Math.abs(xOf(event) - pressedAt) < 6) return;
    Object.assign(brush, { hidden: false, style: `left: ${Math.min(pressedAt, xOf(event))}px; width: ${Math.abs(xOf(event) - pressedAt)}px` });
  });
  plot.area.onpointerup = (event) => {
    const nsPerPx = (to - from) / plot.width;
    if ((wasDragged = !brush.hidden)) zoomTo(from + Math.min(pressedAt, xOf(event)) * nsPerPx, Math.abs(xOf(event) - pressedAt) * nsPerPx);
    stopDrag();
  };
  plot.area.onpointercancel = stopDrag;
  plot.area.addEventListener("keyup", () => (wasDragged = false));
  return () => plot.draw();
}
