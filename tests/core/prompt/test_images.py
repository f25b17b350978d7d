import base64
import os
import random
from hashlib import sha256
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from turnlog.core.prompt.images.load import MAX_BYTES, LoadedImages, load_images
from turnlog.core.prompt.images.paths import names_images
from turnlog.core.tools.tool import RawImage

pytestmark = pytest.mark.filterwarnings("error")


def encode(image, format="PNG", **options):
    out = BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def picture(format="PNG", size=(40, 20), mode="RGB", color="red", **options):
    return encode(Image.new(mode, size, color), format, **options)


def sent(data):
    loaded = load_images([data])
    assert loaded.skipped == ()
    (image,) = loaded.images
    decoded = Image.open(BytesIO(loaded.blobs[image.blob]))
    assert decoded.get_format_mimetype() == image.media_type
    return decoded


def reason(loaded):
    assert (loaded.images, loaded.blobs) == ((), {})
    (skipped,) = loaded.skipped
    return skipped.reason


PNG = picture()


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "work/pics").mkdir(parents=True)
    (tmp_path / "outside.png").write_bytes(PNG)
    return tmp_path / "work"


@pytest.mark.parametrize(
    ("file", "prompt"),
    [
        ("cat.png", "What is in cat.png?"),
        ("cat.png", "It's (cat.png), isn't it"),
        ("cat.png", "see ./cat.png. Again: cat.png, {root}/cat.png"),
        ("cat.png", "**cat.png**"),
        ("cat.png", "look,cat.png"),
        ("cat.png", "@cat.png"),
        ("cat.png", "看看cat.png是什么"),
        ("cat.png", "[media attached: {root}/cat.png (image/png)]"),
        ("cat.png", "~/work/cat.png"),
        ("Cat.JPEG", "Cat.JPEG!"),
        ("Cat.PNG", "cat.png"),
        ("pics/Cat.PNG", "pics/cat.png"),
        ("pics/cat.png", "![a cat](pics/cat.png)"),
        ("pics/cat.png", "<img src=pics/cat.png>"),
        ("my cat.png", 'see "my cat.png"'),
        ("my cat.png", "see \u201cmy cat.png\u201d"),
        ("my cat.png", "see {root}/my\\ cat.png"),
        ("my cat.png", "see {root}/my cat.png"),
        ("my cat.png", "(FILE://{root}/my%20cat.png)"),
        ("Bo's cat.png", "it's 'Bo's cat.png'"),
        ("cat (1).png", "see cat (1).png"),
        ("cat (1).png", "see cat\\ \\(1\\).png"),
        ("cat.png.webp", "see cat.png.webp"),
        ("Shot at 9.41.00\u202fAM.png", "see Shot at 9.41.00\u202fAM.png"),
    ],
)
def test_a_named_image_loads_once(work, file, prompt):
    (work / file).write_bytes(PNG)
    loaded = load_images([], prompt=prompt.format(root=work), workspace=work)
    assert names_images(prompt)
    assert (len(loaded.images), list(loaded.blobs.values()), loaded.skipped) == (1, [PNG], ())


@pytest.mark.parametrize(
    ("prompt", "why"),
    [
        ("../outside.png", "outside the workspace"),
        ("../absent.png", "outside the workspace"),
        ("~/outside.png", "outside the workspace"),
        ("file://{root}/../outside.png", "outside the workspace"),
        ("link.png", "outside the workspace"),
        ("absent.png", "file not found"),
        ("'another cat.png'", "file not found"),
        ("pipe.png", "not a regular file"),
        ("a\0b.png", "not a valid path"),
        ("https://example.invalid/cat.png", "web URLs are never fetched"),
    ],
)
def test_a_named_image_is_skipped_with_its_reason(work, prompt, why):
    (work / "cat.png").write_bytes(PNG)
    (work / "link.png").symlink_to("../outside.png")
    os.mkfifo(work / "pipe.png")
    assert reason(load_images([], prompt=prompt.format(root=work), workspace=work)) == why


def test_nothing_is_loaded_without_a_name_or_a_workspace(work):
    assert not names_images("Run main.py on a.pngx")
    assert load_images([], prompt="all *.png and .jpg files", workspace=work) == LoadedImages()
    assert load_images([], prompt=str(work.parent / "outside.png")) == LoadedImages()


