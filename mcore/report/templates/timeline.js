"use strict";
// Draws the data of report/timeline.py. Only the rows and slices in view are visited.

const ROW = 18, GUTTER = 170, AXIS = 20, WAIT = "#d5dae0";
const COLOURS = { S: "#8d7cc2", V: "#3f9e6b", M: "#d9603f", MTE1: "#d1a22e", MTE2: "#3e86cf", MTE3: "#2fa5ad", FIX: "#c4609c" };

function decode(text, Type) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
  return new Type(bytes.buffer);
}

// The first index from `lo` for which `holds` is true, or `hi`.
function bisect(lo, hi, holds) {
  while (lo < hi) {
    const middle = (lo + hi) >> 1;
    if (holds(middle)) hi = middle; else lo = middle + 1;
  }
  return lo;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

class Timeline {
  constructor(root) {
    const data = JSON.parse(root.querySelector("script").textContent);
    Object.assign(this, data, { from: 0, span: data.time, chosen: -1 });
    [this.start, this.end] = [data.start, data.end].map(text => decode(text, Float32Array));
    [this.label, this.awaited] = [data.label, data.awaited].map(text => decode(text, Int32Array));
    [this.axis, this.canvas] = root.querySelectorAll("canvas");
    this.scroller = root.querySelector(".rows");
    this.detail = root.querySelector(".detail");
    this.canvas.parentElement.style.height = `${this.rows.length * ROW}px`;
    for (const button of root.querySelectorAll("button")) {
      button.onclick = () => this.zoom(Number(button.dataset.zoom), this.start[this.chosen] ?? this.from + this.span / 2);
    }
    this.scroller.onscroll = () => this.draw();
    this.listen();
    new ResizeObserver(() => this.draw()).observe(root);
    this.draw();
  }

  listen() {
    const canvas = this.canvas;
    let dragged = 0;
    canvas.addEventListener("wheel", event => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 100))), this.timeAt(event.offsetX));
    }, { passive: false });
    canvas.onpointerdown = event => { dragged = 0; canvas.setPointerCapture(event.pointerId); };
    canvas.onpointermove = event => {
      if (event.buttons) {
        dragged += Math.abs(event.movementX);
        this.show(this.from - event.movementX / this.scale, this.span);
      } else {
        const slice = this.sliceAt(event);
        canvas.title = slice < 0 ? "" : this.describe(slice).map(node => node.textContent).join("\n");
      }
    };
    canvas.onclick = event => { if (dragged < 4) this.choose(this.sliceAt(event)); };
  }

  get scale() { return (this.canvas.clientWidth - GUTTER) / this.span; }
  x(time) { return GUTTER + (time - this.from) * this.scale; }
  y(row) { return row * ROW - this.scroller.scrollTop; }
  timeAt(x) { return this.from + (x - GUTTER) / this.scale; }
  rowOf(slice) { return bisect(0, this.rows.length, row => this.rows[row].first > slice) - 1; }

  zoom(factor, around) {
    const span = Math.min(Math.max(this.span * factor, 20), this.time);
    this.show(around - (around - this.from) * span / this.span, span);
  }

  show(from, span) {
    this.span = span;
    this.from = Math.min(Math.max(from, 0), this.time - span);
    this.draw();
  }

  sliceAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW)];
    if (!row || event.offsetX < GUTTER) return -1;
    const time = this.timeAt(event.offsetX), stop = row.first + row.size;
    const slice = bisect(row.first, stop, at => this.end[at] >= time);
    return slice < stop && this.start[slice] <= time + 2 / this.scale ? slice : -1;
  }

  // A line of text for the slice, and one for each of its source lines.
  describe(slice, lead = "") {
    const { name, waits, lines } = this.labels[this.label[slice]], { cores, pipe } = this.rows[this.rowOf(slice)];
    const length = Math.round(this.end[slice] - this.start[slice]).toLocaleString("en");
    const what = `${lead}${cores}, ${pipe}: ${waits ? "wait at " : ""}${name}`;
    const head = element("b", `${what}, ${length} ns from ${(this.start[slice] / 1000).toFixed(3)} \u00b5s`);
    return [head, ...lines.map(([place, source, anchor], depth) => {
      const line = element("div", depth ? "called from " : "");
      line.append(element(anchor ? "a" : "span", place, { className: "place", href: `#${anchor}` }), " ", element("code", source));
      return line;
    })];
  }

  choose(slice) {
    this.chosen = slice;
    this.detail.replaceChildren(...(slice < 0 ? [] : this.describe(slice)));
    if (this.awaited[slice] >= 0) this.detail.append(...this.describe(this.awaited[slice], "It waits for "));
    this.draw();
  }

  context(canvas, height) {
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    return Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  }

  draw() {
    const height = this.scroller.clientHeight, pen = this.context(this.canvas, height);
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const stop = Math.min(this.rows.length, first + Math.ceil(height / ROW) + 1);
    this.drawAxis(pen, height);
    for (let row = first; row < stop; row++) this.drawSlices(pen, row);
    if (this.chosen >= 0) this.drawChoice(pen);
    pen.clearRect(0, 0, GUTTER, height);
    for (let row = first; row < stop; row++) {
      const { cores, pipe } = this.rows[row], leads = cores !== this.rows[row - 1]?.cores;
      pen.fillStyle = "#1c2430";
      if (leads || row === first) pen.fillText(cores, 6, this.y(row) + ROW / 2, GUTTER - 52);
      pen.fillText(pipe, GUTTER - 40, this.y(row) + ROW / 2);
      pen.fillStyle = "#aab3be";
      if (leads && row) pen.fillRect(0, this.y(row), this.canvas.clientWidth, 1);
    }
  }

  drawAxis(pen, height) {
    const axis = this.context(this.axis, AXIS), least = 90 / this.scale, power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find(factor => power * factor >= least);
    axis.fillStyle = "#5d6877";
    pen.fillStyle = "#eef2f6";
    for (let time = Math.ceil(this.from / step) * step; time < this.from + this.span; time += step) {
      axis.fillText(`${Number((time / 1000).toFixed(4))} \u00b5s`, this.x(time), AXIS / 2);
      pen.fillRect(this.x(time), 0, 1, height);
    }
  }

  drawSlices(pen, row) {
    const { first, size, pipe } = this.rows[row], y = this.y(row), { scale, from } = this;
    let painted = -Infinity;  // Many slices may share a pixel.
    for (let slice = bisect(first, first + size, at => this.end[at] >= from);
         slice < first + size && this.start[slice] <= from + this.span; slice++) {
      const { name, waits } = this.labels[this.label[slice]];
      const left = GUTTER + Math.max(this.start[slice] - from, 0) * scale, right = GUTTER + (this.end[slice] - from) * scale;
      if (right - painted < 0.5) continue;
      painted = right;
      pen.fillStyle = waits ? WAIT : COLOURS[pipe];
      pen.fillRect(left, y + (waits ? 5 : 2), Math.max(right - left - (right - left > 4), 0.5), ROW - (waits ? 9 : 3));
      if (!waits && right - left > 20 && right - left > pen.measureText(name).width + 6) {
        pen.fillStyle = "white";
        pen.fillText(name, left + 3, y + ROW / 2 + 1);
      }
    }
  }

  drawChoice(pen) {
    const slices = [this.chosen, this.awaited[this.chosen]].filter(slice => slice >= 0);
    pen.strokeStyle = pen.fillStyle = "#1c2430";
    const ends = slices.map(slice => {
      const left = this.x(this.start[slice]), right = this.x(this.end[slice]), y = this.y(this.rowOf(slice));
      pen.strokeRect(left, y + 1.5, Math.max(right - left, 1), ROW - 2);
      return [right, y + ROW / 2];
    });
    if (ends.length < 2) return;
    pen.beginPath();
    pen.moveTo(...ends[1]);
    pen.lineTo(...ends[0]);
    pen.stroke();
    pen.beginPath();
    pen.arc(...ends[0], 3, 0, 2 * Math.PI);
    pen.fill();
  }
}

window.timelines = [...document.querySelectorAll(".timeline")].map(root => new Timeline(root));

// A link may lead into a file that is folded away.
document.addEventListener("click", event => {
  const id = event.target.closest("a[href^='#']")?.hash.slice(1);
  const file = id && document.getElementById(id).closest("details");
  if (file) file.open = true;
});
