// The live page's screen for a liver: fusion, the 3D view, the breathing and the needle's guidance.

class TrackerScreen {
  constructor(setting, send, redraw) {
    Object.assign(this, { doing: "Tracking the liver", overlay: true, blended: false, trail: [] });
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

  show({ status, shot }, [image, ct]) {
    const coverage = shot?.coverage;
    if (coverage) this.share.value = coverage.share ?? this.share.value;
    if (coverage && !this.covering) this.match.hidden = true;
    this.guided ||= Boolean(shot?.guidance);
    this.covering = Boolean(coverage);
    this.node.className = ["panes liver", this.guided && "guided", this.blended && "blended",
      this.match.hidden ? coverage && "covering" : "judging"].filter(Boolean).join(" ");
    setText(this.caption, [this.blended ? `Ultrasound, with ${this.source}` : "Ultrasound", !coverage && this.margin].filter(Boolean).join(". "));
    const guidance = this.guidance.of(shot?.guidance);
    this.trail = guidance ? [...this.trail.slice(-100), guidance.offset_mm] : [];
    if (this.guided) this.guidance.show(shot?.guidance ?? "No guidance", this.trail);
    this.scene.draw(shot?.scene, status);
    this.trace.draw(shot, guidance);
    if (!shot) return;
    const marks = (n) => (this.overlay ? shot.marks[n] : []);
    this.ultrasound.draw(image, shot.size, marks(0), status, { box: shot.box, blend: this.blended && ct });
    if (!this.ct.canvas.clientWidth) return;
    if (ct) this.ct.draw(ct, shot.size, marks(1), status, { box: shot.box });
    else this.ct.say("");
  }
}
