"""Files that break their format's rules, and that Pillow opens all the same; and WebP files."""

import struct
import zlib

from image_files import (
    END_OF_IMAGE,
    GREY,
    PALETTE,
    START_OF_FRAME,
    START_OF_SCAN,
    chunk,
    exif,
    patched,
    picture,
    png,
    random,
    saved,
    with_chunk,
)
from PIL import Image

END_OF_PNG = chunk(b"IEND", b"")


def odd_jpeg_files() -> dict[str, bytes]:
    image = picture(19, 21)
    plain = saved(image, "JPEG")
    progressive = saved(image, "JPEG", progressive=True)
    restarts = saved(image, "JPEG", restart_marker_blocks=1)
    grey = saved(image.convert("L"), "JPEG")
    frame = grey.index(START_OF_FRAME)
    colour_frame = struct.pack(">HBHHB", 17, 8, 19, 21, 3) + bytes.fromhex("011100 021100 031100")
    # A scan of zeros, which leaves the coefficients as it found them.
    flat = saved(Image.new("L", (8, 8), 90), "JPEG", progressive=True)
    scan = START_OF_SCAN + bytes.fromhex("0008 01 0100 01 3f 00 7f")
    tables, scan_start = plain.index(b"\xff\xc4"), plain.index(START_OF_SCAN)
    return {
        "half_a_scan.jpg": plain[:-150] + END_OF_IMAGE,
        "longer_scan.jpg": patched(plain, START_OF_FRAME, 5, struct.pack(">H", 8)),
        "stray_end.jpg": plain[:-2] + b"\1" * 32 + END_OF_IMAGE,
        "no_end.jpg": plain[:-2] + bytes(16),
        "lost_restart.jpg": restarts.replace(b"\xff\xd1", b"\xff\xd5"),
        "one_of_three.jpg": grey[: frame + 2] + colour_frame + grey[frame + 13 :],
        "many_scans.jpg": flat[:-2] + scan * 100 + END_OF_IMAGE,
        "few_scans.jpg": progressive[: progressive.rindex(b"\xff\xc4")] + END_OF_IMAGE,
        "no_huffman_tables.jpg": plain[:tables] + plain[scan_start:],
        "tables_first.jpg": saved(image, "JPEG", streamtype=1) + saved(image, "JPEG", streamtype=2),
    }


def with_data(file: bytes, *pieces: bytes) -> bytes:
    data = b"".join(chunk(b"IDAT", piece) for piece in pieces)
    return file[: file.index(b"IDAT") - 4] + data + END_OF_PNG


def odd_png_files() -> dict[str, bytes]:
    plain = saved(picture(9, 11), "PNG")
    body = plain.removesuffix(END_OF_PNG)
    rows = b"".join(b"\0" + random.bytes(4) for _ in range(4))
    grey = png((4, 4, 8, GREY, False), rows)
    stream = zlib.compress(rows)
    colours = chunk(b"PLTE", random.bytes(300))
    far_rows = 2 * (b"\0" + random.bytes(300))
    far = png((300, 2, 8, GREY, False), far_rows)
    dim = b"\0" + struct.pack(">6H", 0, 7, 255, 256, 1000, 65535)
    return {
        "no_end.png": body,
        "cut_in_checksum.png": body[:-6],
        "bad_data_crc.png": body[:-4] + bytes(4) + END_OF_PNG,
        "bad_text_crc.png": body + chunk(b"tEXt", b"Comment\0hi")[:-4] + bytes(4) + END_OF_PNG,
        "unknown_critical.png": with_chunk(plain, b"NEWS", b"?"),
        "text_first.png": with_chunk(plain, b"tEXt", b"Comment\0hi", before=b"IHDR"),
        "odd_transparency.png": with_chunk(plain, b"tRNS", bytes(8)),
        "grey_with_palette.png": with_chunk(grey, b"PLTE", random.bytes(30)),
        "short_palette.png": png((4, 4, 8, PALETTE, False), rows, colours),
        "long_palette.png": png((8, 4, 4, PALETTE, False), rows, colours),
        "ragged_palette.png": png((4, 4, 8, PALETTE, False), rows, chunk(b"PLTE", rows * 22)),
        "no_palette.png": png((4, 4, 8, PALETTE, False), rows),
        "few_rows.png": png((4, 4, 8, PALETTE, False), rows[:10], colours),
        "few_passes.png": png((4, 4, 8, GREY, True), b"\0a\0b\0cd"),
        "spare_rows.png": png((4, 4, 8, GREY, False), rows + bytes(500_000)),
        "many_pieces.png": with_data(grey, b"", *(bytes([byte]) for byte in stream), b"more"),
        "small_window.png": with_data(far, b"\x08\x1d" + zlib.compress(far_rows)[2:]),
        "dim_16.png": png((6, 1, 16, GREY, False), dim),
        "turned_by_keyword.png": with_chunk(plain, b"tEXt", b"exif\0" + exif(6)),
    }


def webp_files() -> dict[str, bytes]:
    image = picture(19, 21)
    translucent = Image.frombytes("RGBA", image.size, random.bytes(19 * 21 * 4))
    inset = Image.new("RGBA", image.size)
    inset.paste(picture(7, 9), (4, 6))
    return {
        "lossy.webp": saved(image, "WEBP"),
        "lossless.webp": saved(image, "WEBP", lossless=True),
        "lossy_alpha.webp": saved(translucent, "WEBP"),
        "lossless_alpha.webp": saved(translucent, "WEBP", lossless=True, exact=True),
        "animated.webp": saved(inset, "WEBP", save_all=True, append_images=[translucent]),
        "turned.webp": saved(image, "WEBP", exif=exif(6)),
        "turned_xmp.webp": saved(image, "WEBP", xmp=b'<rdf:Description tiff:Orientation="3"/>'),
        "trailing.webp": saved(image, "WEBP") + b"more",
    }
