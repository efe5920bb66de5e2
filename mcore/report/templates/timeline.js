"use strict";
// Shows the data of report/timeline.py with BokehJS, which draws, pans, zooms and hovers.
// A launch may have 200,000 slices, so Bokeh gets only those in view, at most one for each pixel.

const ROW_PIXELS = 18, AXIS_PIXELS = 28, TOOLBAR_PIXELS = 30, LABEL_PIXELS = 170, LETTER_PIXELS = 6.5;
const ROWS_IN_VIEW = 21, LABEL_LETTERS = 20;
const INK = "#1c2430", MUTED = "#5d6877", WAIT = "#d5dae0", FONT = "system-ui, sans-serif";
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

// The data source of a glyph, with properties that read each of the named columns.
function table(...columns) {
  const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(columns.map(name => [name, []])) });
  return {
    glyph: { source, ...Object.fromEntries(columns.map(field => [field, { field }])) },
    fill: rows => { source.data = Object.fromEntries(columns.map(name => [name, rows.map(row => row[name])])); },
  };
}

// The x axis is in microseconds. On the y axis, row n spans n to n + 1, downwards.
class Timeline {
  constructor(root) {
    Object.assign(this, JSON.parse(root.querySelector("script").textContent));
    [this.start, this.end] = [this.start, this.end].map(text => decode(text, Float32Array));
    [this.label, this.awaited] = [this.label, this.awaited].map(text => decode(text, Int32Array));
    [this.scroller, this.detail] = root.querySelectorAll(".rows, .detail");
    this.rowsInView = Math.min(this.rows.length, ROWS_IN_VIEW);
    this.makePlot();
    this.addGlyphs();
    this.addTools();

    // The plot stays in place while an element as tall as all the rows scrolls behind it.
    const holder = root.querySelector(".plot");
    holder.style.height = this.scroller.style.height = `${this.plot.height}px`;
    holder.parentElement.style.height = `${this.plot.height + (this.rows.length - this.rowsInView) * ROW_PIXELS}px`;
    this.scroller.onscroll = () => this.update();
    this.plot.x_range.change.connect(() => this.update());
    this.update();
    this.shown = Bokeh.Plotting.show(this.plot, holder);
  }

