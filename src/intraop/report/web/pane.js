// A picture of a frame, with the marks that marks.py describes.

const TARGET_COLOURS = ["#a3e635", "#fb923c", "#c4a7ff", "#7cb7ff", "#fde68a"];
const targetColour = (number) => TARGET_COLOURS[(number - 1) % TARGET_COLOURS.length];

// A result has its status's colour, and a target its own. Widths are in tenths of the font's size.
const LAYERS = {
  result: { width: 1.1 },
  other: { width: 0.8, colour: "#c084fc" },
  target: { width: 1.5, colour: TARGET_COLOURS[0], halo: true },
  needle: { width: 1.8, colour: "#ff6fb5", halo: true },
  fan: { width: 0.7, colour: "#ffffff70" },
  user: { width: 1.1, colour: "#ffffff", halo: true },
};

// Decoded by hand, since a browser would keep a session's every data: address in its cache.
const decoded = (urls) => Promise.all(urls.map((url) => {
  if (!url) return null;
  const text = url.slice(url.indexOf(",") + 1);
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return createImageBitmap(new Blob([bytes], { type: "image/jpeg" }), { colorSpaceConversion: "none" });
}));

function drawMark(surface, mark, points, colour) {
  const { width, halo } = LAYERS[mark.layer];
  const [[x, y], r] = [points[0], 0.7 * surface.em];
  const style = { stroke: colour, width: (width * surface.em) / 10, halo, dash: mark.dashed ? [r / 3, r / 1.8] : [] };
  const shapes = {
    line: () => surface.line(points, style),
    loop: () => surface.line(points, style, true),
    ring: () => surface.circle(points[0], r, style),
    dot: () => surface.circle(points[0], r / 3, { ...style, fill: colour }),
    square: () => surface.paint((path) => path.rect(x - 0.7 * r, y - 0.7 * r, 1.4 * r, 1.4 * r), style),
    diamond: () => surface.line([[x - r, y], [x, y - r], [x + r, y], [x, y + r]], style, true),
    cross: () => surface.paint((path) => {
      for (const [dx, dy] of [[r, 0], [-r, 0], [0, r], [0, -r]]) {
        path.moveTo(x + 0.45 * dx, y + 0.45 * dy);
        path.lineTo(x + 1.3 * dx, y + 1.3 * dy);
      }
    }, style),
    arrow: () => { // Its point is the first, and it points toward the second.
      const angle = Math.atan2(points[1][1] - y, points[1][0] - x);
      const barb = (turn) => [x - 1.8 * r * Math.cos(angle + turn), y - 1.8 * r * Math.sin(angle + turn)];
      surface.line([barb(0.45), points[0], barb(-0.45)], { ...style, fill: colour }, true);
    },
  };
  shapes[mark.shape]();
}

// The least box [left, top, right, bottom] around two, either of which may be missing.
const boxAround = (a, b) => (a && b ? a.map((side, n) => (n < 2 ? Math.min : Math.max)(side, b[n])) : a ?? b);

// A mark that is beyond `box` as an arrow at its edge, if the mark is one that must not be missed.
function inView(mark, [left, top, right, bottom]) {
  const [middle, half] = [[(left + right) / 2, (top + bottom) / 2], [(right - left) / 2, (bottom - top) / 2]];
  const offset = middle.map((value, axis) => mark.points[axis] - value);
  const reach = Math.max(...offset.map((value, axis) => Math.abs(value) / half[axis]));
  if (!("note" in mark) || reach <= 1) return mark;
  const edge = middle.map((value, axis) => value + (0.98 * offset[axis]) / reach);
  return { ...mark, shape: "arrow", points: [...edge, ...mark.points], note: mark.note && `${mark.note}, outside the image` };
}

class Pane {
  constructor(caption, className = "") {
    this.canvas = el("canvas", {});
    this.node = figure(caption, this.canvas, `pane ${className}`);
  }

  // The input's pixel under the pointer, with integers at pixel centres. Null beside the picture.
  pixel(event, held = false) {
    if (!this.view) return null;
    const { left, top } = this.canvas.getBoundingClientRect();
    const { origin, scale, size } = this.view;
    const pixel = [event.clientX - left, event.clientY - top].map((value, axis) => (value - origin[axis]) / scale);
    const within = pixel.map((value, axis) => clamp(value, 0, size[axis] - 1));
    return held || pixel.every((value, axis) => Math.abs(value - within[axis]) <= 0.5) ? within : null;
  }

  say(text) {
    const surface = new Surface(this.canvas);
    this.view = null;
    surface.write(text, [surface.width / 2, surface.height / 2], css("dim"));
  }

  // Shows the `box` of an image of `size` pixels or, given `around`, a fifth of that without labels.
  // `blend` is a second picture to lay over it.
  draw(image, size, allMarks, level, { box: field, around, blend } = {}) {
    const surface = new Surface(this.canvas);
    const { context, width, height } = surface;
    surface.em = Math.min(surface.em, Math.max(Math.min(width, height) / 24, 11)); // Small marks on a small pane.
    const [left, top, right, bottom] = field ?? [-0.5, -0.5, size[0] - 0.5, size[1] - 0.5];
    const [across, down] = [right - left, bottom - top];
    const scale = around ? (5 * Math.min(width, height)) / Math.max(across, down) : Math.min(width / across, height / down);
    const centre = around ?? [left + across / 2, top + down / 2];
    const marks = allMarks.map((mark) => inView(mark, [left, top, right, bottom]));
    const origin = [width / 2 - centre[0] * scale, height / 2 - centre[1] * scale];
    const place = ([x, y]) => [origin[0] + x * scale, origin[1] + y * scale];
    const box = [...place([-0.5, -0.5]), size[0] * scale, size[1] * scale];
    this.view = { origin, scale, size };
    context.drawImage(image, ...box);
    context.save();
    if (blend) {
      context.globalAlpha = 0.45;
      context.drawImage(blend, ...box);
      context.globalAlpha = 1;
    }
    context.rect(...box.map(Math.round));
    context.clip();
    const colour = (mark) => (mark.target ? targetColour(mark.target) : LAYERS[mark.layer].colour ?? css(level));
    for (const mark of marks) drawMark(surface, mark, pairs(mark.points).map(place), colour(mark));
    context.restore();
    if (around) return;
    for (const mark of marks.filter(({ note }) => note)) surface.note(mark.note, colour(mark));
    for (const mark of marks.filter(({ label }) => label)) {
      surface.label(mark.label, place(mark.points), colour(mark), 0.8 * surface.em);
    }
  }
}
