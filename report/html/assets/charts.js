// A figure that Vega draws. Each mark with a `tip` can be reached by pointer, by touch and by key.

const REACH_PX = 12;
const FONT = "Inter, system-ui, sans-serif";
// `ast` has Vega interpret its expressions, as the page may not compile code.
const EMBEDDING = { ast: true, renderer: "svg", actions: false, tooltip: false, defaultStyle: false, hover: false, logLevel: 1 };

class Plot {
  // `specFor(width)` gives the specification. `onPick(datum)` is for a click or Enter.
  constructor(figure, specFor, { onPick, isFaded, hint = say("point-hint") } = {}) {
    Object.assign(this, { figure, specFor, onPick, isFaded, hint, marks: [], at: -1, drawing: Promise.resolve() });
    this.canvas = element("div");
    this.ring = element("div", { hidden: true });
    this.area = element("div", { className: "plot", tabIndex: 0, role: "application", ariaLabel: joined(figure.ariaLabel, say("keys")) }, this.canvas, this.ring);
    this.legend = element("div", { className: "legend" });
    this.readout = element("div", { className: "readout dim", ariaLive: "polite" }, hint);
    figure.append(this.area, this.legend, this.readout);
    this.area.onpointermove = (event) => this.isListing || this.point(this.near(event)[0] ?? -1);
    this.area.onpointerenter = () => (this.isListing = false);
    this.area.onclick = (event) => this.choose(this.near(event));
    this.area.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => this.area.clientWidth !== this.width && this.draw()).observe(this.area);
  }

  // Vega draws in the background, so drawings take turns, and one that is outdated is skipped.
  draw() {
    const turn = (this.turn = {});
    this.width = this.area.clientWidth;
    this.figure.ariaBusy = true;
    return (this.drawing = this.drawing.then(async () => {
      if (turn !== this.turn || !this.width) return;
      const canvas = element("div", { ariaHidden: true });
      const frame = { width: this.width, padding: 0, autosize: { type: "fit-x", contains: "padding" } };
      const drawn = await vegaEmbed(canvas, { ...frame, ...this.specFor(this.width) }, EMBEDDING);
      this.drawn?.finalize();
      this.canvas.replaceWith(canvas);
      Object.assign(this, { drawn, canvas });
      this.marks = [...canvas.querySelectorAll("path, line")]
        .map((shape) => ({ shape, datum: shape.__data__?.datum, isRound: shape.__data__?.mark?.marktype === "symbol" }))
        .filter(({ datum }) => datum?.tip);
      this.point(-1);
      this.fade();
      this.figure.ariaBusy = turn !== this.turn;
    }));
  }

  fade() {
    for (const { shape, datum } of this.marks) shape.classList.toggle("faded", Boolean(this.isFaded?.(datum)));
  }

  // The marks at the pointer, the nearest first. Of boxes, only the innermost.
  near({ clientX: x, clientY: y }) {
    const placed = this.marks.map(({ shape, isRound }, at) => {
      const { left, right, top, bottom, width, height } = shape.getBoundingClientRect();
      const toEdge = Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
      return { at, isRound, area: width * height, toEdge, away: isRound ? Math.hypot(x - left - width / 2, y - top - height / 2) : toEdge };
    });
    const found = placed.filter(({ toEdge }) => toEdge <= REACH_PX).sort((a, b) => a.away - b.away || a.area - b.area);
    return found.filter((mark, rank) => !rank || (found[0].isRound && mark.isRound && mark.toEdge <= REACH_PX / 3)).map(({ at }) => at);
  }

  point(at) {
    const mark = this.marks[(this.at = at)];
    this.isListing = false;
    this.readout.textContent = mark?.datum.tip ?? this.hint;
    this.readout.classList.toggle("dim", !mark);
    this.encircle(mark);
  }

  encircle(mark) {
    if ((this.ring.hidden = !mark)) return;
    const [box, frame] = [mark.shape, this.area].map((shape) => shape.getBoundingClientRect());
    const margin = mark.isRound ? 3 : 1;
    this.ring.className = mark.isRound ? "ring round" : "ring";
    this.ring.style = `left: ${box.left - frame.left - margin}px; top: ${box.top - frame.top - margin}px; width: ${box.width + 2 * margin}px; height: ${box.height + 2 * margin}px`;
  }

  // Marks that lie on one another are listed, so that each can be chosen.
  choose(places) {
    this.point(places[0] ?? -1);
    if (places.length === 1) this.onPick?.(this.marks[places[0]].datum);
    if (places.length < 2) return;
    this.isListing = true;
    this.readout.replaceChildren(say("marks-here", { count: places.length }), ...places.map((at) => element("button", {
      onclick: () => { this.encircle(this.marks[at]); this.onPick?.(this.marks[at].datum); },
    }, this.marks[at].datum.tip)));
  }

  press(event) {
    const count = this.marks.length, next = (this.at + 1) % count, previous = (Math.max(this.at, 0) + count - 1) % count;
    const to = { ArrowRight: next, ArrowDown: next, ArrowLeft: previous, ArrowUp: previous, Home: 0, End: count - 1 }[event.key];
    if (to !== undefined) this.point(to);
    else if (this.at >= 0 && (event.key === "Enter" || event.key === " ")) this.onPick?.(this.marks[this.at].datum);
    else return;
    event.preventDefault();
  }
}

// Vega's encoding, from values and from names of fields.
const valuesOf = (looks) => Object.fromEntries(Object.entries(looks).map(([key, value]) => [key, { value }]));
const fieldsOf = (...names) => Object.fromEntries(names.map((name) => [name, { field: name }]));
