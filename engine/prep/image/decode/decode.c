#include "engine/prep/image/decode/decode.h"

#include "engine/core/allocate.h"

#include <ctype.h>

enum {
    /* How much of a file is searched for an ISO media brand, and for an SVG tag or a control
     * byte. */
    BRANDS_BYTES = 64,
    TEXT_SAMPLE_BYTES = 1024
};

#define SEND_THE_FILE "send the bytes of a JPEG, PNG or WebP file, as curl -T cat.jpg does"

static const struct signature {
    const char *name;
    size_t offset_bytes;
    struct span magic;
} other_formats[] = {
    {"a GIF image", 0, SPAN_INITIALISER("GIF87a")},
    {"a GIF image", 0, SPAN_INITIALISER("GIF89a")},
    {"a TIFF image or a camera's raw file", 0, SPAN_INITIALISER("II*\0")},
    {"a TIFF image or a camera's raw file", 0, SPAN_INITIALISER("MM\0*")},
    {"a TIFF image", 0, SPAN_INITIALISER("II+\0")},
    {"a TIFF image", 0, SPAN_INITIALISER("MM\0+")},
    {"a JPEG XL image", 0, SPAN_INITIALISER("\xff\x0a")},
    {"a JPEG XL image", 0, SPAN_INITIALISER("\0\0\0\x0cJXL ")},
    {"a JPEG 2000 image", 0, SPAN_INITIALISER("\0\0\0\x0cjP  ")},
    {"a JPEG 2000 image", 0, SPAN_INITIALISER("\xff\x4f\xff\x51")},
    {"a Photoshop document", 0, SPAN_INITIALISER("8BPS\0")},
    {"a DICOM image", 128, SPAN_INITIALISER("DICM")},
    {"a PDF document", 0, SPAN_INITIALISER("%PDF-")},
    {"a zip archive", 0, SPAN_INITIALISER("PK\3\4")},
    {"a gzip file", 0, SPAN_INITIALISER("\x1f\x8b")},
    {"a NumPy array", 0, SPAN_INITIALISER("\x93NUMPY")},
};

static bool begins_with(struct span file, const char *text)
{
    return span_starts_with(file, span_of(text));
}

static bool holds(struct span file, size_t within_bytes, const char *text)
{
    return span_contains(span_first(file, within_bytes), span_of(text));
}

static bool is_text(struct span file)
{
    for (size_t i = 0; i < file.size_bytes && i < TEXT_SAMPLE_BYTES; i++) {
        if (span_unsigned(file)[i] < ' ' && !isspace(span_unsigned(file)[i])) {
            return false;
        }
    }
    return true;
}

static const char *name_iso_media(struct span file)
{
    if (holds(file, BRANDS_BYTES, "avif") || holds(file, BRANDS_BYTES, "avis")) {
        return "an AVIF image";
    }
    if (holds(file, BRANDS_BYTES, "hei") || holds(file, BRANDS_BYTES, "mif1")) {
        return "a HEIC image";
    }
    return "a video or another ISO media file";
}

/* Names a known format that the user could convert. NULL for anything else. */
static const char *name_other_format(struct span file)
{
    for (size_t i = 0; i < COUNT_OF(other_formats); i++) {
        struct span rest = span_after(file, other_formats[i].offset_bytes);
        if (span_starts_with(rest, other_formats[i].magic)) {
            return other_formats[i].name;
        }
    }
    if (is_text(file)) {
        return !begins_with(file, "data:") && holds(file, TEXT_SAMPLE_BYTES, "<svg")
                   ? "an SVG drawing"
                   : NULL;
    }
    if (begins_with(span_after(file, 4), "ftyp")) {
        return name_iso_media(file);
    }
    return begins_with(file, "BM") ? "a BMP image" : NULL;
}

static const char *name_text(struct span text)
{
    text = span_trim(text, ASCII_WHITESPACE);
    if (begins_with(text, "data:")) {
        return "a data URL, which belongs in a JSON string";
    }
    if (begins_with(text, "/9j/") || begins_with(text, "iVBORw0KGg") ||
        begins_with(text, "UklGR")) {
        return "an image in base64, which belongs in a JSON string";
    }
    if (begins_with(text, "http://") || begins_with(text, "https://")) {
        return "a URL, which Brine does not fetch";
    }
    if (begins_with(text, "{") || begins_with(text, "[")) {
        return "JSON";
    }
    if (begins_with(text, "<")) {
        return "HTML or XML";
    }
    return "plain text, such as a file's name that curl was given without @";
}

bool decode_image(struct span file, struct picture *picture, struct error *error)
{
    if (file.size_bytes == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the image is empty: " SEND_THE_FILE);
    }
    if (begins_with(file, "\xff\xd8\xff")) {
        return decode_jpeg(file, picture, error);
    }
    if (begins_with(file, "\x89PNG")) {
        return decode_png(file, picture, error);
    }
    if (begins_with(file, "RIFF") && begins_with(span_after(file, 8), "WEBP")) {
        return decode_webp(file, picture, error);
    }
    const char *name = name_other_format(file);
    if (name) {
        return FAIL(
            error, ERROR_UNSUPPORTED_OPERATION,
            "this is %s, and Brine reads only JPEG, PNG and WebP: convert it to one of those",
            name);
    }
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "this is %s: " SEND_THE_FILE,
                is_text(file) ? name_text(file) : "not an image of any known format");
}
