// The status of every frame of a run, as a strip that is also the player's slider.

const LEVELS = ["ok", "uncertain", "lost", "registering"];
const SEVERITY = [0, 2, 3, 1];
const THINNEST_MARK = 3;

class Strip {
  constructor(player) {
    this.player = player;
    this.canvas = el("canvas", {});
    this.cursor = el("i", {});
    this.node = el("div", {
      className: "timeline", role: "slider", tabIndex: 0, ariaLabel: "Frame", ariaValueMin: 0,
      ariaValueMax: player.data.frames.at(-1),
      onpointerdown: (event) => {
        this.node.setPointerCapture(event.pointerId);
        this.seek(event);
      },
      onpointermove: (event) => this.node.hasPointerCapture(event.pointerId) && this.seek(event),
    }, this.canvas, this.cursor);
  }

  // Where a row is drawn. In a very long run it stands for the frames up to the next row.
  extent(row) {
    const { frames, stride } = this.player.data;
    const unit = this.canvas.clientWidth / (frames.at(-1) + 1);
    const width = unit * (stride > 1 ? (frames[row + 1] ?? frames[row] + 1) - frames[row] : 1);
    const spare = Math.max((this.player.data.levels[row] ? THINNEST_MARK : 1) - width, 0) / 2;
    return [frames[row] * unit - spare, frames[row] * unit + width + spare];
  }

  // Goes to what is seen under the pointer: the worst row that is drawn there.
  seek(event) {
    const { frames, levels } = this.player.data;
    const x = event.clientX - this.canvas.getBoundingClientRect().left;
    const rowAt = (along) => nearest(frames, (along / this.canvas.clientWidth) * (frames.at(-1) + 1) - 0.5);
    const [middle, first, last] = [x, x - THINNEST_MARK, x + THINNEST_MARK].map(rowAt);
    let best = middle;
    for (let row = first; row <= last; row++) {
      const [left, right] = this.extent(row);
      const worse = SEVERITY[levels[row]] - SEVERITY[levels[best]] || Math.abs(best - middle) - Math.abs(row - middle);
      if (left - 0.5 <= x && x < right + 0.5 && (right - left <= THINNEST_MARK + 0.01) && worse > 0) best = row;
    }
    this.player.seek(best, (last - first) / 2);
  }

  layOut() {
    const { context, height } = new Surface(this.canvas);
    const { levels } = this.player.data;
    for (const level of [0, 3, 1, 2]) { // Worse frames are drawn last.
      context.fillStyle = level ? css(LEVELS[level]) : "#17776e";
      levels.forEach((each, row) => {
        if (each !== level) return;
        const [left, right] = this.extent(row).map(Math.round);
        context.fillRect(left, 0, right - left, height);
      });
    }
  }

  draw(frame) {
    this.node.ariaValueNow = frame;
    this.cursor.style.left = `${(100 * (frame + 0.5)) / (this.player.data.frames.at(-1) + 1)}%`;
  }
}
