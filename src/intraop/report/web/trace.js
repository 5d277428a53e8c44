// The live page's breathing trace: the last seconds of the liver's shift toward the feet.

const TRACE_PAST_S = 16, TRACE_AHEAD_S = 4;

class Trace {
  constructor() {
    this.samples = [];
    this.canvas = el("canvas", {});
    this.node = figure("Breathing: shift toward the feet (mm)", this.canvas, "pane trace");
  }

  add(shot) {
    const last = this.samples.at(-1)?.[0];
    const now = shot?.frame === undefined ? last ?? 0 : shot.time_s ?? performance.now() / 1000;
    if (now < last) this.samples = [];
    const value = shot?.breath_mm ?? null;
    if (shot?.frame !== this.frame) this.samples.push([now, value]);
    this.frame = shot?.frame;
    while (this.samples[0]?.[0] < now - TRACE_PAST_S) this.samples.shift();
    Object.assign(this, { now, value });
  }

  draw(guidance) {
    const { now, value } = this;
    const surface = new Surface(this.canvas);
    const { width, height, em } = surface;
    const known = this.samples.map(([, each]) => each).filter((each) => each !== null);
    if (!known.length) return;
    const low = Math.min(...known);
    const span = Math.max(Math.max(...known) - low, 10);
    const ahead = guidance ? TRACE_AHEAD_S : 0.5;
    const x = (time) => 2.4 * em + ((time - now + TRACE_PAST_S) / (TRACE_PAST_S + ahead)) * (width - 2.4 * em);
    const y = (each) => height - 0.7 * em - ((each - low) / span) * (height - 1.4 * em);
    for (const level of ticks(0, span, Math.max(height / em / 2, 2))) {
      surface.line([[2.4 * em, y(low + level)], [width, y(low + level)]], { stroke: css("rule") });
      if (value !== null) surface.write(level, [2.2 * em, y(low + level)], css("dim"), { anchor: [1, 0.5] });
    }
    surface.paint((path) => this.samples.forEach(([time, each], n) => {
      if (each !== null) path[(this.samples[n - 1]?.[1] ?? null) === null ? "moveTo" : "lineTo"](x(time), y(each));
    }), { stroke: css("text"), width: em / 8 });
    if (value !== null) surface.circle([x(now), y(value)], em / 3, { fill: css("ok") });
    if (!guidance || guidance.best_breath === null) return;
    // The depth of breath at which the target is nearest to the needle's line, and when that is next due.
    const level = y(low + guidance.best_breath * (Math.max(...known) - low));
    const style = { stroke: targetColour(guidance.target), width: em / 10 };
    surface.line([[2.4 * em, level], [width, level]], { ...style, dash: [em / 4, em / 3] });
    if (guidance.wait_s !== null) surface.circle([x(now + guidance.wait_s), level], em / 2, style);
  }
}
