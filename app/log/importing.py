"""Bringing transcripts in."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from turnlog.events.errors import InputError
from turnlog.importers.result import ImportResult
from turnlog.log.base import Base

if TYPE_CHECKING:
    from turnlog.core.models.catalog import ModelSettings

PathName = str | os.PathLike[str]


class Importing(Base):
    def import_(
        self,
        paths: PathName | Iterable[PathName],
        *,
        models: "Mapping[str, ModelSettings] | None" = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> ImportResult:
        """Imports what the log does not have yet from transcripts, exports and folders of them.

        A file that cannot be imported is named in the result and stops no other. If that leaves
        none, this raises InputError. `models` gives prices of your own, as it does to an Agent.
        """
        from turnlog.importers.job import Job
        from turnlog.importers.sources import files_under

        files = files_under([paths] if isinstance(paths, str | os.PathLike) else paths)
        with self._writing() as db:
            result = Job(db, models or {}, progress or (lambda done, total: None)).run(files)
        if result.files or result.changed:
            return result
        problems = result.refused + result.unknown
        if not problems:
            raise InputError("there are no files to import")
        others = f" (and {len(problems) - 1:,} more not imported)" if problems[1:] else ""
        raise InputError(f"cannot import {problems[0].path}: {problems[0].reason}{others}")
