"""Draws each server's rate as a multiple of a baseline's."""

from xml.sax.saxutils import escape

COLOURS = ("#2a7ab0", "#c8553d", "#8a8f98", "#c9ccd1")
LEFT, WIDTH, BAR, GAP, TOP = 130, 520, 14, 14, 60


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(width, 1):.0f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(title: str, multiples: dict[str, dict[str, float]]) -> str:
    """`multiples` is by workload, then by server. Each workload has a scale of its own."""
    shapes = [text(10, 20, title)]
    for place, (name, colour) in enumerate(zip(next(iter(multiples.values())), COLOURS)):
        shapes += [bar(LEFT + 110 * place, 32, BAR, colour), text(LEFT + 110 * place + 20, 42, name)]
    y = TOP
    for workload, values in multiples.items():
        shapes.append(text(LEFT - 10, y + BAR * len(values) / 2 + 3, workload, "end"))
        for value, colour in zip(values.values(), COLOURS):
            width = WIDTH * value / max(values.values())
            shapes += [bar(LEFT, y, width, colour), text(LEFT + width + 6, y + BAR - 4, f"{value:.1f}")]
            y += BAR
        y += GAP
    size = f'width="{LEFT + WIDTH + 60}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])
