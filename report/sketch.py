"""Boxes, grids, arrows and timelines for the diagrams. A sheet is 100 units wide, and y runs downward."""

from collections.abc import Callable, Sequence

import matplotlib.pyplot as plt
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

BLUE, ORANGE, GREEN, PINK, GREY, WHITE = "#a9d3f0", "#f8cf85", "#9fdcc4", "#f0b9d5", "#e6e6e6", "#ffffff"
INK = "#444444"

Point = tuple[float, float]
Bar = tuple[float, float, str, str]  # start, length, text, colour


def sheet(height: float) -> None:
    axes = plt.figure(figsize=(9, 0.09 * height)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, 100), ylim=(height, 0))
    axes.axis("off")


def label(x: float, y: float, text: str, align: str = "center", size: float = 9) -> None:
    plt.text(x, y, text, ha=align, va="center", fontsize=size)


def box(x: float, y: float, width: float, height: float, text: str = "", colour: str = GREY) -> None:
    plt.gca().add_patch(Rectangle((x, y), width, height, facecolor=colour, edgecolor=INK, linewidth=0.7))
    label(x + width / 2, y + height / 2, text)


def cells(
    corner: Point,
    rows: int,
    columns: int,
    side: float,
    colour: Callable[[int, int], str],
    text: Callable[[int, int], object] = lambda *_: "",
) -> None:
    places = {(r, c): (corner[0] + c * side, corner[1] + r * side) for r in range(rows) for c in range(columns)}
    squares = [Rectangle(place, side, side) for place in places.values()]
    colours = [colour(*index) for index in places]
    plt.gca().add_collection(PatchCollection(squares, facecolors=colours, edgecolors="#999999", linewidths=0.5))
    for index, (x, y) in places.items():
        label(x + side / 2, y + side / 2, str(text(*index)), size=8)


def arrow(start: Point, end: Point) -> None:
    plt.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0})


def track(y: float, name: str, bars: Sequence[Bar]) -> None:
    """One line of a timeline, which has 80 units for its bars."""
    label(17, y + 1.75, name, "right")
    for start, length, text, colour in bars:
        box(18 + start, y, length, 3.5, text, colour)
