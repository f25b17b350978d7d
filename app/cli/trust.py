"""A workspace's turnlog.toml may come from anyone, so most of its keys wait for the user's say."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import click
import msgspec

from turnlog.cli import config
from turnlog.cli.common import command, print_json
from turnlog.cli.config import Settings
from turnlog.cli.text import one_line
from turnlog.events.errors import InputError

HARMLESS = frozenset(
    {
        *("system", "thinking", "temperature", "max_tokens", "context_window", "models", "tags"),
        *("max_turns", "max_cost", "max_retries", "max_repeats", "retry_delay"),
        *("timeout", "idle_timeout", "tool_timeout", "transport"),
        *("max_concurrent_runs", "max_queued", "debounce"),
    }
)
_CHOOSE_A_MODEL = ("model", "fallbacks")
# Some of litellm's providers take a URL for a model's name, and send their key there.
_PLAIN_NAME = re.compile(r"(?!.*(//|\.\.))[\w./:@+-]+")


def guarded_keys(local: Settings, user: Settings, names_a_key: bool) -> tuple[str, ...]:
    """The keys of an untrusted file that do not apply."""
    allowed = set(HARMLESS)
    names = (local.get("model", "none"), *local.get("fallbacks", ()))
    # Without its API base, a model's name would send the prompt to another server than was meant.
    if all(map(_PLAIN_NAME.fullmatch, names)) and not names_a_key and "api_base" not in local:
        allowed.update(_CHOOSE_A_MODEL)
    if "max_cost" in user and local.get("max_cost", 0) > user["max_cost"]:
        allowed.remove("max_cost")
    return tuple(key for key in local if key not in allowed)


def is_trusted(folder: Path, settings: Settings) -> bool:
    try:
        return _record(folder).read_bytes() == _digest(settings)
    except OSError:
        return False


def _record(folder: Path) -> Path:
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()
    return config.user_folder() / "trusted" / name


def _covered(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in HARMLESS - {"max_cost"}}


def _digest(settings: Settings) -> bytes:
    covered = msgspec.json.encode(_covered(settings), order="sorted")
    return hashlib.sha256(covered).hexdigest().encode()


@command("trust")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust_(folder: Path, revoke: bool, db: str | None, as_json: bool) -> None:
    """Let a folder's turnlog.toml set anything.

    It may then start programs, load Python, approve tools, move the log and say where keys go.
    The trust ends when one of those settings changes.
    """
    file = folder.resolve() / config.FILE_NAME
    if not (revoke or file.exists()):
        raise InputError(f"there is no {file}")
    settings = {} if revoke else config.read(file)
    record = _record(folder)
    try:
        if revoke:
            record.unlink(missing_ok=True)
        else:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(_digest(settings))
    except OSError as error:
        raise InputError(f"cannot write in {record.parent}: {error.strerror}") from None
    keys = list(_covered(settings))
    if as_json:
        print_json({"file": str(file), "trusted": not revoke, "keys": keys})
    elif revoke:
        click.echo(one_line(f"{file} is not trusted."))
    else:
        click.echo(one_line(f"Trusted {file}" + (f" to set {', '.join(keys)}." if keys else ".")))
