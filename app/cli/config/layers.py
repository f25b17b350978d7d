"""Which turnlog.toml files apply, and how their settings combine with the command line's."""

from collections.abc import Mapping
from os.path import exists, realpath
from pathlib import Path
from typing import Any, NamedTuple

from turnlog.cli.config import trust
from turnlog.core.settings import Settings

FILE_NAME = "turnlog.toml"
_CREDENTIALS = ("key_env", "headers")


class Config(NamedTuple):
    settings: Settings
    file: Path | None = None  # the workspace's
    withheld: tuple[str, ...] = ()  # its keys that wait for the user's trust

    @property
    def warning(self) -> str:
        from shlex import quote

        folder = quote(str(self.file.parent)) if self.file else ""
        return (
            f"{self.file} is not trusted, so it cannot set {', '.join(self.withheld)};"
            f" read it, then run `turnlog trust {folder}`"
        )


def load(given: Mapping[str, Any]) -> Config:
    """The user's file under the workspace's. `given` is what the command line will put on top."""
    own = trust.user_folder() / FILE_NAME
    user = read(own)
    file = Path(realpath(given.get("workspace") or user.get("workspace") or ".")) / FILE_NAME
    local = read(file)
    if not local or (user and file.samefile(own)):
        return Config(user)
    withheld: tuple[str, ...] = ()
    if not trust.is_trusted(file.parent, local):
        names_a_key = any(user.get(key) or given.get(key) for key in _CREDENTIALS)
        withheld = trust.guarded_keys(local, user, names_a_key)
    allowed = {key: value for key, value in local.items() if key not in withheld}
    return Config(overlay(user, allowed), file, tuple(key for key in withheld if key not in given))


def read(file: Path) -> Settings:
    if not exists(file):
        return {}
    from turnlog.cli.config.settings_file import read_settings

    return read_settings(file)


def overlay(lower: Settings, upper: Settings) -> Settings:
    """Tables merge by key. What was said of one model or server does not pass to another."""
    from turnlog.core.models.catalog import provider_of

    def changes(key: str) -> bool:
        return bool(lower.get(key)) and key in upper and upper[key] != lower[key]

    stale: set[str] = set()
    if changes("model"):
        stale.add("context_window")
        if provider_of(upper["model"]) != provider_of(lower["model"]):
            stale.update(_CREDENTIALS, ("api_base", "transport"))
    if changes("api_base"):
        stale.update(_CREDENTIALS)
    kept = {key: value for key, value in lower.items() if key not in stale}
    tables = {
        key: {**kept[key], **value}
        for key, value in upper.items()
        if isinstance(value, dict) and key in kept
    }
    return {**kept, **upper, **tables}
