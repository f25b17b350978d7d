"""Turns bytes into an image that every provider accepts. Importing this imports Pillow."""

from contextlib import suppress
from io import BytesIO

from PIL import ExifTags, Image, ImageFile

from turnlog.core.workspace_files import UnusableError

MAX_SIDE = 1_200
MAX_SENT_BYTES = 3_750_000  # 5 MB in base64
MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 250_000_000  # a JPEG is decoded at a fraction of its size
MAX_PROGRESSIVE_PIXELS = 120_000_000  # but a progressive one is first held whole
MAX_READ_SIDE = 1_000_000  # each row and column costs memory, however few pixels it has

_ACCEPTED = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}
_FORMATS = (*_ACCEPTED, "BMP", "TIFF", "AVIF")
_PLAIN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")


def prepare(data: bytes) -> tuple[bytes, str]:
    """The bytes to send and their media type."""
    try:
        return _prepare(data)
    except UnusableError:
        raise
    except Image.DecompressionBombError:
        raise UnusableError(f"larger than {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # decoders raise errors of many kinds on damaged data
        if data[4:12] in _HEIC_BRANDS:
            raise UnusableError("HEIC is not supported; save it as JPEG") from None
        raise UnusableError(f"corrupt or not an image: {error}") from None


def _prepare(data: bytes) -> tuple[bytes, str]:
    image = _open(data)
    width, height = image.size
    _check_header(image)
    # A huge JPEG is halved at the least, even if it is too narrow to spare the pixels.
    side = MAX_SIDE if width * height <= MAX_PIXELS else min(MAX_SIDE, width // 2, height // 2)
    image.draft(None, (side, side))
    image.load()
    turn = _turn(image)
    if (
        image.format in _ACCEPTED
        and max(width, height) <= MAX_SIDE
        and len(data) <= MAX_SENT_BYTES
        and image.mode in _PLAIN_MODES
        and turn is None
        and not getattr(image, "is_animated", False)
    ):
        _open(data).verify()  # Pillow decodes a PNG despite bad checksums; providers may not
        return data, _ACCEPTED[image.format]
    small = _plain(image)
    small.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    return _encode(small if turn is None else small.transpose(turn), photo=image.format == "JPEG")


def _check_header(image: ImageFile.ImageFile) -> None:
    """Refuses what would take too much memory to decode."""
    limit = MAX_PIXELS
    if image.format == "JPEG":
        limit = MAX_PROGRESSIVE_PIXELS if image.info.get("progressive") else MAX_JPEG_PIXELS
    sizes = [image.size]
    if tags := getattr(image, "tag_v2", None):  # a TIFF's tile is decoded whole, past its edges
        sizes.append((tags.get(ExifTags.Base.TileWidth, 0), tags.get(ExifTags.Base.TileLength, 0)))
    for width, height in sizes:
        if int(width) * int(height) > limit:
            raise UnusableError(f"larger than {limit:,} pixels ({width} x {height})")
        if max(width, height) > MAX_READ_SIDE:
            raise UnusableError(f"longer than {MAX_READ_SIDE:,} pixels ({width} x {height})")


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # damaged metadata does not spoil the picture
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _open(data: bytes) -> ImageFile.ImageFile:
    # Image.open has a process-wide pixel limit, which a phone's photo can pass.
    if data.startswith(b"\xff\xd8\xff"):
        from PIL.JpegImagePlugin import JpegImageFile

        return JpegImageFile(BytesIO(data))  # of a multi-picture file, the first picture
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for name in _FORMATS:
            reader, accepts = Image.OPEN.get(name, (None, None))
            if reader and accepts and accepts(data[:16]) is True:
                return reader(BytesIO(data), "")
    raise ValueError("unknown format")


def _plain(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip to white
        image = image.convert("I").point(lambda value: value / 257)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode == mode:
        return image
    image.info.pop("icc_profile", None)  # it describes the old mode
    return image.convert(mode)


def _encode(image: Image.Image, photo: bool) -> tuple[bytes, str]:
    if not photo and len(data := _save(image, "PNG")) <= MAX_SENT_BYTES:
        return data, "image/png"
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    return _save(flat, "JPEG"), "image/jpeg"


def _save(image: Image.Image, format: str) -> bytes:
    out = BytesIO()
    image.save(out, format, quality=85)
    return out.getvalue()
