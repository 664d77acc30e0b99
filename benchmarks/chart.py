"""The comparison as an SVG: a panel for each size, and a bar for each tool."""

from collections.abc import Mapping

from measure import Measured

_LABELS, _PANEL, _ROW = 130, 230, 22


def chart(by_size: Mapping[int, Mapping[str, Measured]]) -> str:
    largest = by_size[max(by_size)]
    names = sorted(largest, key=lambda name: largest[name].seconds)
    marks = [_text(_LABELS - 8, 49 + _ROW * row, name, 'text-anchor="end"') for row, name in enumerate(names)]
    for panel, (orders, taken) in enumerate(by_size.items()):
        left, slowest = _LABELS + _PANEL * panel, max(each.seconds for each in taken.values())
        marks.append(_text(left, 22, f"{orders:,} orders, seconds", 'font-weight="bold"'))
        for row, name in enumerate(names):
            width, top = (_PANEL - 60) * taken[name].seconds / slowest, 37 + _ROW * row
            colour = "#1f6feb" if name == "batchgate" else "#b6bec8"
            marks.append(f'<rect x="{left}" y="{top}" width="{width:.0f}" height="16" fill="{colour}"/>')
            marks.append(_text(round(left + width + 5), top + 12, f"{taken[name].seconds:.1f}"))
    size = f'width="{_LABELS + _PANEL * len(by_size)}" height="{46 + _ROW * len(names)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *marks, "</svg>\n"])


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'
