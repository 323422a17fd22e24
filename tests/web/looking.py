"""What a reader would see on a page."""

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
