"""Three servers on one log, under random faults. Nothing that they accepted may be lost.

    bash .ci/with-services postgres -- uv run python bench/chaos [--faults 1000] [--seed 1]

Clients post messages in every mode, decide approvals and abort runs. A flaky model answers with
tools and sub-agents, in a window so small that it keeps compacting. Meanwhile servers with few
open files are killed, frozen and stopped, and the database restarts. At the end the log is held
against what the clients were told, and against a ledger in which the tools wrote their effects.

The seed fixes the dice, but not the timing, so two runs differ.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from random import Random

from rich import box
from rich.console import Console
from rich.table import Column, Table

# The provider and PostgreSQL are the tests' own.
sys.path.append(str(Path(__file__).parents[2] / "tests"))

from checks import Evidence, audit
from fleet import Fleet
from model import WINDOW, flaky
from support.postgres import Cluster
from support.server import ScriptedServer
from traffic import Traffic


async def shake(fleet: Fleet, traffic: Traffic, provider: ScriptedServer, faults: int) -> None:
    async with fleet, traffic:
        for done in range(1, faults + 1):
            await fleet.strike()
            provider.requests.clear()
            if done % 50 == 0:
                print(f"{done} faults, {traffic.count} messages", file=sys.stderr, flush=True)
        await fleet.heal()
        await traffic.settle(fleet.location)


def chaos(store: str, folder: Path, faults: int, seed: int) -> dict:
    began = time.monotonic()
    with (
        Cluster() if store == "postgres" else nullcontext() as cluster,
        ScriptedServer(flaky(Random(seed)), window=WINDOW) as provider,
    ):
        fleet = Fleet(folder, cluster, provider.url, Random(seed))
        traffic = Traffic(fleet, seed)
        asyncio.run(shake(fleet, traffic, provider, faults))
        evidence = Evidence(
            traffic.accepted, sorted(traffic.aborted), (folder / "ledger").read_text().splitlines()
        )
        (folder / "evidence.json").write_text(json.dumps(evidence._asdict()))
        figures, problems = audit(fleet.location, evidence)
    problems += fleet.problems + traffic.problems
    problems += [f"the provider refused a history: {why}" for why in provider.refused]
    figures = {**dict(sorted(fleet.faults.items())), **figures}
    return {"figures": figures | {"seconds": round(time.monotonic() - began)}, "problems": problems}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    stores = ["sqlite", "postgres"]
    parser.add_argument("--stores", nargs="+", choices=stores, default=stores)
    parser.add_argument("--faults", type=int, default=1000, help="On each store.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A new folder for the ledger and the SQLite log.")
    parser.add_argument("--json", type=Path, help="Save the figures here too.")
    given = parser.parse_args()
    if "postgres" in given.stores and not os.getenv("TURNLOG_TEST_POSTGRES_BIN"):
        parser.error("set TURNLOG_TEST_POSTGRES_BIN to the folder of initdb, or give --stores")

    results = {}
    with tempfile.TemporaryDirectory(prefix="turnlog-chaos-") as scratch:
        for store in given.stores:
            folder = (given.keep or Path(scratch)).resolve() / store
            folder.mkdir(parents=True)
            results[store] = chaos(store, folder, given.faults, given.seed)

    shown = Table("", *(Column(store, justify="right") for store in results), box=box.SIMPLE)
    for name in dict.fromkeys(name for result in results.values() for name in result["figures"]):
        shown.add_row(name, *(f"{each['figures'].get(name, 0):,}" for each in results.values()))
    shown.add_row("problems", *(f"{len(each['problems']):,}" for each in results.values()))
    Console(highlight=False).print(shown)
    for store, result in results.items():
        for problem in result["problems"][:30]:
            print(f"{store}: {problem}")
    if given.json:
        given.json.write_text(json.dumps(results))
    return int(any(result["problems"] for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
