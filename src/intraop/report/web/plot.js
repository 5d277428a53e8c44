// A report's plot of numbers against time, with a cursor at the player's frame.

const SERIES = ["#7cb7ff", "#f0a35e", "#c4a7ff"];

class Plot {
  constructor(player, { title, unit, series }) {
    this.player = player;
    this.series = Object.values(series);
    this.canvas = el("canvas", { onpointerdown: (event) => this.seek(event) });
    this.canvas.onpointermove = (event) => event.buttons && this.seek(event);
    this.values = this.series.map(() => el("span", {}));
    const names = Object.keys(series);
    const keys = names.map((name, n) =>
      el("span", {}, names.length > 1 ? [swatch(SERIES[n]), `${name} `] : [], this.values[n]));
    this.node = figure([el("b", {}, unit ? `${title} (${unit})` : title), el("div", {}, keys)], this.canvas);
    const known = this.series.flat().filter((value) => value !== null);
    const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b), 0));
    const pad = 0.06 * (high - low || 1);
    this.range = unit ? [low && low - pad, high + pad] : [0, 1.04];
  }

  seek(event) {
    const { axis, span } = this.player;
    const [left, across] = this.area;
    this.player.seek(nearest(axis, axis[0] + ((event.offsetX - left) / across) * span), (2 * axis.length) / across);
  }

  // Everything but the cursor is drawn once for each size.
  layOut() {
    const surface = new Surface(this.canvas);
    const { width, height } = surface;
    const { axis, span, timed } = this.player;
    const [low, high] = this.range;
    const levels = ticks(low, high, 5);
    const left = Math.max(...levels.map((value) => surface.textWidth(value)), 22) + 10;
    const across = width - left - 8;
    this.area = [left, across];
    this.x = (along) => left + ((along - axis[0]) / span) * across;
    const y = (value) => 8 + ((high - value) / (high - low)) * (height - 30);
    for (const value of levels) {
      surface.line([[left, y(value)], [left + across, y(value)]], { stroke: css("rule") });
      surface.write(value, [left - 2, y(value)], css("dim"), { anchor: [1, 0.5] });
    }
    for (const along of ticks(axis[0], axis[0] + span * 0.97, Math.max(across / 70, 2))) {
      surface.write(timed ? `${along} s` : along, [this.x(along), height], css("dim"));
    }
    this.series.forEach((values, n) => surface.paint((path) => values.forEach((value, row) => {
      if (value === null) return;
      if ((values[row - 1] ?? null) === null) path.moveTo(this.x(axis[row]) - 1, y(value));
      path.lineTo(this.x(axis[row]), y(value));
    }), { stroke: SERIES[n], width: 1.5 }));
    this.backdrop = surface.context.getImageData(0, 0, this.canvas.width || 1, this.canvas.height || 1);
  }

  draw(row) {
    const context = this.canvas.getContext("2d");
    context.putImageData(this.backdrop, 0, 0);
    context.fillStyle = css("text");
    context.fillRect(this.x(this.player.axis[row]), 0, 1, this.canvas.clientHeight - 18);
    this.series.forEach((values, n) => (this.values[n].textContent = values[row]?.toFixed(2) ?? "–"));
  }
}
