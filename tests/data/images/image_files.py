"""Small JPEG and PNG files of every kind, sound and damaged."""

import io
import struct
import zlib
from typing import Any

import numpy as np
from PIL import Image

Array = Any  # a NumPy array

# PNG's colour types, with their channel counts and bit depths.
GREY, COLOUR, PALETTE = 0, 2, 3
PNG_KINDS = {
    "grey": (GREY, 1, (1, 2, 4, 8, 16)),
    "colour": (COLOUR, 3, (8, 16)),
    "palette": (PALETTE, 1, (1, 2, 4, 8)),
    "grey_alpha": (4, 2, (8, 16)),
    "colour_alpha": (6, 4, (8, 16)),
}
# The first row and column of each interlaced pass, then its steps.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
PASSES += [(1, 0, 2, 1)]
START_OF_FRAME, START_OF_SCAN, END_OF_IMAGE = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"

random = np.random.default_rng(0)


def picture(height: int, width: int) -> Image.Image:
    """Noise with much pure black and white, so that filters overshoot."""
    levels = random.integers(-100, 356, (height, width, 3)).clip(0, 255)
    return Image.fromarray(levels.astype(np.uint8))


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def png(header: tuple[int, int, int, int, bool], rows: bytes, before: bytes = b"") -> bytes:
    """`header` is the width, height, depth, colour type and interlacing."""
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBxxB", *header))
    return start + before + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def packed_rows(samples: Array, depth: int) -> bytes:
    bits = samples[..., None] >> np.arange(depth)[::-1] & 1
    return b"".join(b"\0" + np.packbits(row).tobytes() for row in bits if row.size)


def random_png(kind: str, depth: int, *, is_interlaced: bool, has_transparency: bool) -> bytes:
    """Pillow writes few of these kinds."""
    colour_type, channel_count, _ = PNG_KINDS[kind]
    samples = random.integers(0, 2**depth, (9, 11, channel_count))
    passes = PASSES if is_interlaced else [(0, 0, 1, 1)]
    rows = b"".join(packed_rows(samples[y::dy, x::dx], depth) for y, x, dy, dx in passes)
    before = chunk(b"gAMA", struct.pack(">I", 100_000))
    if colour_type == PALETTE:
        before += chunk(b"PLTE", random.bytes(3 * 2**depth))
    if has_transparency and colour_type in (GREY, COLOUR, PALETTE):
        before += chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
    return png((11, 9, depth, colour_type, is_interlaced), rows, before)


def exif(orientation: int, order: str = "<", value_format: str = "H") -> bytes:
    value = struct.pack(order + value_format, orientation).ljust(4, b"\0")
    width = struct.pack(order + "HHII", 0x100, 4, 1, 6)
    entry = struct.pack(order + "HHI", 0x112, {"H": 3, "I": 4}[value_format], 1) + value
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    return b"Exif\0\0" + header + width + entry + bytes(4)


def with_chunk(file: bytes, kind: bytes, content: bytes, before: bytes = b"IDAT") -> bytes:
    at = file.index(before) - 4
    return file[:at] + chunk(kind, content) + file[at:]


def patched(file: bytes, mark: bytes, offset_bytes: int, content: bytes) -> bytes:
    at = file.index(mark) + offset_bytes
    return file[:at] + content + file[at + len(content) :]


def png_files() -> dict[str, bytes]:
    files = {}
    for kind, (_, _, depths) in PNG_KINDS.items():
        for depth in depths:
            for name, is_unusual in (("plain", False), ("interlaced", True)):
                files[f"{kind}_{depth}_{name}.png"] = random_png(
                    kind, depth, is_interlaced=is_unusual, has_transparency=is_unusual
                )
    image = picture(9, 11)
    plain = saved(image, "PNG")
    long_text = b"Comment\0\0" + zlib.compress(bytes(500_000))
    return files | {
        "trailing.png": plain + b"more",
        "long_text.png": with_chunk(plain, b"zTXt", long_text),
        "animated.png": saved(image, "PNG", save_all=True, append_images=[picture(9, 11)]),
    }


