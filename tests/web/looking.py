"""What a reader would see on a page."""

import numpy as np

_COLOURED = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let i = 0; i < data.length; i += 4) {
    const [red, green, blue, alpha] = data.subarray(i, i + 4);
    count += alpha > 200 && Math.max(red, green, blue) - Math.min(red, green, blue) > 80;
  }
  return count;
}"""


def chart(page, name):
    return page.locator(".chart").filter(has=page.get_by_text(name, exact=True))


def has_colour(figure):
    return figure.locator("canvas").evaluate(_COLOURED) > 0


def point_at(figure, share):
    """The readout with the pointer at a share of the chart's width."""
    plot = figure.locator(".u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] * share, "y": 30})
    return figure.locator(".readout")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


_PLOT = "uPlot.sync('charts').plots.find((plot) => figure.contains(plot.root))"


def drawn(figure):
    """The time, lowest and highest value of each point that the chart's library was given."""
    times, _, _, most, least = figure.evaluate(f"figure => {_PLOT}.data")
    return list(zip(times, least, most, strict=True))


def band_at(figure, time):
    times, high, low, _, _ = figure.evaluate(f"figure => {_PLOT}.data")
    return low[times.index(time)], high[times.index(time)]


def position_of(figure, time):
    return {"x": figure.evaluate(f"figure => {_PLOT}.valToPos({time}, 'x')"), "y": 30}


def span_of(figure):
    return figure.evaluate(f"figure => {{ const x = {_PLOT}.scales.x; return [x.min, x.max]; }}")


def tint_at(figure, time):
    """The name of the colour that most of the chart's height has at a time."""
    script = f"""figure => {{
      const plot = {_PLOT};
      const x = plot.valToPos({time}, "x", true);
      const {{ data }} = plot.ctx.getImageData(x, plot.bbox.top, 1, plot.bbox.height);
      const warmth = [];
      for (let i = 0; i < data.length; i += 4) warmth.push(data[i] - data[i + 2]);
      return warmth.sort((a, b) => a - b)[warmth.length >> 1];
    }}"""
    warmth = figure.evaluate(script)
    return "warm" if warmth > 12 else "blue" if warmth < -18 else None


def labels(figure):
    """The texts on the chart's canvas, each with its left, right and top."""
    return figure.evaluate(f"""async figure => {{
      const [plot, texts] = [{_PLOT}, {{}}];
      plot.ctx.fillText = (text, x, y) =>
        (texts[text] = [x, x + plot.ctx.measureText(text).width, y]);
      plot.redraw();
      await null;
      delete plot.ctx.fillText;
      return texts;
    }}""")


def dashed_levels(figure, time):
    return _levels(figure, time, "plot.ctx.getLineDash().length")


def thick_levels(figure, time):
    return _levels(figure, time, "plot.ctx.lineWidth === 2.5 * uPlot.pxRatio")


def _levels(figure, time, pen):
    """The values at which the lines of one pen pass a time."""
    paths, x = figure.evaluate(f"""async figure => {{
      const [plot, paths, {{ Path2D: Original }}] = [{_PLOT}, [], window];
      window.Path2D = class extends Original {{
        constructor(text) {{
          super(text);
          if ({pen}) paths.push(text.match(/-?[\\d.]+/g) ?? []);
        }}
      }};
      plot.redraw();
      await null;
      window.Path2D = Original;
      const level = (y) => plot.posToVal(Number(y), "y", true);
      const points = paths.map((path) => path.map((at, i) => (i % 2 ? level(at) : Number(at))));
      return [points, plot.valToPos({time}, "x", true)];
    }}""")
    return [np.interp(x, p[::2], p[1::2]) for p in paths if p and p[0] <= x <= p[-2]]
