// Steps and plays through a run. It stands on a row, which is a frame with or without a picture.

const UNTIMED_FPS = 15;
const isDoubtful = (level) => level === 1 || level === 2;

class Player {
  constructor(data) {
    this.data = data;
    this.timed = !data.times.includes(null);
    this.axis = this.timed ? data.times : data.frames;
    this.span = this.axis.at(-1) - this.axis[0] || 1;
    this.shots = new Map(data.shots.map((shot) => [nearest(data.frames, shot.frame), shot]));
    const rows = data.frames.map((_, row) => row);
    this.pictured = rows.filter((row) => this.shots.has(row));
    this.stops = rows.filter((row) => this.shots.has(row) || isDoubtful(data.levels[row]));
    this.stretches = rows.filter((row) => isDoubtful(data.levels[row]) && !isDoubtful(data.levels[row - 1]));
    this.row = this.pictured.find((row) => LEVELS[data.levels[row]] !== "registering") ?? this.pictured[0] ?? 0;
    this.hidden = new Set();
    this.box = data.shots.map(({ box }) => box).reduce(boxAround, null);
    this.plots = data.plots.map((plot) => new Plot(this, plot));
    this.strip = new Strip(this);
    this.readout = el("div", { className: "readout", role: "status" });
    this.screen = [this.makePanes(), this.readout, this.strip.node, this.makeControls()];
    const sparse = data.shots.length < data.count ? ` ${data.shots.length} of the frames have a picture.` : "";
    this.hint = el("p", { className: "hint" }, "← → step (with Shift, by ten), Space plays, D goes to the next " +
      `doubtful stretch and Shift+D to the one before, O hides the overlay.${sparse}`);
    this.charts = el("div", { className: "plots" }, this.plots.map(({ node }) => node),
      data.omitted.map(([title, why]) => figure(el("b", {}, title), el("p", {}, `Not plotted. ${withFlags(why)}`), "omitted")));
  }

  makePanes() {
    const { panes, corrections, needle } = this.data;
    this.panes = panes.map((caption) => new Pane(caption));
    for (const pane of this.panes) {
      pane.canvas.addEventListener("pointermove", (event) => this.point(pane.pixel(event)));
      pane.canvas.addEventListener("pointerleave", () => this.point(null));
    }
    const nodes = this.panes.map(({ node }) => node);
    if (corrections) {
      this.closeUp = new Pane("Wire tip, or the pointer, enlarged");
      this.corrections = new Corrections(this, this.panes[0], corrections);
      return el("div", { className: "panes wire" }, nodes, this.closeUp.node, this.corrections.node);
    }
    this.guidance = needle ? new Guidance(() => this.show(this.row)) : null;
    return el("div", { className: `panes liver ${needle ? "guided" : ""}` }, nodes, this.guidance?.node);
  }

  makeControls() {
    this.playButton = button("Play", () => this.toggle(), { className: "play" });
    this.speed = el("select", { ariaLabel: "Speed" },
      [0.25, 1, 4, 16].map((value) => el("option", { value, selected: value === 1 }, `${value}×`)));
    this.boxes = [];
    const layers = Object.entries(this.data.layers).map(([layer, name]) => {
      const box = el("input", { type: "checkbox", checked: true });
      box.onchange = () => {
        this.hidden[box.checked ? "delete" : "add"](layer);
        this.drawPanes();
      };
      this.boxes.push(box);
      return el("label", {}, box, swatch(LAYERS[layer].colour ?? css("ok")), name);
    });
    const disabled = !this.stretches.length;
    return el("div", { className: "controls" },
      el("div", { className: "buttons" }, this.playButton, this.speed,
        button("←", () => this.step(-1), { ariaLabel: "Previous frame" }),
        button("→", () => this.step(1), { ariaLabel: "Next frame" }),
        button("Previous doubtful", () => this.jump(-1), { disabled }),
        button("Next doubtful", () => this.jump(1), { disabled }),
        this.data.shots.some(({ guidance }) => guidance?.[1]?.target) && button("Next target", this.guidance.next, { title: "T" })),
      el("div", { className: "layers" }, layers));
  }

  // What a key does, if anything.
  action({ key, shiftKey }) {
    return {
      arrowleft: () => this.step(shiftKey ? -10 : -1),
      arrowright: () => this.step(shiftKey ? 10 : 1),
      home: () => this.step(-Infinity),
      end: () => this.step(Infinity),
      " ": () => this.toggle(),
      d: () => this.jump(shiftKey ? -1 : 1),
      o: () => {
        const checked = !this.boxes.some((box) => box.checked);
        for (const box of this.boxes) Object.assign(box, { checked }).onchange();
      },
      t: () => this.guidance?.next(),
      z: () => this.corrections?.undo(),
      delete: () => this.corrections?.clear(),
      escape: () => this.corrections?.clear(),
    }[key.toLowerCase()];
  }

  // Goes over the frames that have a picture or are doubtful.
  step(count) {
    const at = nearest(this.stops, this.row);
    const taken = Math.sign(this.stops[at] - this.row) === Math.sign(count) ? Math.sign(count) : 0;
    this.pause();
    this.show(this.stops[clamp(at + count - taken, 0, this.stops.length - 1)] ?? 0);
  }

