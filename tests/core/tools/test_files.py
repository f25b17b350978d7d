import asyncio
import os

import pytest

from turnlog.core.tools.builtin import search
from turnlog.core.tools.builtin.toolset import builtin_tools

FILE_TOOLS = {
    "read": {},
    "ls": {},
    "grep": {"pattern": "private"},
    "find": {"pattern": "*"},
    "write": {"content": "x"},
    "edit": {"old_text": "private", "new_text": "x"},
}


def test_only_the_tools_that_change_things_need_approval(workspace):
    specs = [tool.spec for tool in builtin_tools(workspace)]
    assert [spec.name for spec in specs if spec.approval] == ["write", "edit", "bash"]
    assert [spec.name for spec in specs if spec.idempotent] == ["read", "ls", "grep", "find"]
    assert str(workspace) not in repr(specs)


@pytest.mark.parametrize("name", FILE_TOOLS)
async def test_no_path_leaves_the_workspace(use, workspace, name):
    outside = workspace.parent / "work-other"
    outside.mkdir()
    (outside / "a").write_text("private")
    (workspace / "folder").symlink_to(outside)
    (workspace / "file").symlink_to(outside / "a")
    (workspace / "dangling").symlink_to(outside / "new")
    for path in ("../work-other/a", str(outside), "folder/a", "file", "dangling", "no/../folder"):
        output = await use(name, path=path, **FILE_TOOLS[name])
        assert output.outcome == "error" and "outside the workspace" in output.text
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("a", "private")]
    assert (await use("grep", pattern="private")).text == "[No matches.]"
    assert (await use("find", pattern="a")).text == "[No matches.]"


@pytest.mark.parametrize("line", ["short", "é" * 300])
async def test_pages_add_up_to_the_file(use, workspace, line):
    lines = [f"{number} {line}" for number in range(2500)]
    (workspace / "a").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    seen = []
    while len(seen) < len(lines):
        text = (await use("read", path="a", offset=len(seen) + 1)).text
        page = [each for each in text.split("\n") if not each.startswith("[")]
        seen += page
        assert len(page) <= 2000 and len(text.encode()) < 52_000
        assert (f"offset={len(seen) + 1} " in text) == (len(seen) < len(lines))
    assert seen == lines
    assert "only 2500 lines" in (await use("read", path="a", offset=9000)).text


async def test_odd_files_hang_nothing(use, workspace):
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    with open(workspace / "huge", "wb") as huge:
        huge.truncate(1 << 36)
    (workspace / "wide").write_text("x" * 300_000 + "needle\nnext")
    for name in ("read", "edit"):
        for path in ("pipe", "huge", "loop", ".", "missing"):
            assert (await use(name, path=path, **FILE_TOOLS[name])).outcome == "error"
    assert (await use("write", path="pipe", content="")).outcome == "error"
    assert (await use("ls")).text == "huge\nloop\npipe\nwide"
    found = (await use("grep", pattern="needle")).text
    assert found == "wide:1: …" + "x" * 494 + "needle"
    wide = (await use("read", path="wide")).text
    assert len(wide) < 52_000 and "is cut" in wide and "offset=2" in wide


async def test_an_image_is_returned_as_bytes(use, workspace):
    (workspace / "a.PNG").write_bytes(b"\x89PNG\0")
    assert (await use("read", path="a.PNG")).images[0].data == b"\x89PNG\0"


async def test_find_and_grep(use):
    for path in ("a.py", "src/b.py", "src/deep/c.ts", "node_modules/d.py"):
        await use("write", path=path, content="\ufeffOne\r\nf(x)\r\n")
    for pattern, names in {
        "*.py": "a.py src/b.py",
        "**/*.py": "a.py src/b.py",
        "src/*": "src/b.py src/deep/",
        "./src/**/*.{py,ts}": "src/b.py src/deep/c.ts",
    }.items():
        assert (await use("find", pattern=pattern)).text.split() == names.split()
    found = await use("grep", pattern="^one$", ignore_case=True, glob="*.py")
    assert found.text == "a.py:1: One\nsrc/b.py:1: One"
    found = await use("grep", pattern="f(", literal=True, limit=1)
    assert found.text.startswith("a.py:2: f(x)\n[Only the first 1 ")
    assert "not valid" in (await use("grep", pattern="f(")).text


async def test_an_endless_pattern_leaves_the_loop_free_and_is_stopped(use, workspace, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_SECONDS", 1)
    (workspace / "a").write_text("a" * 60 + "!")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(use("grep", pattern="(a+)+$"), 0.3)
    assert (await use("grep", pattern="(a+)+$")).outcome == "timeout"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\n"),
        (b"a\nb\r\nc\n", "b", "x\ny", b"a\nx\r\ny\r\nc\n"),
        (b"a\r\nb", "\nb", "\nx\ny", b"a\r\nx\r\ny"),
        (b"a\nb\n", "a\r\n", "x\r\n", b"x\nb\n"),
        (b"caf\xe9 a", "af", "x", b"cx\xe9 a"),
        ("“k” \nsay “a”  \nb \n".encode(), 'say "a"\nb', "x", "“k” \nx \n".encode()),
        (b"aaa", "aa", "x", None),
        (b"foobar", "foo ", "x", None),
        (b"a", "a", "a", None),
    ],
)
async def test_edit_changes_only_the_passage(use, workspace, before, old, new, after):
    (workspace / "a").write_bytes(before)
    output = await use("edit", path="a", old_text=old, new_text=new)
    assert output.outcome == ("ok" if after else "error")
    assert (workspace / "a").read_bytes() == (after or before)


async def test_a_change_keeps_modes_and_links_and_shows_a_diff(use, workspace):
    (workspace / "a").write_text("")
    (workspace / "a").chmod(0o750)
    (workspace / "link").symlink_to("a")
    await use("write", path="link", content="one\ntwo words\n")
    output = await use("edit", path="link", old_text="two", new_text="2")
    assert output.text == "Edited link.\n@@ -2,1 +2,1 @@\n-two words\n+2 words"
    assert (workspace / "a").read_text() == "one\n2 words\n"
    assert (workspace / "a").stat().st_mode & 0o777 == 0o750
    assert sorted(os.listdir(workspace)) == ["a", "link"]


async def test_parallel_edits_lose_nothing(use, workspace):
    (workspace / "a").write_text("".join(f"<{number}>" for number in range(30)))
    await asyncio.gather(
        *(use("edit", path="a", old_text=f"<{n}>", new_text="x") for n in range(30))
    )
    assert (workspace / "a").read_text() == "x" * 30
