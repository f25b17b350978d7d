"""Prints a run's results as tables."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from capacity import MAX_DELAY
from lineup import CONTENDERS
from targets import LEVELS, MB, MIB
from workloads import WORKLOADS

COLUMNS = {  # figure: heading, unit, decimals
    "cpu": ("CPU s", 1, 3),
    "ratio": ("ratio", 1, 2),
    "wall": ("wall s", 1, 2),
    "memory": ("peak MiB", MIB, 0),
    "disk": ("disk MB", MB, 2),
    "delta_bytes": ("B/delta", 1, 1),
    "p50": ("p50 ms", 0.001, 1),
    "p99": ("p99 ms", 0.001, 1),
}
VERDICTS = {True: "[green]met[/]", False: "[red]missed[/]"}


def table(title: str, first: str, *numbers: str) -> Table:
    columns = (Column(heading, justify="right") for heading in numbers)
    name = Column(first, no_wrap=True)
    return Table(name, *columns, title=title, title_justify="left", box=box.SIMPLE, min_width=60)


def workload_table(workload: str, rows: dict) -> Table:
    shown = {key: how for key, how in COLUMNS.items() if any(key in row for row in rows.values())}
    headings = (heading for heading, _, _ in shown.values())
    result = table(f"{workload}: {WORKLOADS[workload].about}", "", *headings)
    for contender, row in rows.items():
        cells = (
            f"{row[key] / unit:,.{decimals}f}" if key in row else ""
            for key, (_, unit, decimals) in shown.items()
        )
        result.add_row(contender, *cells)
    return result


def capacity_table(capacity: dict) -> Table:
    title = f"W6's sessions held with a p99 delay of at most {MAX_DELAY * 1000:.0f} ms"
    result = table(title, "", "sessions", "limited by")
    for contender, found in capacity.items():
        limit = "the benchmark" if found["at_least"] else "the contender"
        result.add_row(contender, f"{found['sessions']:,}", limit)
    return result


def target_table(verdicts: list[dict]) -> Table:
    result = table("Targets", "", "measured", *LEVELS)
    for verdict in verdicts:
        if verdict["value"] is None:
            continue
        value = f"{verdict['value']:,.2f}"
        levels = (verdict.get(level) for level in LEVELS)
        cells = (f"{at['bound']} {VERDICTS[at['met']]}" if at else "" for at in levels)
        result.add_row(verdict["name"], value, *cells)
    return result


def show(protocol: str, results: dict) -> None:
    console = Console(width=100, highlight=False)
    console.rule(protocol)
    for workload, rows in results["medians"].items():
        console.print(workload_table(workload, rows))
    if results["capacity"]:
        console.print(capacity_table(results["capacity"]))
    console.print(target_table(results["targets"]))
    others = [f"{n}'s over {c.baseline}'s" for n, c in CONTENDERS.items() if c.baseline != "floor"]
    console.print(f"Figures are medians. A ratio is CPU over the floor's; {', '.join(others)}.")
    for failure in results["failures"]:
        console.print(f"FAILED {failure}", markup=False)
