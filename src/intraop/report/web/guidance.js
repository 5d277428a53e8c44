// The needle's figures for one target, and a bull's-eye that looks down the needle.

const RINGS_MM = [5, 10, 20];
const NO_VESSEL_NEAR = "> 20"; // Vessels are looked for only so far from the path.

class Guidance {
  // `onChange` is called when the user has chosen another target.
  constructor(onChange) {
    this.chosen = 0;
    this.next = () => onChange(this.chosen++);
    this.caption = el("span", {});
    this.canvas = el("canvas", {});
    this.numbers = el("div", { className: "numbers" });
    this.node = el("div", { className: "guidance" }, figure(this.caption, this.canvas, "pane"), this.numbers);
  }

  // The chosen target's figures, from a shot's guidance: those of every target, or why there are none.
  of(guidance) {
    return Array.isArray(guidance) ? guidance[this.chosen % guidance.length] : null;
  }

  // `trail` is where the target has lately been in the bull's-eye.
  show(guidance, trail = []) {
    const figures = this.of(guidance);
    const name = figures?.name ? ` (${figures.name})` : "";
    setText(this.caption, figures ? `Target ${figures.target}${name}, down the needle` : "Down the needle");
    this.numbers.replaceChildren(...(figures ? this.describe(figures) : []));
    const surface = new Surface(this.canvas);
    if (figures) this.drawBullsEye(surface, figures, trail);
    else surface.write(guidance, [surface.width / 2, surface.height / 2], css("text"), { size: 1.3 * surface.em });
  }

  describe({ ahead_mm: ahead, miss_mm: miss, error_mm: error, clearance_mm: clearance, ...breath }) {
    const item = (className, value, unit, label) =>
      el("div", { className }, el("b", {}, value, unit && el("small", {}, `\u00a0${unit}`)), label);
    const { wait_s: wait, best_miss_mm: best, best_breath: phase } = breath;
    const past = ahead <= -0.5;
    const when = phase < 0.25 ? "breathed out" : phase > 0.75 ? "breathed in" : "in mid-breath";
    return [
      item(past ? "large alarm" : "large", Math.abs(ahead).toFixed(0), "mm", past ? "past the target" : "to go"),
      item("large", miss.toFixed(miss < 9.95 ? 1 : 0), "mm", `miss, ±${error.toFixed(1)}\u00a0mm`),
      clearance === 0 ? item("alarm", "Vessel", "", "in the path")
        : item(clearance !== null && clearance < error ? "alarm" : "", clearance?.toFixed(clearance < 1 ? 1 : 0) ?? NO_VESSEL_NEAR,
          "mm", "from large vessels"),
      best === null ? item("", "–", "", "no breath seen")
        : item("", wait === 0 ? "Now" : wait?.toFixed(1) ?? "–", wait ? "s" : "", `least miss, ${best.toFixed(1)}\u00a0mm, ${when}`),
    ];
  }

  drawBullsEye(surface, { target, offset_mm: offset, error_mm: error, radius_mm: radius, sides }, trail) {
    const { width, height, em } = surface;
    const centre = [width / 2, height / 2];
    const reach = Math.max(Math.min(width / 2 - 2.4 * em, height / 2 - 1.2 * em), em);
    const scale = reach / RINGS_MM.at(-1);
    const place = (point) => point.map((value, axis) => centre[axis] + value * scale);
    const [colour, away] = [targetColour(target), Math.hypot(...offset)];
    for (const ring of RINGS_MM) surface.circle(centre, ring * scale, { stroke: "#4b5565", width: em / 12 });
    surface.line(trail.map(place), { stroke: `${colour}70`, width: em / 7 });
    if (away > RINGS_MM.at(-1)) {
      const points = [offset.map((value) => (value * RINGS_MM.at(-1)) / away), offset].map(place);
      drawMark(surface, { layer: "target", shape: "arrow" }, points, colour);
    } else {
      if (radius) surface.circle(place(offset), radius * scale, { stroke: colour, fill: `${colour}22`, width: em / 12 });
      surface.circle(place(offset), Math.max(error * scale, em / 4), { fill: colour });
    }
    drawMark(surface, { layer: "needle", shape: "cross" }, [centre], LAYERS.needle.colour);
    const small = { size: 0.8 * em };
    for (const ring of RINGS_MM.slice(1)) {
      surface.write(`${ring}\u00a0mm`, place([0.71 * ring, 0.71 * ring]), css("dim"), { ...small, anchor: [0, 0] });
    }
    [[-1, 0], [0, -1], [1, 0], [0, 1]].forEach((toward, n) => surface.write(sides[n],
      place(toward.map((value) => value * RINGS_MM.at(-1))), css("dim"), { ...small, anchor: toward.map((value) => (1 - value) / 2) }));
  }
}
