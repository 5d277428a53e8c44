// The live page's 3D view, in the CT's axes (LPS). Dragging turns it.

const SCENE_SIDES = [["left", [1, 0, 0]], ["front", [0, -1, 0]], ["head", [0, 0, 1]]];

class Scene {
  constructor(anatomy, redraw) {
    Object.assign(this, { anatomy, yaw: 0.35, pitch: 0.25 });
    this.caption = el("span", {});
    this.canvas = el("canvas", {
      onpointerdown: (event) => this.canvas.setPointerCapture(event.pointerId),
      onpointermove: (event) => {
        if (!this.canvas.hasPointerCapture(event.pointerId)) return;
        this.yaw += event.movementX / 120;
        this.pitch = clamp(this.pitch + event.movementY / 120, -1.5, 1.5);
        redraw();
      },
    });
    this.node = figure(this.caption, this.canvas, "pane scene");
  }

  // To the right, down, and away from the eye.
  turned([x, y, z]) {
    const [sin, cos] = [Math.sin(this.yaw), Math.cos(this.yaw)];
    const away = x * sin + y * cos;
    const [tilt, level] = [Math.sin(this.pitch), Math.cos(this.pitch)];
    return [x * cos - y * sin, -z * level - away * tilt, away * level - z * tilt];
  }

  // `now` is what moves: the fan, targets and needle, and while registering what has been seen.
  draw(now, status) {
    let surface = new Surface(this.canvas);
    const { width, height, em } = surface;
    const { centre, radius } = this.anatomy;
    const scale = Math.min(width, 1.15 * height) / (2.4 * radius);
    const place = (point) => {
      const [x, y, away] = this.turned(centre.map((value, axis) => point[axis] - value));
      return [width / 2 + x * scale, height / 2 + y * scale, away];
    };
    const guessed = now?.seen && !now.unplaced;
    setText(this.caption, now?.unplaced ? "Seen so far" : guessed ? "Seen so far, on the best match (not confirmed)" : "3D view");
    if (!width || !height) return;
    if (!now?.unplaced) {
      const view = [this.yaw, this.pitch, this.canvas.width, this.canvas.height].join();
      if (view !== this.view) { // The anatomy is drawn once for each view.
        this.drawAnatomy(surface, place, scale);
        this.backdrop = el("canvas", { width: this.canvas.width, height: this.canvas.height });
        this.backdrop.getContext("2d").drawImage(this.canvas, 0, 0);
        this.view = view;
        surface = new Surface(this.canvas);
      }
      surface.context.drawImage(this.backdrop, 0, 0, width, height);
    }
    if (!now) return;
    for (const [points, fill, size] of now.seen ? [[now.seen.liver, "#e6e9ef30", 4], [now.seen.vessels, "#ff961e", 1.8]] : []) {
      surface.paint((path) => pairs(points, 3).map(place).forEach(([x, y]) => {
        path.moveTo(x, y);
        path.arc(x, y, size * scale, 0, 7);
      }), { fill });
    }
    surface.line(pairs(now.fan, 3).map(place), { stroke: css(status), fill: `${css(status)}28`, width: em / 10 }, true);
    pairs(now.targets ?? [], 3).forEach((point, n) =>
      surface.circle(place(point), em / 4, { fill: targetColour(n + 1), stroke: "#000" }));
    if (!now.needle) return;
    const [shaft, tip, ahead] = pairs(now.needle, 3).map(place);
    surface.line([shaft, tip], { stroke: LAYERS.needle.colour, width: em / 5, halo: true });
    surface.line([tip, ahead], { stroke: LAYERS.needle.colour, width: em / 10, dash: [em / 5, em / 3] });
  }

  drawAnatomy(surface, place, scale) {
    const { liver, vessels, tumours, radius } = this.anatomy;
    const { context, em, height } = surface;
    for (const point of pairs(liver, 6)) { // Like glass: clear where it faces the eye.
      const facing = Math.abs(this.turned(point.slice(3))[2]);
      surface.circle(place(point), 3.6 * scale, { fill: `rgb(190 120 105 / ${0.02 + 0.1 * (1 - facing) ** 2})` });
    }
    const balls = [vessels, ...tumours].flatMap((each, n) =>
      pairs(each, 4).map((ball) => [...place(ball), ball[3] * scale, n ? targetColour(n) : "#4f9bff"]));
    for (const [x, y, away, size, fill] of balls.sort((a, b) => b[2] - a[2])) {
      surface.circle([x, y], size, { fill });
      surface.circle([x, y], size, { fill: `rgb(0 0 0 / ${clamp(0.3 + (0.55 * away) / radius, 0, 0.75)})` });
    }
    const origin = [3.4 * em, height - 2.2 * em];
    context.globalAlpha = 0.9;
    for (const [name, direction] of SCENE_SIDES) {
      const along = (length) => this.turned(direction).slice(0, 2).map((value, axis) => origin[axis] + value * length * em);
      surface.line([origin, along(1.4)], { stroke: css("dim") });
      surface.write(name, along(2.4), css("dim"), { size: 0.75 * em });
    }
  }
}