def test_given_images_come_from_anywhere_and_load_once(work):
    path, url = (
        work.parent / "outside.png",
        f"data:image/png;base64,{base64.b64encode(PNG).decode()}",
    )
    for source in (path, str(path), path.as_uri(), "~/outside.png", url, PNG, RawImage(PNG)):
        loaded = load_images([source, source, PNG], workspace=work)
        assert (len(loaded.images), loaded.blobs) == (1, {sha256(PNG).hexdigest(): PNG})


def test_a_skipped_url_keeps_no_secret():
    (skipped,) = load_images(["https://me:secret@example.invalid/a.png?key=secret"]).skipped
    assert skipped.name == "https://example.invalid/a.png"


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_good_small_image_keeps_its_bytes_and_a_cut_one_is_skipped(format):
    data = encode(Image.effect_mandelbrot((200, 200), (-2, -1, 1, 1), 50), format)
    assert list(load_images([data]).blobs.values()) == [data]
    assert reason(load_images([data[: len(data) * 3 // 4]])).startswith("corrupt")


@pytest.mark.parametrize("data", [b"", b"<svg/>", PNG[:-12], "data:image/png;base64,A"])
def test_what_is_no_image_is_skipped(data):
    assert reason(load_images([data])).startswith("corrupt")


@pytest.mark.parametrize("format", ["BMP", "TIFF", "AVIF"])
def test_other_formats_are_converted(format):
    assert sent(picture(format)).format == "PNG"


def test_odd_colour_modes_keep_their_look():
    assert sent(picture("JPEG", mode="CMYK", color=(0, 0, 0, 0))).getpixel((0, 0)) == (255,) * 3
    assert sent(picture(mode="I;16", color=128 * 257)).getpixel((0, 0)) == (128,) * 3
    assert sent(picture(size=(2400, 2), mode="RGBA", color=(0,) * 4)).getpixel((0, 0))[3] == 0


def test_an_animation_gives_its_first_frame():
    image = sent(picture("GIF", save_all=True, append_images=[Image.new("RGB", (40, 20), "blue")]))
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (255, 0, 0))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(("size", "upright"), [((40, 20), (20, 40)), ((2400, 600), (300, 1200))])
def test_a_photo_is_turned_upright_and_downsized(format, size, upright):
    photo, exif = Image.new("L", size), Image.Exif()
    photo.paste(255, (0, 0, size[0] // 2, size[1]))
    exif[0x0112] = 6
    image = sent(encode(photo, format, exif=exif))
    assert (image.size, dict(image.getexif())) == (upright, {})
    assert image.convert("L").getpixel((upright[0] - 1, 0)) > 240


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_honoured(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(Image.frombytes("RGB", (3, 2), bytes(range(18))), exif=exif)
    assert sent(data).tobytes() == ImageOps.exif_transpose(Image.open(BytesIO(data))).tobytes()


def test_damaged_metadata_does_not_spoil_a_picture():
    assert sent(picture(exif=b"Exif\0\0nonsense")).size == (40, 20)


def test_a_200_megapixel_photo_loads():
    assert sent(picture("JPEG", (16320, 12240), "L")).size == (1200, 900)


def test_a_heavy_png_becomes_a_jpeg():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(1200 * 1200 * 3))
    assert sent(encode(noise, compress_level=0)).format == "JPEG"


def test_limits(tmp_path):
    with open(tmp_path / "huge.png", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert reason(load_images([tmp_path / "huge.png"])) == "larger than 104,857,600 bytes"
    assert "80,000,000 pixels" in reason(load_images([picture(size=(9500, 9500), mode="1")]))
    assert reason(load_images([PNG], vision=False)) == "the model does not take images"
    loaded = load_images([picture(size=(width, 1)) for width in range(1, 22)])
    assert (len(loaded.images), [skip.name for skip in loaded.skipped]) == (20, ["image 21"])
    prompt = " ".join(f"{number}.png" for number in range(5000))
    *missing, rest = load_images([], prompt=prompt, workspace=tmp_path).skipped
    assert len(missing) == 100 and rest.reason.startswith("too many")


@given(st.lists(st.sampled_from([*"a /\\'\"`<>\n\0~:(\ud800", ".png", "file://", "x" * 300])))
def test_no_prompt_raises(tmp_path_factory, parts):
    empty = tmp_path_factory.getbasetemp() / "empty"
    loaded = load_images([], prompt="".join(parts), workspace=empty)
    assert loaded.images == () and all(skip.name.encode() for skip in loaded.skipped)
