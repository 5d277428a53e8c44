"use strict";
// Draws the sections that page.py embeds. Data reaches the page only as text nodes and on canvases.

const LEVELS = ["ok", "uncertain", "lost"];
const SERIES = ["#7cb7ff", "#f0a35e", "#c4a7ff"];
const LAYERS = { other: "#e879f9", target: "#a3e635" };
const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child));
  return node;
}

function swatch(colour) {
  const node = el("i", { className: "swatch" });
  node.style.background = colour;
  return node;
}

const figure = (caption, content) => el("figure", {}, el("figcaption", {}, caption), content);

// A cleared context that draws in CSS pixels, sharp on any screen.
function surface(canvas) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  context.font = "12px system-ui, sans-serif";
  context.lineJoin = "round";
  return [context, width, height];
}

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

function drawMark(context, { shape, points, label }, place, labelled) {
  const [x, y] = place(points[0], points[1]);
  context.beginPath();
  if (shape === "ring") context.arc(x, y, 9, 0, 7);
  else if (shape === "square") context.rect(x - 6, y - 6, 12, 12);
  else if (shape === "cross") {
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      context.moveTo(x + 4 * dx, y + 4 * dy);
      context.lineTo(x + 12 * dx, y + 12 * dy);
    }
  } else {
    for (let i = 0; i < points.length; i += 2) context.lineTo(...place(points[i], points[i + 1]));
    if (shape === "loop") context.closePath();
  }
  context.stroke();
  if (!label || !labelled) return;
  const width = context.measureText(label).width;
  const left = x + 18 + width < context.canvas.clientWidth ? x + 14 : x - 14 - width;
  const top = Math.max(y - 20, 0);
  context.fillStyle = "#000a";
  context.fillRect(left - 3, top, width + 6, 16);
  context.fillStyle = context.strokeStyle;
  context.fillText(label, left, top + 12);
}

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
    const { axis, data } = this.player;
    const along = axis[0] + ((event.offsetX - 36) / (this.canvas.clientWidth - 44)) * this.player.span;
    this.player.seek(data.frames[nearest(axis, along)]);
  }

  // Everything but the cursor is drawn once for each size.
  layOut() {
    const [context, width, height] = surface(this.canvas);
    const { axis, span, timed } = this.player;
    const [low, high] = this.range;
    this.x = (along) => 36 + ((along - axis[0]) / span) * (width - 44);
    const y = (value) => 4 + ((high - value) / (high - low)) * (height - 24);
    context.textAlign = "right";
    for (const value of ticks(low, high, 5)) {
      context.fillStyle = css("rule");
      context.fillRect(36, y(value), width - 44, 1);
      context.fillStyle = css("dim");
      context.fillText(value, 31, y(value) + 4);
    }
    context.textAlign = "center";
    for (const along of ticks(axis[0], axis[0] + span * 0.97, 7)) {
      context.fillText(timed ? `${along} s` : along, this.x(along), height - 4);
    }
    this.series.forEach((values, n) => {
      context.beginPath();
      values.forEach((value, row) => {
        if (value === null) return;
        if ((values[row - 1] ?? null) === null) context.moveTo(this.x(axis[row]) - 1, y(value));
        context.lineTo(this.x(axis[row]), y(value));
      });
      Object.assign(context, { strokeStyle: SERIES[n], lineWidth: 1.5 }).stroke();
    });
    this.backdrop = context.getImageData(0, 0, this.canvas.width, this.canvas.height);
  }

  draw(row) {
    const context = this.canvas.getContext("2d");
    context.putImageData(this.backdrop, 0, 0);
    context.fillStyle = css("text");
    context.fillRect(this.x(this.player.axis[row]), 0, 1, this.canvas.clientHeight - 18);
    this.series.forEach((values, n) => (this.values[n].textContent = values[row]?.toFixed(2) ?? "–"));
  }
}

class Player {
  constructor(data) {
    this.data = data;
    this.timed = !data.times.includes(null);
    this.axis = this.timed ? data.times : data.frames;
    this.span = this.axis.at(-1) - this.axis[0] || 1;
    this.pictured = data.shots.map((shot) => shot.frame);
    this.at = 0;
    this.hidden = new Set();
    this.clicks = [];
    this.plots = data.plots.map((plot) => new Plot(this, plot));
    this.strip = el("canvas", {});
    this.slider = el("input", { type: "range", min: 0, max: data.frames.at(-1), ariaLabel: "Frame" });
    this.slider.oninput = () => this.seek(+this.slider.value);
    this.readout = el("div", { className: "readout", role: "status" });
    const sparse = data.shots.length < data.count ? ` ${data.shots.length} of the frames have a picture.` : "";
    this.node = el("div", {}, this.makePanes(), this.makeControls(),
      el("div", { className: "timeline" }, this.strip, this.slider), this.readout,
      el("p", { className: "hint" }, "← → step (with Shift, by ten), Space plays, D finds the next " +
        `doubtful frame, O hides the overlay.${sparse}`),
      el("div", { className: "plots" }, this.plots.map(({ node }) => !node.parentNode && node)));
  }

