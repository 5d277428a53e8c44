// The live page's screen for a liver: fusion, the 3D view, the breathing and the needle's guidance.

const DUE_MS = 85; // A view that is this old is drawn with the next frame, though it is not its turn.

class TrackerScreen {
  constructor(setting, send, redraw) {
    Object.assign(this, { doing: "Tracking the liver", overlay: true, blended: false, trail: [], drawnAt: [0, 0, 0] });
    this.caption = el("span", {});
    [this.ultrasound, this.ct] = [new Pane(this.caption, "ultrasound"), new Pane(setting.source, "ct")];
    this.scene = new Scene(setting.scene, redraw);
    this.trace = new Trace();
    this.guidance = new Guidance(() => redraw((this.trail = [])));
    this.match = el("div", { className: "match", hidden: true });
    this.share = el("progress", { max: 1 });
    this.source = setting.source;
    this.margin = setting.margin_mm && `Dashed: ${setting.margin_mm} mm margin`;
    this.node = el("div", {}, this.ultrasound.node, this.ct.node, this.scene.node, this.trace.node,
      figure("Covered, of what a registration needs", this.share, "coverage"), this.guidance.node, this.match);
    this.keys = [
      ["B", "Blend", () => redraw((this.blended = !this.blended))],
      ["O", "Overlay", () => redraw((this.overlay = !this.overlay))],
      ["M", "Match", () => redraw((this.match.hidden = !this.match.hidden || !this.match.firstChild))],
    ];
    if (setting.targets > 1) {
      this.keys.push(["T", "Next target", this.guidance.next]);
    }
    this.close = button("Close", () => redraw((this.match.hidden = true)), { className: "primary" });
  }

  // Takes the pictures of how a sweep lies on the CT. If `due`, they stay up until they are closed.
  judge({ level, verdict, figures, legend: colours, notes, due }) {
    this.match.replaceChildren(el("p", { className: level }, [verdict, ...notes].join(" ")),
      el("div", { className: "figures" }, figures.map(still)), el("div", { className: "last" }, legend(colours), this.close));
    this.match.hidden = !due;
  }

  // While nothing changes but the frame, the views beside the images are drawn one a frame.
  takeTurns(routine, views) {
    const now = performance.now();
    const next = this.drawnAt.indexOf(Math.min(...this.drawnAt));
    views.forEach((draw, n) => {
      if (routine && n !== next && now - this.drawnAt[n] < DUE_MS) return;
      draw();
      this.drawnAt[n] = now;
    });
  }

  show({ status, shot }, [image, ct], routine) {
    const coverage = shot?.coverage;
    if (coverage) this.share.value = coverage.share ?? this.share.value;
    if (coverage && !this.covering) this.match.hidden = true;
    this.guided ||= Boolean(shot?.guidance);
    this.covering = Boolean(coverage);
    const layout = ["panes liver", this.guided && "guided", this.blended && "blended",
      this.match.hidden ? coverage && "covering" : "judging"].filter(Boolean).join(" ");
    if (layout !== this.node.className) this.node.className = layout;
    setText(this.caption, [this.blended ? `Ultrasound, with ${this.source}` : "Ultrasound", !coverage && this.margin].filter(Boolean).join(". "));
    const guidance = this.guidance.of(shot?.guidance);
    this.trail = guidance ? [...this.trail.slice(-100), guidance.offset_mm] : [];
    this.trace.add(shot);
    const situation = [layout, status, guidance?.target ?? shot?.guidance, guidance?.clearance_mm === 0].join();
    this.takeTurns(routine && situation === this.situation, [
      () => this.guided && this.guidance.show(shot?.guidance ?? "No guidance", this.trail),
      () => this.scene.draw(shot?.scene, status),
      () => this.trace.draw(guidance),
    ]);
    this.situation = situation;
    if (!shot) return;
    const marks = (n) => (this.overlay ? shot.marks[n] : []);
    this.ultrasound.draw(image, shot.size, marks(0), status, { box: shot.box, blend: this.blended && ct });
    if (!this.ct.canvas.clientWidth) return;
    if (ct) this.ct.draw(ct, shot.size, marks(1), status, { box: shot.box });
    else this.ct.say("");
  }
}
