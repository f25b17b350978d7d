"""Lists a workspace's skills: folders with a SKILL.md, which the model reads when it needs one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from turnlog.core.workspace_files import (
    UnusableError,
    confine,
    encodable,
    names_in,
    read_text,
    spelling_of,
)

FOLDERS = ("skills", ".agents/skills", ".claude/skills", ".pi/skills")  # the first wins a clash
MAX_DEPTH = 2  # skills may stand in groups
MAX_SKILLS = 150
MAX_LIST_CHARS = 30_000
MAX_FILE_BYTES = 256_000
MAX_FRONT_MATTER_CHARS = 16_000
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1_024

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


def list_skills(root: Path) -> list[str]:
    """A line for each skill under the resolved workspace `root`, in a fixed order."""
    lines: list[str] = []
    room = MAX_LIST_CHARS
    for line in _lines(root):
        room -= len(line) + 1
        if room < 0 or len(lines) == MAX_SKILLS:
            return [*lines, "- [More skills are left out: the list is full.]"]
        lines.append(line)
    return lines


def _lines(root: Path) -> Iterator[str]:
    taken: set[str] = set()
    visited: set[Path] = set()
    for folder in FOLDERS:
        if not (root / folder).is_dir():
            continue
        for path in _skill_files(root / folder, root, MAX_DEPTH, visited):
            location = _one_line(str(path.relative_to(root)))
            try:
                name, description = _describe(read_text(path, root, MAX_FILE_BYTES))
            except UnusableError as problem:
                yield f"- [{location} is left out: {problem}.]"
                continue
            name = (name or _one_line(path.parent.name))[:MAX_NAME_CHARS]
            if name.lower() not in taken:
                taken.add(name.lower())
                yield f"- {name} ({location}): {description}"


def _skill_files(folder: Path, root: Path, depth: int, visited: set[Path]) -> Iterator[Path]:
    try:
        real = confine(folder, root)
    except UnusableError:
        yield folder  # not entered; reading it gives the reason
        return
    if real in visited:
        return
    visited.add(real)
    names = names_in(real)
    if name := spelling_of("SKILL.md", names):
        yield folder / name
    elif depth:
        for name in names:
            if not name.startswith(".") and (folder / name).is_dir():
                yield from _skill_files(folder / name, root, depth - 1, visited)


def _describe(text: str) -> tuple[str, str]:
    found = _FRONT_MATTER.match(text)
    if not found:
        raise UnusableError("it has no front matter between two --- lines")
    if len(found[1]) > MAX_FRONT_MATTER_CHARS:
        raise UnusableError(f"its front matter is over {MAX_FRONT_MATTER_CHARS:,} characters")
    fields = _parse(found[1])
    if fields is None:
        raise UnusableError("its front matter is not valid YAML")
    if not fields.get("description"):
        raise UnusableError("its front matter has no description")
    return fields.get("name", ""), fields["description"][:MAX_DESCRIPTION_CHARS]


@lru_cache(maxsize=4 * MAX_SKILLS)  # every run asks again, and YAML is slow
def _parse(front_matter: str) -> dict[str, str] | None:
    import yaml

    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    return {
        key.lower(): _one_line(value)
        for key, value in (fields.items() if isinstance(fields, dict) else ())
        if key.lower() in ("name", "description") and isinstance(value, str)
    }


def _one_line(text: str) -> str:
    return encodable(" ".join(text.split()))
