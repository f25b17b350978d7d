"""What is inside the workspace, for tools, prompt files, skills and images."""

import asyncio
import os
import random
from contextlib import suppress
from io import BytesIO

import pytest
from PIL import Image

from support.tool_calls import call
from turnlog.core.prompt.images.load import load_images
from turnlog.core.prompt.sections import build_sections
from turnlog.core.tools.builtin.toolset import builtin_tools

SKILL = "---\ndescription: {}\n---\n"
FOLDERS = ["work", "work/sub", "outside", "outside/sub"]
LINKS = ["a", "b", "c"]
STEPS = [*LINKS, *LINKS, "..", "..", "..", ".", "sub", "work", "outside", "missing"]


def prompt_of(workspace):
    return "\n".join(s.text for s in build_sections(system=None, workspace=workspace, tools=[]))


def content_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def outside(workspace):
    outside = workspace.parent / "outside"
    outside.mkdir()
    (outside / "SKILL.md").write_text(SKILL.format("hidden"))
    Image.new("L", (1, 1)).save(outside / "a.png")
    (workspace / "loop").symlink_to("loop")
    (workspace / "out").symlink_to("../outside")
    return outside


@pytest.mark.parametrize(
    ("name", "path", "arguments"),
    [
        ("read", "SKILL.md", {}),
        ("ls", "", {}),
        ("find", "", {"pattern": "*"}),
        ("grep", "", {"pattern": "hidden"}),
        ("write", "new/file", {"content": "x"}),
        ("edit", "SKILL.md", {"old_text": "hidden", "new_text": "x"}),
    ],
)
async def test_a_loop_leads_no_tool_out(use, outside, name, path, arguments):
    before = content_of(outside)
    assert (await use(name, path=f"loop/../out/{path}", **arguments)).outcome == "error"
    assert content_of(outside) == before


@pytest.mark.parametrize("link", ["AGENTS.md", "skills/one/SKILL.md"])
def test_a_loop_brings_nothing_into_the_prompt(workspace, outside, link):
    (workspace / link).parent.mkdir(parents=True, exist_ok=True)
    (workspace / link).symlink_to(workspace / "loop/../out/SKILL.md")
    assert "hidden" not in prompt_of(workspace) and "left out" in prompt_of(workspace)


def test_a_loop_brings_in_no_image(workspace, outside):
    (workspace / "b.png").symlink_to("loop/../out/a.png")
    loaded = load_images([], prompt="b.png and ./loop/../out/a.png", workspace=workspace)
    assert (loaded.images, len(loaded.skipped)) == ((), 2)


def test_a_chain_of_links_too_long_to_follow_spoils_nothing(workspace):
    for number in range(1500):
        (workspace / f"{number}").symlink_to(f"{number + 1}")
    (workspace / "AGENTS.md").symlink_to("0")
    assert "left out" in prompt_of(workspace)


def plant(top, chance):
    """Each file says where it is, and each picture's width does."""
    for width, folder in enumerate(FOLDERS, 1):
        (top / folder).mkdir()
        (top / folder / "SKILL.md").write_text(SKILL.format(f"<{folder}>"))
        Image.new("L", (width, 1)).save(top / folder / "p.png")
        for name in LINKS:
            likely = [name, chance.choice(LINKS), top / chance.choice(FOLDERS), "../outside"]
            (top / folder / name).symlink_to(chance.choice([*likely, wander(chance)]))
    (top / "work/skills/one").mkdir(parents=True)


def wander(chance):
    return "/".join(chance.choices(STEPS, k=chance.randint(1, 4)))


@pytest.mark.parametrize("seed", range(12))
def test_on_random_trees_of_links_the_boundary_is_the_kernels(tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "1/2/3/4/5/6/7/8"
    top.mkdir(parents=True)
    plant(top, chance)
    work = top / "work"
    tools = {tool.spec.name: tool for tool in builtin_tools(work)}

    def around():
        found = content_of(tmp_path).items()
        return {path: data for path, data in found if work not in path.parents}

    async def check(number, way):
        opened = ""
        with suppress(OSError), open(f"{work}/{way}/SKILL.md") as file:
            opened = file.read().split()[2]
        for link in ("AGENTS.md", "skills/one/SKILL.md"):
            (work / link).unlink(missing_ok=True)
            os.symlink(f"{work}/{way}/SKILL.md", work / link)
        loaded = load_images([], prompt=f"'{way}/p.png'", workspace=work)
        widths = [Image.open(BytesIO(data)).width for data in loaded.blobs.values()]
        shown = [
            (await call(tools["read"], {"path": f"{way}/SKILL.md"})).text,
            *prompt_of(work).split("# Skills"),
            "".join(f"<{FOLDERS[width - 1]}>" for width in widths),
        ]
        if number % 20 == 0:  # it starts a process
            shown.append((await call(tools["grep"], {"pattern": "<", "glob": "AGENTS.md"})).text)
        written = await call(tools["write"], {"path": f"{way}/new{number}/file", "content": "x"})
        assert "<outside" not in "".join(shown), way
        if opened.startswith("<work"):
            assert all(opened in text for text in shown), way
            assert (top / opened.strip("<>") / f"new{number}/file").read_text() == "x"
        elif opened:
            assert written.outcome == "error" and "<work" not in "".join(shown), way

    async def check_all():
        detours = [f"{first}/../{second}" for first in LINKS for second in LINKS]
        for number, way in enumerate(LINKS + detours + [wander(chance) for _ in range(28)]):
            await check(number, way)

    before = around()
    asyncio.run(check_all())
    assert around() == before
