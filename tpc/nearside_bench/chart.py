"""A run's total times as an SVG bar chart, with a panel for each case."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from .results import Results

WIDTH, MARGIN, LABEL_WIDTH, LONGEST_BAR, LINE = 720, 12, 130, 500, 22
OURS, PEERS = "#1f6feb", "#9aa4af"


def draw(results: Results, path: Path) -> None:
    """Each panel has its own scale. Only first passes are drawn."""
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg"})
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    page = SubElement(svg, "g", {"font-family": "sans-serif", "font-size": "13", "fill": "#222"})

    def write(text: str, x: float, y: int, weight: str = "normal") -> None:
        SubElement(page, "text", {"x": f"{x:.0f}", "y": str(y), "font-weight": weight}).text = text

    y = LINE
    write(f"{results.setting['data']}; {results.setting['cpu']}. Shorter is faster.", MARGIN, y)
    for case in results.cases:
        totals = {
            series.engine: series.total["seconds"]
            for series in case.series
            if "seconds" in series.total and " pass " not in series.engine
        }
        if not totals:
            continue
        y += LINE + MARGIN
        write(f"{case.name}: {case.description}", MARGIN, y, "bold")
        for engine, seconds in totals.items():
            y += LINE
            length = LONGEST_BAR * seconds / max(totals.values())
            write(engine, MARGIN, y)
            place = {"x": str(LABEL_WIDTH), "y": str(y - 13), "width": f"{length:.0f}"}
            colour = OURS if engine.startswith("nearside") else PEERS
            SubElement(page, "rect", place, height="16", fill=colour)
            write(f"{seconds:.1f} s", LABEL_WIDTH + length + 6, y)
    svg.attrib |= {"width": str(WIDTH), "height": str(y + LINE)}
    indent(svg)
    ElementTree(svg).write(path, encoding="unicode")
