"""Small files that would take much memory to decode are judged by their headers."""

import struct
import zlib
from io import BytesIO

import pytest
from PIL import Image

from turnlog.core.prompt.images.load import load_images


def saved(format, size=(16, 16), **options):
    out = BytesIO()
    Image.new("L", size).save(out, format, **options)
    return out.getvalue()


# These files hold too few pixels for their headers, so decoding would call them corrupt.
def png(width, height):
    data = saved("PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:45]


def bmp(width, height):
    data = saved("BMP")
    return data[:18] + struct.pack("<ii", width, height) + data[26:]


def tiff(width, height, tile=(16, 16)):
    tags = {256: width, 257: height, 258: 8, 259: 8, 262: 1, 322: tile[0], 323: tile[1]}
    tags |= {324: 8, 325: 1}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def reason(data):
    [skipped] = load_images([data]).skipped
    return skipped.reason


@pytest.mark.parametrize("make", [png, bmp, tiff])
@pytest.mark.parametrize("size", [(1, 12_000_000), (12_000_000, 1)])
def test_a_thread_of_pixels_is_skipped_undecoded(make, size):
    assert reason(make(*size)) == "longer than 1,000,000 pixels ({} x {})".format(*size)


def test_a_small_tiff_with_a_huge_tile_is_skipped_undecoded():
    assert reason(tiff(16, 16, (32768, 32768))) == "larger than 80,000,000 pixels (32768 x 32768)"


def test_a_progressive_jpeg_has_a_lower_limit():
    head, marker, rest = saved("JPEG", progressive=True).partition(b"\xff\xc2")
    data = head + marker + rest[:3] + struct.pack(">HH", 15000, 15000) + rest[7:-4]
    assert reason(data) == "larger than 120,000,000 pixels (15000 x 15000)"


@pytest.mark.parametrize(
    ("format", "size", "sent"),
    [("PNG", (400, 120_000), (4, 1200)), ("JPEG", (60_000, 1500), (1200, 30))],
)
def test_a_long_screenshot_or_panorama_loads(format, size, sent):
    [data] = load_images([saved(format, size)]).blobs.values()
    assert Image.open(BytesIO(data)).size == sent
