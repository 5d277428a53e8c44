// The user's corrections of a wire, by frame, and the file that gives them to --init.
// A correction is {clicks} or {curve}. Two clicks are the wire's ends, and more are a curve.

const CORRECTIONS_FILE = "corrections.jsonl";
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function arcLengths(points) {
  let length = 0;
  return points.map((point, n) => (length += n && distance(point, points[n - 1])));
}

function resampled(points, step) {
  const arc = arcLengths(points);
  const count = Math.max(Math.round(arc.at(-1) / step), 1);
  let n = 1;
  return Array.from({ length: count + 1 }, (_, station) => {
    const along = (station / count) * arc.at(-1);
    while (n < arc.length - 1 && arc[n] < along) n++;
    const share = (along - arc[n - 1]) / (arc[n] - arc[n - 1] || 1);
    return points[n].map((value, axis) => points[n - 1][axis] * (1 - share) + value * share);
  });
}

// The centripetal Catmull-Rom spline, which makes no loop between unevenly spaced points.
function spline(points) {
  const mix = (a, b, share) => a.map((value, axis) => value + (b[axis] - value) * share);
  const all = [mix(points[1], points[0], 2), ...points, mix(points.at(-2), points.at(-1), 2)];
  const curve = points.slice(1).flatMap((_, n) => {
    const p = all.slice(n, n + 4);
    let knot = 0;
    const t = p.map((point, k) => (knot += k && Math.sqrt(distance(point, p[k - 1])) + 1e-6));
    return Array.from({ length: 16 }, (_, step) => {
      const at = t[1] + ((t[2] - t[1]) * step) / 16;
      const blend = (a, b, from, to) => mix(a, b, (at - t[from]) / (t[to] - t[from]));
      const [a, b, c] = [0, 1, 2].map((k) => blend(p[k], p[k + 1], k, k + 1));
      return blend(blend(a, b, 0, 2), blend(b, c, 1, 3), 1, 2);
    });
  });
  return resampled([...curve, points.at(-1)], 2);
}

const curveOf = (correction) => correction?.curve ?? (correction?.clicks.length > 2 ? spline(correction.clicks) : null);

// The curve with its point `held` moved to `to`, and its neighbours less and less.
function pulled(curve, held, to, reach) {
  const arc = arcLengths(curve);
  const shift = to.map((value, axis) => value - curve[held][axis]);
  const spread = Math.max(reach, 1.5 * Math.hypot(...shift));
  return curve.map((point, n) =>
    point.map((value, axis) => value + shift[axis] * Math.exp(-0.5 * ((arc[n] - arc[held]) / spread) ** 2)));
}

class Corrections {
  // `earlier` are the lines that this result was made with, which a new file must keep.
  constructor(player, pane, earlier) {
    Object.assign(this, { player, pane, history: [] });
    this.byFrame = new Map(earlier.map(({ frame, points, ends }) => [frame, ends ? { clicks: ends } : { curve: points }]));
    this.saved = this.text();
    this.drawing = el("input", { type: "checkbox" });
    this.state = el("div", { className: "state" });
    this.node = el("div", { className: "corrections" },
      el("p", {}, el("b", {}, "To correct the wire"), ", on any frame: click the catheter tip and then the wire tip, " +
        "or click along it in that order, or drag the curve onto it, or draw it."),
      el("label", {}, this.drawing, "Dragging always draws anew"), this.state);
    pane.canvas.addEventListener("pointerdown", (event) => this.press(event));
    pane.canvas.addEventListener("pointermove", (event) => this.move(event));
    pane.canvas.addEventListener("pointerup", () => this.release());
    pane.canvas.addEventListener("pointercancel", () => (this.gesture = null));
    addEventListener("beforeunload", (event) => this.text() !== this.saved && event.preventDefault());
  }

  get frame() {
    return this.player.shown?.frame;
  }

  press(event) {
    const from = this.pane.pixel(event);
    if (!from || event.button) return;
    this.player.pause();
    this.pane.canvas.setPointerCapture(event.pointerId);
    const before = this.byFrame.get(this.frame);
    const near = (points = []) => {
      const gaps = points.map((point) => distance(point, from));
      const least = gaps.reduce((a, b) => Math.min(a, b), 12 / this.pane.view.scale);
      return this.drawing.checked ? -1 : gaps.indexOf(least);
    };
    const tracked = this.player.shown.shot.marks[0].find(({ layer, shape }) => layer === "result" && shape === "line");
    const shown = curveOf(before) ?? (tracked && pairs(tracked.points));
    const curve = shown && resampled(shown, 2);
    this.gesture = { frame: this.frame, from, before, curve, click: near(before?.clicks), held: near(curve), path: [from] };
  }