  makePanes() {
    const { panes, ends } = this.data;
    this.panes = panes.map(() => el("canvas", {
      onpointermove: (event) => this.point(this.pixel(event)),
      onpointerleave: () => this.point(null),
      onclick: (event) => ends && this.click(this.pixel(event)),
    }));
    const figures = panes.map((title, n) => figure(title, this.panes[n]));
    if (!ends) return el("div", { className: "panes" }, figures);
    this.closeUp = el("canvas", {});
    this.closeUp.style.aspectRatio = "1";
    this.option = el("div", {});
    const help = el("div", { className: "ends" }, el("p", {}, el("b", {}, "Not the wire that you meant?")),
      el("p", {}, "On the first frame, click the catheter tip and then the wire tip, and run again with " +
        "the option that appears here."), this.option);
    const aside = el("div", { className: "aside" }, figure("Wire tip, or the pointer, enlarged", this.closeUp), help,
      el("div", { className: "plots" }, this.plots[0].node));
    return el("div", { className: "panes single" }, figures, aside);
  }

  makeControls() {
    const button = (text, onclick, more) => el("button", { onclick, ...more }, text);
    this.playButton = button("Play", () => this.toggle(), { className: "play" });
    this.boxes = [];
    const layers = Object.entries(this.data.layers).map(([layer, name]) => {
      const box = el("input", { type: "checkbox", checked: true });
      box.onchange = () => {
        this.hidden[box.checked ? "delete" : "add"](layer);
        this.drawPanes();
      };
      this.boxes.push(box);
      return el("label", {}, box, swatch(LAYERS[layer] ?? css("ok")), name);
    });
    return el("div", { className: "controls" },
      el("div", { className: "buttons" }, this.playButton,
        button("←", () => this.show(this.at - 1), { ariaLabel: "Previous frame" }),
        button("→", () => this.show(this.at + 1), { ariaLabel: "Next frame" }),
        button("Next doubtful frame", () => this.nextDoubtful(), { disabled: !this.data.levels.some(Boolean) })),
      el("div", { className: "layers" }, layers));
  }