def jpeg_files() -> dict[str, bytes]:
    image = picture(19, 21)
    plain = saved(image, "JPEG")
    inks = saved(Image.frombytes("CMYK", image.size, random.bytes(19 * 21 * 4)), "JPEG")
    return {
        "baseline.jpg": plain,
        "chroma_444.jpg": saved(image, "JPEG", subsampling="4:4:4"),
        "chroma_422.jpg": saved(image, "JPEG", subsampling="4:2:2"),
        "rgb.jpg": saved(image, "JPEG", keep_rgb=True),
        "grey.jpg": saved(image.convert("L"), "JPEG"),
        "progressive.jpg": saved(image, "JPEG", progressive=True),
        "restarts.jpg": saved(image, "JPEG", restart_marker_blocks=1),
        "cmyk.jpg": inks,
        "ycck.jpg": patched(inks, b"Adobe", 11, b"\2"),
        "cmyk_unmarked.jpg": inks.replace(b"Adobe", b"Other"),
        "trailing.jpg": plain + b"\xff\xd8 a video follows",
        "zero_padded.jpg": plain[:-2] + bytes(100) + END_OF_IMAGE,
        "stray_bytes.jpg": plain.replace(START_OF_FRAME, b"stray" * 5 + START_OF_FRAME),
        "odd_scan_header.jpg": patched(plain, START_OF_SCAN, 12, b"\0"),
        "stereo.mpo": saved(image, "MPO", save_all=True, append_images=[picture(19, 21)]),
    }


def turned_files() -> dict[str, bytes]:
    image = picture(5, 7)
    files = {}
    for orientation in range(1, 9):
        for name, order in (("intel", "<"), ("motorola", ">")):
            data = exif(orientation, order)
            stem = f"turned_{orientation}_{name}"
            files[f"{stem}.jpg"] = saved(image, "JPEG", exif=data, optimize=True)
            files[f"{stem}.png"] = saved(image, "PNG", exif=data)
    plain = saved(image, "PNG")
    attribute = b'<rdf:Description tiff:Orientation="6"/>'
    element = b"XML:com.adobe.xmp\0\0\0en\0\0<tiff:Orientation>8</tiff:Orientation>"
    profile = f"\nexif\n{len(exif(6))}\n{exif(6).hex(chr(10), 18)}\n".encode()
    keyword = b"Raw profile type exif\0"
    return files | {
        "turned_long.jpg": saved(image, "JPEG", exif=exif(6, ">", "I")),
        "turned_9.jpg": saved(image, "JPEG", exif=exif(9)),
        "turned_cut.jpg": saved(image, "JPEG", exif=exif(6)[:-10]),
        "turned_xmp.jpg": saved(image, "JPEG", xmp=attribute),
        "turned_exif_and_xmp.jpg": saved(image, "JPEG", xmp=attribute, exif=exif(1)),
        "turned_xmp.png": with_chunk(plain, b"iTXt", element),
        "turned_at_end.png": with_chunk(plain, b"eXIf", exif(8)[6:], before=b"IEND"),
        "turned_text.png": with_chunk(plain, b"tEXt", keyword + profile),
        "turned_deflated.png": with_chunk(plain, b"zTXt", keyword + b"\0" + zlib.compress(profile)),
    }


def refused_files() -> dict[str, bytes]:
    image = picture(19, 21)
    jpeg = saved(image, "JPEG")
    # A scan of zeros, which leaves the coefficients as it found them.
    flat = saved(Image.new("L", (8, 8)), "JPEG", progressive=True)
    scan = START_OF_SCAN + bytes.fromhex("0008 01 0100 01 3f 00 7f")
    plain = saved(image, "PNG")
    small = picture(4, 4)
    others = {f"other.{kind}": saved(small, kind) for kind in ("gif", "bmp", "tiff")}
    webp = saved(small, "WEBP", lossless=True)
    large = patched(flat, b"\xff\xc2", 5, struct.pack(">HH", 6400, 6400))
    return others | {
        "many_scans.jpg": large[:-2] + scan * 100 + END_OF_IMAGE,
        "twelve_bits.jpg": patched(jpeg, START_OF_FRAME, 4, b"\x0c"),
        "huge.jpg": patched(jpeg, START_OF_FRAME, 5, struct.pack(">HH", 16000, 16000)),
        "huge.png": png((16000, 16000, 8, GREY, False), b""),
        "long.png": png((2**31 - 1, 1, 8, GREY, False), b""),
        "changed_byte.png": patched(plain, b"IDAT", 40, b"!"),
        "changed_header.png": patched(plain, b"IHDR", 7, b"\3"),
        "half_a_row.png": png((4, 4, 8, GREY, False), bytes(12)),
        "huge.webp": patched(webp, b"VP8L", 9, b"\xff\xff\xff\x0f"),
        "changed_bytes.webp": patched(webp, b"VP8L", 13, b"\xff" * 8),
    }