  move(event) {
    const to = this.gesture && this.pane.pixel(event, true);
    if (!to) return;
    const { frame, from, before, curve, click, held, path } = this.gesture;
    if (!this.gesture.dragged && distance(from, to) * this.pane.view.scale < 5) return;
    this.gesture.dragged = true;
    path.push(to);
    const size = this.pane.view.size;
    if (click >= 0) this.byFrame.set(frame, { clicks: before.clicks.with(click, to) });
    else if (held < 0) this.byFrame.set(frame, { curve: path });
    else {
      const moved = pulled(curve, held, to, Math.max(...size) / 40);
      this.byFrame.set(frame, { curve: moved.map((point) => point.map((v, axis) => clamp(v, 0, size[axis] - 1))) });
    }
    this.player.drawPanes();
  }

  release() {
    if (!this.gesture) return;
    const { frame, from, before, dragged, click, held, path } = this.gesture;
    this.gesture = null;
    if (!dragged) {
      // A click beside a finished curve, or the second of a double click, adds nothing.
      if (before?.curve || before?.clicks.some((point) => distance(point, from) < 2)) return;
      this.byFrame.set(frame, { clicks: [...(before?.clicks ?? []), from] });
    } else if (click < 0 && held < 0) {
      this.byFrame.set(frame, { curve: spline(resampled(path, 8 / this.pane.view.scale)) }); // Without the hand's tremor.
    }
    this.changed(frame, before);
  }

  changed(frame, before) {
    this.history.push([frame, before]);
    this.player.drawPanes();
    this.describe();
  }

  clear() {
    const before = this.byFrame.get(this.frame);
    if (this.byFrame.delete(this.frame)) this.changed(this.frame, before);
  }

  undo() {
    if (!this.history.length) return;
    const [frame, before] = this.history.pop();
    if (before) this.byFrame.set(frame, before);
    else this.byFrame.delete(frame);
    this.player.showFrame(frame);
  }

  marks() {
    const correction = this.byFrame.get(this.frame);
    if (!correction) return [];
    const [curve, clicks] = [curveOf(correction), correction.clicks ?? []];
    const ends = curve ?? clicks;
    const mark = (shape, points, label) => ({ layer: "user", shape, points: points.flat(), label });
    return [...(curve ? [mark("line", curve)] : []), ...clicks.map((point) => mark("dot", [point])),
      mark("square", [ends[0]], "your catheter tip"),
      ...(ends.length > 1 ? [mark("ring", [ends.at(-1)], "your wire tip")] : [])];
  }

  lines() {
    const rounded = (points) => points.map((point) => point.map((value) => +value.toFixed(1)));
    return [...this.byFrame].sort(([a], [b]) => a - b).flatMap(([frame, correction]) => {
      const curve = curveOf(correction);
      if (curve) return [{ frame, points: rounded(curve) }];
      return correction.clicks.length === 2 ? [{ frame, ends: rounded(correction.clicks) }] : [];
    });
  }

  text() {
    return this.lines().map((line) => `${JSON.stringify(line)}\n`).join("");
  }

  save() {
    this.saved = this.text();
    const href = URL.createObjectURL(new Blob([this.saved], { type: "application/octet-stream" }));
    el("a", { href, download: CORRECTIONS_FILE }).click();
  }

  describe() {
    const [lines, here] = [this.lines(), this.byFrame.get(this.frame)];
    const option = (text) => el("code", {}, text);
    // --ends means the first frame, so it is offered for nothing else.
    const ends = lines.length === 1 && lines[0].frame === 0 && lines[0].ends?.map((point) => point.map(Math.round));
    this.state.replaceChildren(
      el("div", { className: "buttons" },
        button("Undo", () => this.undo(), { disabled: !this.history.length, title: "Z" }),
        button("Clear this frame", () => this.clear(), { disabled: !here, title: "Delete" }),
        button("Save corrections", () => this.save(), { disabled: !lines.length, className: "primary" })),
      el("p", {}, here?.clicks?.length === 1 && "Now click the wire tip, or the next point along the wire. ",
        lines.length ? ["Save, then track again with ", option(`--init ${CORRECTIONS_FILE}`)] : [],
        ends ? [" or just with ", option(`--ends ${ends.join(" ")}`)] : []),
      el("div", { className: "buttons" }, lines.map(({ frame }) => button(`Frame ${frame}`, () => this.player.showFrame(frame)))));
  }
}
