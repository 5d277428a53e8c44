// What both pages build on. Data reaches a page only as text nodes and on canvases.

const COLOURS = {};
const css = (name) => (COLOURS[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);
const pairs = (flat, size = 2) =>
  Array.from({ length: flat.length / size }, (_, n) => flat.slice(n * size, (n + 1) * size));

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child));
  return node;
}

// Messages name a keyword of the Python functions, as `spacing_mm`; a page names the option.
const withFlags = (text) => text.replace(/`(\w+)`/g, (_, name) => `--${name.replaceAll("_", "-")}`);
const setText = (node, text) => node.textContent !== text && (node.textContent = text);
const button = (text, onclick, more) => el("button", { onclick, ...more }, text);
const figure = (caption, content, className = "") =>
  el("figure", { className }, el("figcaption", {}, caption), content);

function swatch(colour) {
  const node = el("i", { className: "swatch" });
  node.style.background = colour;
  return node;
}

// A picture with a word for each of its sides: left, top, right and bottom.
const still = ({ title, image, sides = [] }) => figure(title,
  el("div", { className: "still" }, el("img", { src: image, alt: title }), sides.map((side) => el("span", {}, side))));
const legend = (entries) =>
  el("div", { className: "legend" }, entries.map(([colour, label]) => el("span", {}, swatch(colour), label)));

// The index of the value nearest to `wanted` in a rising list.
function nearest(values, wanted) {
  let [low, high] = [0, values.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= wanted) low = middle;
    else high = middle;
  }
  return wanted - values[low] <= values[high] - wanted ? low : high;
}

function ticks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = [1, 2, 5, 10].find((factor) => factor * power * count >= high - low) * power;
  const values = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) values.push(+(n * step).toPrecision(9));
  return values;
}

// A canvas, cleared, that draws in CSS pixels and is sharp on any screen. `em` is its font's size.
// All text goes through `write`, which keeps it whole: half a number reads as another number.
class Surface {
  constructor(canvas) {
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    const context = canvas.getContext("2d", { alpha: !canvas.closest(".pane") }); // Opaque is quicker.
    context.reset();
    context.scale(ratio, ratio);
    Object.assign(context, { lineJoin: "bevel", lineCap: "round", textBaseline: "middle" });
    Object.assign(this, { context, width, height, em: parseFloat(getComputedStyle(canvas).fontSize), written: [] });
  }

  // Strokes and fills what `trace` adds to a new path. A dark `halo` shows a line on any ground.
  paint(trace, { stroke, fill, width = 1, dash = [], halo = false }) {
    const { context } = this;
    context.beginPath();
    trace(context);
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    if (!stroke) return;
    context.setLineDash(dash);
    if (halo) Object.assign(context, { strokeStyle: "#000a", lineWidth: width + 2 }).stroke();
    Object.assign(context, { strokeStyle: stroke, lineWidth: width }).stroke();
  }

  line(points, style, closed = false) {
    this.paint((path) => {
      for (const [x, y] of points) path.lineTo(x, y);
      if (closed) path.closePath();
    }, style);
  }

  circle([x, y], radius, style) {
    this.paint((path) => path.arc(x, y, radius, 0, 2 * Math.PI), style);
  }

  textWidth(text, size = this.em) {
    this.useFont(size);
    return this.context.measureText(text).width;
  }

  useFont(size) {
    if (size !== this.size) this.context.font = `${(this.size = size)}px system-ui, sans-serif`;
  }

  // Text whose box has the point at `anchor`, in shares of its width and height, if there is room.
  write(text, [x, y], colour, { anchor = [0.5, 0.5], size = this.em, ground } = {}) {
    const block = this.wrap(text, size);
    this.print(block, this.inside(block, x - anchor[0] * block.width, y - anchor[1] * block.height), colour, ground);
  }

  // Text in the bottom left corner, above what has been written. It is left out if there is no room.
  note(text, colour) {
    const block = this.wrap(text, 0.92 * this.em);
    const top = Math.min(this.height, ...this.written.map(([, y]) => y)) - block.height;
    if (top >= 0) this.print(block, [0, top], colour, "#000b");
  }

  // Text near a point, `gap` away from it, and clear of other text.
  label(text, [x, y], colour, gap) {
    const block = this.wrap(text, this.em);
    const spots = [];
    for (let row = 0; row < 5; row++) {
      const rise = row * (block.height + 1);
      for (const top of [y - gap - block.height - rise, y + gap + rise]) {
        for (const left of [x + gap / 2, x - gap / 2 - block.width]) spots.push(this.inside(block, left, top));
      }
    }
    const clear = ([left, top]) => [...this.written, [x - gap / 2, y - gap / 2, gap, gap]].every(([l, t, width, height]) =>
      left >= l + width || l >= left + block.width || top >= t + height || t >= top + block.height);
    const spot = spots.find(clear);
    if (spot) this.print(block, spot, colour, "#000b");
  }

  inside({ width, height }, left, top) {
    return [clamp(left, 0, this.width - width), clamp(top, 0, this.height - height)];
  }

  // Lines that fit the canvas: broken at spaces, and smaller if that is not enough.
  wrap(text, size) {
    const [pad, lines] = [size / 4, []];
    for (const word of String(text).split(" ")) {
      const longer = `${lines.at(-1)} ${word}`;
      if (lines.length && this.textWidth(longer, size) + 2 * pad <= this.width) lines[lines.length - 1] = longer;
      else lines.push(word);
    }
    const width = Math.max(...lines.map((line) => this.textWidth(line, size))) + 2 * pad;
    const height = 1.3 * size * lines.length;
    const fits = width <= this.width && height <= this.height;
    return fits || size < 1 ? { lines, size, pad, width, height } : this.wrap(text, 0.85 * size);
  }

  print({ lines, size, pad, width, height }, [left, top], colour, ground) {
    if (width > this.width || height > this.height) return; // The canvas is hidden.
    this.written.push([left, top, width, height]);
    if (ground) this.paint((path) => path.roundRect(left, top, width, height, pad), { fill: ground });
    this.useFont(size);
    this.context.fillStyle = colour;
    lines.forEach((line, n) => this.context.fillText(line, left + pad, top + 1.3 * size * (n + 0.53)));
  }
}
