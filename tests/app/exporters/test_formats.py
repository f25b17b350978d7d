import io
from typing import get_args

import pytest

from support import logs
from support.cli import turnlog
from turnlog import InputError
from turnlog.exporters.formats import FORMATS, FormatName

OPTIONS = {"view": {"view": "runs"}, "content": {"content": True}}


def test_the_table_and_the_type_name_the_same_formats():
    assert tuple(FORMATS) == get_args(FormatName)


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_takes_the_options_of_its_row_and_no_others(db, log, name):
    logs.run(db, "s", ["Hello."])
    for option, arguments in OPTIONS.items():
        stream = io.BytesIO()
        if option in FORMATS[name].options:
            assert log.export(stream, name, **arguments).sessions == 1 and stream.getvalue()
        else:
            with pytest.raises(InputError, match=f"--{option} is only for --format"):
                log.export(stream, name, **arguments)


def test_help_lists_every_format_and_loads_none():
    done = turnlog("export", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"[{'|'.join(FORMATS)}]" in done.stdout
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    ours = {name for name in imported if name.startswith("turnlog.exporters.")}
    assert ours == {"turnlog.exporters.formats"}