  makePlot() {
    const plot = this.plot = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d({ start: 0, end: this.time, bounds: [0, this.time], min_interval: 0.02 }),
      y_range: new Bokeh.Range1d({ start: this.rowsInView, end: 0 }),
      height: this.rowsInView * ROW_PIXELS + AXIS_PIXELS + TOOLBAR_PIXELS, sizing_mode: "stretch_width",
      min_border_left: LABEL_PIXELS, min_border_top: AXIS_PIXELS, min_border_bottom: 0, min_border_right: 20,
      x_axis_location: "above", tools: [], toolbar_location: "below",
    });
    plot.axes.forEach(axis => axis.setv({ major_label_text_font: FONT, axis_line_color: null, minor_tick_line_color: null }));
    plot.xaxes[0].setv({ formatter: new Bokeh.PrintfTickFormatter({ format: "%g \u00b5s" }), major_label_text_color: MUTED });
    const middles = this.rows.map((_, row) => row + 0.5);
    plot.yaxes[0].setv({ ticker: new Bokeh.FixedTicker({ ticks: middles }), major_label_text_color: INK, major_tick_line_color: null });
    const borders = this.rows.map((_, row) => row).filter(row => this.leads(row));
    plot.ygrids[0].setv({ ticker: new Bokeh.FixedTicker({ ticks: borders }), grid_line_color: "#aab3be" });
  }

  addGlyphs() {
    const box = ["left", "right", "top", "bottom"];
    this.bars = table(...box, "fill_color", "tooltip");
    this.names = table("x", "y", "text");
    this.marks = table(...box);
    this.links = table("x0", "y0", "x1", "y1");
    const { tooltip, ...bars } = this.bars.glyph;
    this.barRenderer = this.plot.quad({ ...bars, line_color: null });
    this.plot.text({ ...this.names.glyph, x_offset: 3, text_color: "white", text_font: FONT, text_font_size: "11px", text_baseline: "middle" });
    this.plot.quad({ ...this.marks.glyph, fill_color: null, line_color: INK });
    this.plot.segment({ ...this.links.glyph, line_color: INK });
  }

  addTools() {
    const { plot } = this, width = { dimensions: "width" };
    const pan = new Bokeh.PanTool(width), wheel = new Bokeh.WheelZoomTool({ ...width, modifiers: { ctrl: true }, maintain_focus: false });
    const hover = new Bokeh.HoverTool({ renderers: [this.barRenderer], tooltips: "@tooltip", visible: false });
    const steps = [Bokeh.ZoomInTool, Bokeh.ZoomOutTool].map(Tool => new Tool({ ...width, factor: 0.5 }));
    plot.add_tools(pan, new Bokeh.BoxZoomTool(width), wheel, ...steps, new Bokeh.ResetTool(), hover);
    plot.toolbar.setv({ active_drag: pan, active_scroll: wheel, logo: null });
    plot.on_event("tap", ({ x, y }) => this.choose(this.sliceAt(x, y)));
    plot.on_event("reset", () => this.update());
  }

  // Whether a row is the first of its cores.
  leads(row) { return this.rows[row].cores !== this.rows[row - 1]?.cores; }
  rowOf(slice) { return bisect(0, this.rows.length, row => this.rows[row].first > slice) - 1; }
  get timePerPixel() { return this.plot.x_range.span / Math.max(this.scroller.clientWidth - LABEL_PIXELS, 1); }

  update() {
    const top = this.scroller.scrollTop / ROW_PIXELS, bars = [], labels = new Map();
    for (let row = Math.floor(top); row < Math.min(top + this.rowsInView, this.rows.length); row++) {
      const { cores, pipe } = this.rows[row];
      const short = cores.length > LABEL_LETTERS ? `${cores.slice(0, cores.lastIndexOf(" ", LABEL_LETTERS - 2))} \u2026` : cores;
      labels.set(row + 0.5, this.leads(row) || row === Math.round(top) ? `${short}   ${pipe}` : pipe);
      bars.push(...this.barsOf(row));
    }
    this.plot.y_range.setv({ start: top + this.rowsInView, end: top });
    this.plot.yaxes[0].major_label_overrides = labels;
    this.bars.fill(bars);
    const letter = LETTER_PIXELS * this.timePerPixel;
    const wide = bars.filter(bar => !bar.waits && bar.right - bar.left > (bar.text.length + 1) * letter);
    this.names.fill(wide.map(({ left, top, bottom, text }) => ({ x: left, y: (top + bottom) / 2, text })));
  }

  *barsOf(row) {
    const { first, size, pipe } = this.rows[row], { start: from, end: to } = this.plot.x_range;
    const pixel = this.timePerPixel, stop = first + size;
    let covered = -Infinity;
    for (let slice = bisect(first, stop, at => this.end[at] >= from); slice < stop && this.start[slice] <= to; slice++) {
      if (this.end[slice] - covered < pixel) continue;
      const { name, waits, lines } = this.labels[this.label[slice]], inset = waits ? 0.27 : 0.09;
      const left = Math.max(this.start[slice], from), length = (covered = this.end[slice]) - left;
      yield {
        left, right: left + Math.max(length > 4 * pixel ? length - pixel : length, pixel / 2),
        top: row + inset, bottom: row + 1 - inset, fill_color: waits ? WAIT : COLOURS[pipe],
        tooltip: `${waits ? "wait at " : ""}${name} ${lines[0]?.[0] ?? ""}`, text: name, waits,
      };
    }
  }

  // The slice at a point or up to two pixels after it, or -1.
  sliceAt(time, y) {
    const row = this.rows[Math.floor(y)];
    if (!row || time < this.plot.x_range.start) return -1;
    const stop = row.first + row.size, slice = bisect(row.first, stop, at => this.end[at] >= time);
    return slice < stop && this.start[slice] <= time + 2 * this.timePerPixel ? slice : -1;
  }

  // A line of text for the slice, and one for each of its source lines.
  describe(slice, lead) {
    const { name, waits, lines } = this.labels[this.label[slice]], { cores, pipe } = this.rows[this.rowOf(slice)];
    const length = Math.round(1000 * (this.end[slice] - this.start[slice])).toLocaleString("en");
    const what = `${lead}${cores}, ${pipe}: ${waits ? "wait at " : ""}${name}`;
    const head = element("b", `${what}, ${length} ns from ${this.start[slice].toFixed(3)} \u00b5s`);
    return [head, ...lines.map(([place, source, anchor], depth) => {
      const line = element("div", depth ? "called from " : "");
      line.append(element(anchor ? "a" : "span", place, { className: "place", href: `#${anchor}` }), " ", element("code", source));
      return line;
    })];
  }

  // Mark and describe a slice, and the one that it waits for.
  choose(chosen) {
    const slices = [chosen, this.awaited[chosen]].filter(slice => slice >= 0);
    this.detail.replaceChildren(...slices.flatMap((slice, second) => this.describe(slice, second ? "It waits for " : "")));
    const boxes = slices.map(slice => {
      const row = this.rowOf(slice);
      return { left: this.start[slice], right: this.end[slice], top: row + 0.05, bottom: row + 0.95 };
    });
    this.marks.fill(boxes);
    const [wait, awaited] = boxes;
    this.links.fill(awaited ? [{ x0: awaited.right, y0: awaited.top + 0.45, x1: wait.right, y1: wait.top + 0.45 }] : []);
  }
}

window.timelines = [...document.querySelectorAll(".timeline")].map(root => new Timeline(root));