  key(event) {
    const step = event.shiftKey ? 10 : 1;
    const action = {
      arrowleft: () => this.show(this.at - step),
      arrowright: () => this.show(this.at + step),
      home: () => this.show(0),
      end: () => this.show(Infinity),
      " ": () => this.toggle(),
      d: () => this.nextDoubtful(),
      o: () => {
        const checked = !this.boxes.some((box) => box.checked);
        for (const box of this.boxes) Object.assign(box, { checked }).onchange();
      },
    }[event.key.toLowerCase()];
    const pressesControl = event.key === " " && event.target.matches?.("button, summary, [type=checkbox]");
    if (!action || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  rowOf(at) {
    return nearest(this.data.frames, this.pictured[at]);
  }

  seek(frame) {
    this.show(nearest(this.pictured, frame));
  }

  nextDoubtful() {
    const count = this.pictured.length;
    const order = Array.from({ length: count }, (_, n) => (this.at + 1 + n) % count);
    this.show(order.find((at) => this.data.levels[this.rowOf(at)]) ?? this.at);
  }

  toggle() {
    const { times, count } = this.data;
    const period = this.timed ? Math.min(Math.max((1000 * times.at(-1)) / count, 30), 250) : 66;
    const advance = () => this.show((this.at + 1) % this.pictured.length);
    this.timer = this.timer ? clearInterval(this.timer) : setInterval(advance, period);
    this.playButton.textContent = this.timer ? "Pause" : "Play";
  }

  // The input's pixel under the pointer, with integers at pixel centres.
  pixel(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const [width, height] = this.data.shots[this.at].size;
    return [((event.clientX - box.left) / box.width) * width - 0.5, ((event.clientY - box.top) / box.height) * height - 0.5];
  }

  point(pixel) {
    this.pointer = pixel;
    this.drawPanes();
  }

  click(pixel) {
    this.clicks = [...(this.clicks.length === 1 ? this.clicks : []), pixel.map((v) => Math.max(Math.round(v), 0))];
    const text = `--ends ${this.clicks.join(" ")}`;
    const copy = el("button", { onclick: () => navigator.clipboard.writeText(text).then(() => (copy.textContent = "Copied")) }, "Copy");
    this.option.replaceChildren(...(this.clicks.length === 2 ? [el("code", {}, text), copy] : ["Now click the wire tip."]));
    this.drawPanes();
  }

  layOut() {
    for (const plot of this.plots) plot.layOut();
    this.show(this.at);
  }

  show(at) {
    const { data } = this;
    this.at = Math.min(Math.max(at, 0), data.shots.length - 1);
    const [shot, row] = [data.shots[this.at], this.rowOf(this.at)];
    const level = LEVELS[data.levels[row]];
    const time = this.timed ? `, ${data.times[row].toFixed(2)} s` : "";
    this.readout.replaceChildren(el("b", { className: level }, level),
      `Frame ${shot.frame}${time}, confidence ${data.confidence[row]?.toFixed(2)}. ${data.reasons[data.reason[row]]}`);
    this.slider.value = shot.frame;
    this.drawStrip(shot.frame);
    for (const plot of this.plots) plot.draw(row);
    // A picture and its overlay change together, so that one never lies over the wrong frame.
    const load = (src) => src && new Promise((done) => el("img", { src, onload: (event) => done(event.target) }));
    Promise.all(shot.images.map(load)).then((images) => {
      if (shot !== data.shots[this.at] && !this.timer) return;
      this.shown = { shot, images, level };
      this.drawPanes();
    });
  }

  drawStrip(current) {
    const [context, width, height] = surface(this.strip);
    const { frames, levels, count } = this.data;
    const unit = width / (frames.at(-1) + 1);
    const covered = Math.ceil(count / frames.length);
    LEVELS.forEach((name, level) => { // Worse frames are drawn last, and never too thin to see.
      context.fillStyle = level ? css(name) : "#17776e";
      frames.forEach((frame, row) => {
        if (levels[row] === level) context.fillRect(frame * unit, 0, Math.max(covered * unit + 0.5, 2), height);
      });
    });
    context.fillStyle = css("text");
    context.fillRect((current + 0.5) * unit - 1.5, 0, 3, height);
  }

  drawPanes() {
    if (!this.shown) return;
    const { size, focus } = this.shown.shot;
    this.panes.forEach((canvas, n) => {
      canvas.style.aspectRatio = size[0] / size[1];
      this.drawPane(canvas, n, [-0.5, -0.5, size[0]], true);
    });
    if (!this.closeUp) return;
    const [x, y] = this.pointer ?? focus ?? size.map((side) => side / 2);
    const side = Math.max(...size) / 5;
    this.drawPane(this.closeUp, 0, [x - side / 2, y - side / 2, side], false);
  }

  // Shows the input's pixels from (left, top), `across` of them wide.
  drawPane(canvas, n, [left, top, across], whole) {
    const [context, width, height] = surface(canvas);
    const { shot, images, level } = this.shown;
    const scale = width / across;
    const place = (x, y) => [(x - left) * scale, (y - top) * scale];
    if (!images[n]) {
      Object.assign(context, { fillStyle: css("dim"), textAlign: "center" });
      return context.fillText("No pose for this frame", width / 2, height / 2);
    }
    context.drawImage(images[n], ...place(-0.5, -0.5), shot.size[0] * scale, shot.size[1] * scale);
    for (const mark of shot.marks[n].filter(({ layer }) => !this.hidden.has(layer))) {
      context.strokeStyle = LAYERS[mark.layer] ?? css(level);
      context.lineWidth = mark.layer === "other" ? 1 : 1.4;
      context.setLineDash(mark.layer === "other" ? [3, 3] : []);
      drawMark(context, mark, place, whole);
    }
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1 }).setLineDash([]);
    const linked = this.pointer && (!whole || this.panes.length > 1) ? [this.pointer] : [];
    for (const points of [...this.clicks, ...linked]) drawMark(context, { shape: "cross", points }, place);
  }
}

function section(data, n, players) {
  const player = data.player && new Player(data.player);
  if (player) players.push(player);
  const still = ({ title, image, sides = [] }) => figure(title,
    el("div", { className: "still" }, el("img", { src: image, alt: title }), sides.map((side) => el("span", {}, side))));
  const list = (tag, className, items) => items.length && el(tag, { className }, items);
  return el("section", { id: `section${n}` },
    el("div", { className: "summary" },
      el("div", { className: `verdict ${data.level}` }, el("h2", {}, data.title), el("p", {}, data.verdict)),
      el("div", { className: "tiles" }, data.tiles.map(([value, label]) => el("div", {}, el("b", {}, value), label)))),
    list("ul", "notes", data.notes.map((note) => el("li", {}, note))),
    list("div", "figures", data.figures.map(still)),
    list("div", "legend", data.legend.map(([colour, label]) => el("span", {}, swatch(colour), label))),
    player?.node,
    data.facts.length && el("details", {}, el("summary", {}, "Settings and sources"),
      el("dl", {}, data.facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]))));
}

const sections = JSON.parse(document.getElementById("data").textContent);
const players = [];
document.querySelector("main").append(...sections.map((data, n) => section(data, n, players)));
if (sections.length > 1) {
  document.querySelector("nav").append(...sections.map(({ title }, n) => el("a", { href: `#section${n}` }, title)));
}
const layOut = () => players.forEach((player) => player.layOut());
addEventListener("resize", layOut);
layOut();

// Keys go to the player whose pictures are nearest the middle of the window.
addEventListener("keydown", (event) => {
  const offCentre = ({ panes }) => {
    const box = panes[0].getBoundingClientRect();
    return Math.abs(box.top + box.bottom - innerHeight);
  };
  [...players].sort((a, b) => offCentre(a) - offCentre(b))[0]?.key(event);
});
