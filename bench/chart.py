"""Draws one workload of `run.py --json` as bars: `chart.py RESULTS.json CHART.svg`."""

import argparse
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path

from lineup import CONTENDERS
from workloads import WORKLOADS

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, MARGIN = 2, 420, 125, 215, 21, 20
TURNLOG, OTHERS = "#0969da", "#afb8c1"
LABELS = {"floor": "floor (bare loop)", "litellm": "bare litellm loop"}


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def panel(title: str, rows: dict) -> Iterator[str]:
    yield text(0, 0, title, 'font-weight="600"')
    seconds = {name: row["cpu"] for name, row in rows.items()}
    for place, name in enumerate(sorted(seconds, key=seconds.get), 1):
        transport = CONTENDERS[name].transport
        label = f"turnlog, {transport}" if transport else LABELS.get(name, name)
        y, width = place * ROW, max(1, BAR_WIDTH * seconds[name] / max(seconds.values()))
        yield text(LABEL_WIDTH - 8, y, label, 'text-anchor="end"')
        yield (
            f'<rect x="{LABEL_WIDTH}" y="{y - 12}" width="{width:.1f}" height="15"'
            f' fill="{TURNLOG if transport else OTHERS}"/>'
        )
        yield text(LABEL_WIDTH + width + 6, y, f"{seconds[name]:.2f} s")


def draw(medians: dict, machine: str) -> str:
    """`medians` has the rows of each panel, by its title."""
    title = "CPU seconds; shorter is better. Each panel has its own scale."
    panel_height = (max(map(len, medians.values())) + 2) * ROW
    parts, top = [], MARGIN + 2 * ROW
    for index, (heading, rows) in enumerate(medians.items()):
        row, column = divmod(index, COLUMNS)
        x, y = MARGIN + column * PANEL_WIDTH, top + row * panel_height
        parts += [f'<g transform="translate({x} {y})">', *panel(heading, rows), "</g>"]
    width, height = MARGIN + COLUMNS * PANEL_WIDTH, y + panel_height - ROW
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img"'
            f' width="{width}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            text(MARGIN, MARGIN + 8, f"{title} {machine}.", 'fill="#59636e"'),
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--workload", choices=WORKLOADS, default="W1")
    options = parser.parse_args()
    results = json.loads(options.results.read_bytes())
    panels = {
        f"{protocol}: {WORKLOADS[options.workload].about}": measured["medians"][options.workload]
        for protocol, measured in results["protocols"].items()
        if options.workload in measured["medians"]
    }
    if not panels:
        parser.error(f"{options.results} has no {options.workload} to draw")
    options.chart.write_text(draw(panels, results["machine"]), encoding="utf-8")
