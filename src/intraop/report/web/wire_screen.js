// The live page's screen for a guidewire: the image, the curve and the enlarged tip.

class TrackerScreen {
  constructor(setting, send, redraw) {
    Object.assign(this, { doing: "Tracking the wire", overlay: true, clicks: [] });
    this.help = el("span", {});
    [this.pane, this.closeUp] = [new Pane(this.help), new Pane("Wire tip, enlarged")];
    this.node = el("div", { className: "panes wire" }, this.pane.node, this.closeUp.node);
    this.pane.canvas.onclick = (event) => {
      const pixel = this.pane.pixel(event);
      if (!pixel || this.stale) return;
      this.clicks.push(pixel.map(Math.round));
      if (this.clicks.length === 2) send(`find wire ${this.clicks.splice(0).join(" ")}`);
      redraw();
    };
    this.keys = [
      ["O", "Overlay", () => redraw((this.overlay = !this.overlay))],
      ["Escape", "Cancel click", () => redraw((this.clicks = []))],
    ];
  }

  show({ status, shot }, [image]) {
    this.stale = status === "stale";
    setText(this.help, this.clicks.length ? "Now click the wire tip" : "X-ray. To choose a wire, click its catheter tip and then its own tip");
    if (!shot) return;
    const marks = this.overlay ? shot.marks[0] : [];
    const clicks = this.clicks.map((points) => ({ layer: "user", shape: "square", points }));
    this.pane.draw(image, shot.size, [...marks, ...clicks], status, { box: shot.box });
    if (!shot.focus) return this.closeUp.say("");
    // It follows the tip softly, so that the tip is seen to move and the picture does not shake.
    const near = this.around && Math.hypot(...shot.focus.map((v, axis) => v - this.around[axis])) < Math.max(...shot.size) / 14;
    this.around = shot.focus.map((value, axis) => (near ? 0.9 * this.around[axis] + 0.1 * value : value));
    this.closeUp.draw(image, shot.size, marks, status, { box: shot.box, around: this.around });
  }
}
