"""Tries models at their real providers, with your keys. You pay for about ten small calls to each.

    uv run python bench/live.py anthropic/claude-haiku-4-5 gemini/gemini-2.5-flash

A check passes if its runs complete with the right answer and no call was refused. The log is kept,
so that `turnlog explain` and `turnlog request --raw` can show what went wrong.
"""

import argparse
import asyncio
import io
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image

import turnlog
from turnlog.cli.text.plain import one_line

PASSING = ("rate_limit", "overloaded", "timeout", "network")  # not the request's fault
Make = Callable[..., turnlog.Agent]


class Missed(Exception):
    pass


@dataclass
class Sum:
    total: int


def stock(item: str) -> int:
    """How many of an item are in stock."""
    if item != "bolts":
        raise LookupError("not listed; the only item is bolts")
    return 4817


def page(colour: str, kind: str) -> bytes:
    Image.new("RGB", (200, 200), colour).save(data := io.BytesIO(), kind)
    return data.getvalue()


def photograph() -> turnlog.RawImage:
    """Photograph the wall."""
    return turnlog.RawImage(page("red", "PNG"))


async def expect(word: str, agent: turnlog.Agent, prompt: str, **options: object) -> None:
    result = await agent.run(prompt, **options)
    result.raise_for_status()
    if result.skipped:
        raise Missed(result.skipped[0].reason)
    if word not in result.text.lower().replace(",", ""):
        raise Missed(f"the answer lacks {word}: {result.text}")


async def thinking_and_tools(make: Make, session: str, folder: Path) -> None:
    async with make(tools=[stock], thinking="low") as agent:
        await expect("4817", agent, "Look up the stock of nuts, and of bolts.", session=session)
        await expect("4818", agent, "What is that number plus one?", session=session)


async def thinking_off(make: Make, session: str, folder: Path) -> None:
    await expect("paris", make(thinking="off"), "Name France's capital.", session=session)


async def image_in_a_result(make: Make, session: str, folder: Path) -> None:
    prompt = "Photograph the wall, and name its colour."
    await expect("red", make(tools=[photograph]), prompt, session=session)


async def pdf(make: Make, session: str, folder: Path) -> None:
    (path := folder / "page.pdf").write_bytes(page("blue", "PDF"))
    await expect("blue", make(), "Name the colour of this page.", session=session, files=[path])


async def typed_answer(make: Make, session: str, folder: Path) -> None:
    await expect("42", make(), "Add 40 and 2.", session=session, output_type=Sum)


CHECKS = thinking_and_tools, thinking_off, image_in_a_result, pdf, typed_answer


def fault_in(db: Path, session: str) -> str:
    """A run that recovers from a refusal completes, but its request was still wrong."""
    with turnlog.open(db) as log:
        for record in log.events(session, types="model.failed"):
            if record.event.cause not in PASSING:
                return f"{record.event.cause}: {record.event.message}"
        return "" if log.check_replay(session).identical else "the replay differs"


async def try_models(models: list[str], api_base: str | None, folder: Path) -> bool:
    db, passed = folder / "live.db", True
    for number, model in enumerate(models, 1):
        limits = {"max_tokens": 4000, "max_turns": 6}
        make = partial(turnlog.Agent, model, db=db, api_base=api_base, transport="direct", **limits)
        for check in CHECKS:
            session = f"{number}-{check.__name__}"
            try:
                await check(make, session, folder)
                fault = fault_in(db, session)
            except (turnlog.TurnlogError, Missed) as error:
                fault = str(error)
            passed &= not fault
            print(one_line(f"{'FAIL' if fault else 'ok':4} {model} {session} {fault}", 300))
    if db.exists():
        print(f"\nFor the cost: turnlog usage --by model --db {db}")
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--api-base", metavar="URL", help="of a gateway, in place of the provider")
    given = parser.parse_args()
    kept = Path(tempfile.mkdtemp(prefix="turnlog-live-"))
    sys.exit(not asyncio.run(try_models(given.models, given.api_base, kept)))