  // Goes to the next doubtful stretch or the one before: to its first picture, if it has any.
  jump(direction) {
    const { stretches, data: { levels } } = this;
    if (!stretches.length) return;
    const begun = stretches.findLastIndex((row) => row <= this.row);
    const next = direction > 0 ? begun + 1 : begun - isDoubtful(levels[this.row]);
    const first = stretches.at(next % stretches.length);
    let row = first;
    while (isDoubtful(levels[row]) && !this.shots.has(row)) row++;
    this.pause();
    this.show(isDoubtful(levels[row]) ? row : first);
  }

  // Goes to a row, or to a picture of the same status with no other status in between. For a row
  // that is not ok, that picture is at most `reach` rows away.
  seek(row, reach) {
    const { levels } = this.data;
    const pictureToward = (step) => {
      let at = row;
      while (levels[at] === levels[row] && !this.shots.has(at)) at += step;
      return levels[at] === levels[row] && (!levels[row] || Math.abs(at - row) <= reach) ? [at] : [];
    };
    this.pause();
    this.show([-1, 1].flatMap(pictureToward).sort((a, b) => Math.abs(a - row) - Math.abs(b - row))[0] ?? row);
  }

  showFrame(frame) {
    this.show(nearest(this.data.frames, frame));
  }

  pause() {
    this.playing = cancelAnimationFrame(this.playing);
    this.playButton.textContent = "Play";
  }

  // Plays by the clock, so that a run takes as long as it did however few pictures it has.
  toggle() {
    if (this.playing || !this.pictured.length) return this.pause();
    const moments = this.pictured.map((row) => this.axis[row]);
    const end = moments.at(-1) + this.span / this.data.count;
    let [along, last] = [this.axis[this.row], null];
    const advance = (now) => {
      along += ((now - (last ?? now)) / 1000) * this.speed.value * (this.timed ? 1 : UNTIMED_FPS);
      if (along > end) along = moments[0];
      last = now;
      const row = this.pictured[moments.findLastIndex((moment) => moment <= along)] ?? this.row;
      if (this.axis[row] > this.axis[this.row] || along < this.axis[this.row]) this.show(row);
      this.strip.draw(this.data.frames[nearest(this.axis, along)]);
      this.playing = requestAnimationFrame(advance);
    };
    this.playing = requestAnimationFrame(advance);
    this.playButton.textContent = "Pause";
  }

  point(pixel) {
    this.pointer = pixel;
    this.drawPanes();
  }

  layOut() {
    for (const part of [...this.plots, this.strip]) part.layOut();
    return this.show(this.row);
  }

  // The picture, its overlay and its status change together, so that none is taken for another frame's.
  async show(row) {
    this.row = row;
    const [{ data }, shot, turn] = [this, this.shots.get(row), (this.turn = (this.turn ?? 0) + 1)];
    const images = shot ? await decoded(shot.images) : [];
    if (this.shown?.turn > turn) return;
    for (const image of this.shown?.images ?? []) image?.close();
    const [frame, level] = [data.frames[row], LEVELS[data.levels[row]]];
    this.shown = { turn, frame, shot, images, level };
    const time = this.timed ? `, ${data.times[row].toFixed(2)} s` : "";
    this.readout.replaceChildren(el("b", { className: level }, level),
      `Frame ${frame}${time}, confidence ${data.confidence[row]?.toFixed(2)}. ${withFlags(data.reasons[data.reason[row]])}`);
    if (!this.playing) this.strip.draw(frame);
    for (const plot of this.plots) plot.draw(row);
    this.guidance?.show(shot?.guidance ?? "");
    this.corrections?.describe();
    this.drawPanes();
  }

  drawPanes() {
    if (!this.shown) return;
    const { frame, shot, images, level } = this.shown;
    if (!shot) {
      const remedy = this.data.recorded ? ` To see or correct it, run the command again with --pictures-from ${frame}.` : "";
      this.panes.forEach((pane, n) => pane.say(n ? "" : `The report holds no picture of frame ${frame}.${remedy}`));
      return this.closeUp?.say("");
    }
    const box = this.data.shots.every(({ size }) => `${size}` === `${shot.size}`) ? this.box : shot.box;
    const pointer = this.pointer ? [{ layer: "user", shape: "cross", points: this.pointer }] : [];
    const marks = (n) => [...shot.marks[n].filter(({ layer }) => !this.hidden.has(layer)), ...(this.corrections?.marks() ?? [])];
    this.panes.forEach((pane, n) => {
      if (images[n]) pane.draw(images[n], shot.size, [...marks(n), ...(this.closeUp ? [] : pointer)], level, { box });
      else pane.say("The CT has no place in this frame.");
    });
    const around = this.pointer ?? shot.focus ?? shot.size.map((side) => side / 2);
    this.closeUp?.draw(images[0], shot.size, [...marks(0), ...pointer], level, { box, around });
  }
}
