#include "api/wire/multipart.h"

#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/json/json_scanner.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_BOUNDARY_BYTES = 70, /* RFC 2046 */
    MAX_PART_COUNT = 4096,
    MAX_OPTIONS_BYTES = 1024 * 1024,
    MAX_PART_HEADER_BYTES = 8192,
};

struct form_reader {
    struct span rest; /* from just after a delimiter */
    char delimiter[sizeof "\r\n--" + MAX_BOUNDARY_BYTES];
};

struct part {
    struct upload upload;
    struct span name;
    bool is_file;
};

static struct span trim(struct span span)
{
    return span_trim(span, " \t");
}

static bool is_word(struct span span, const char *word)
{
    span = trim(span);
    return span.size_bytes == strlen(word) && strncasecmp(span.bytes, word, strlen(word)) == 0;
}

/* Takes a header's value up to the next semicolon that is not in quotes. HTTP's quoted strings end
 * as JSON's do. */
static struct span take_field(struct span *rest)
{
    struct json_scanner scanner = {rest->bytes, rest->bytes, span_end(*rest)};
    while (json_scan_next(&scanner) != ';' && scanner.cursor < scanner.end) {
        json_scan_token(&scanner);
    }
    struct span field = span_between(rest->bytes, scanner.cursor);
    *rest = span_after(*rest, field.size_bytes + 1);
    return field;
}

/* Without its quotes. Empty if the header has no such parameter. */
static struct span find_parameter(struct span header, const char *name)
{
    while (header.size_bytes > 0) {
        struct span value = take_field(&header);
        struct span key;
        if (span_split(&value, SPAN("="), &key) && is_word(key, name)) {
            value = trim(value);
            bool is_quoted =
                value.size_bytes >= 2 && value.bytes[0] == '"' && span_end(value)[-1] == '"';
            return is_quoted ? (struct span){value.bytes + 1, value.size_bytes - 2} : value;
        }
    }
    return header;
}

bool upload_has_type(const struct upload *upload, const char *media_type)
{
    struct span header = upload->content_type;
    return is_word(take_field(&header), media_type);
}

struct span upload_parameter(const struct upload *upload, const char *name)
{
    return find_parameter(upload->content_type, name);
}

static bool open_form(struct form_reader *reader, const struct upload *form, struct error *error)
{
    struct span boundary = upload_parameter(form, "boundary");
    if (boundary.size_bytes == 0 || boundary.size_bytes > MAX_BOUNDARY_BYTES) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a multipart Content-Type needs a boundary of 1 to %d characters: let the "
                    "client write that header itself",
                    MAX_BOUNDARY_BYTES);
    }
    snprintf(reader->delimiter, sizeof reader->delimiter, "\r\n--%.*s", (int)boundary.size_bytes,
             boundary.bytes);
    reader->rest = form->content;
    return span_skip(&reader->rest, span_of(reader->delimiter + strlen("\r\n"))) ||
           span_split(&reader->rest, span_of(reader->delimiter), NULL) ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "the multipart body does not hold the boundary that its Content-Type gives");
}

static bool read_header(struct span line, struct part *part, struct error *error)
{
    struct span name;
    if (!span_split(&line, SPAN(":"), &name)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a part of the multipart body has a header with no colon");
    }
    if (is_word(name, "Content-Disposition")) {
        part->name = find_parameter(line, "name");
        part->is_file = find_parameter(line, "filename").size_bytes > 0;
    } else if (is_word(name, "Content-Type")) {
        part->upload.content_type = trim(line);
    } else if (is_word(name, "Content-Transfer-Encoding") && !is_word(line, "binary") &&
               !is_word(line, "8bit") && !is_word(line, "7bit")) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "a part of the multipart body has a Content-Transfer-Encoding: send its bytes "
                    "as they are");
    }
    return true;
}

static bool read_part(struct form_reader *reader, struct part *part, struct error *error)
{
    struct span rest;
    if (!span_split(&reader->rest, span_of(reader->delimiter), &rest)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the multipart body ends before its closing boundary; its lines must end in "
                    "CRLF");
    }
    const char *start = rest.bytes;
    struct span line;
    if (!span_split(&rest, SPAN("\r\n"), &line) || trim(line).size_bytes > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a boundary in the multipart body is not alone on its line");
    }
    *part = (struct part){.upload.content_type = {start, 0}, .name = {start, 0}};
    while (rest.size_bytes > 0 && !span_skip(&rest, SPAN("\r\n"))) {
        if (!span_split(&rest, SPAN("\r\n"), &line) || rest.bytes - start > MAX_PART_HEADER_BYTES) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "a part of the multipart body has no empty line within %d bytes, to end "
                        "its headers",
                        MAX_PART_HEADER_BYTES);
        }
        if (!read_header(line, part, error)) {
            return false;
        }
    }
    part->upload.content = rest;
    return true;
}

/* The parts with a form's strongest claim are its inputs. */
enum claim {
    CLAIM_NONE,
    CLAIM_FILE,
    CLAIM_OTHER_NAME,
    CLAIM_USUAL_NAME,
};

static enum claim claim_of(const struct part *part, const char *const *other_names)
{
    if (is_word(part->name, "data") || is_word(part->name, "body")) {
        return CLAIM_USUAL_NAME;
    }
    for (; *other_names; other_names++) {
        if (is_word(part->name, *other_names)) {
            return CLAIM_OTHER_NAME;
        }
    }
    return part->is_file ? CLAIM_FILE : CLAIM_NONE;
}

static bool has_ended(const struct form_reader *reader)
{
    return span_starts_with(reader->rest, SPAN("--"));
}

static bool find_strongest_claim(struct form_reader reader, const char *const *other_names,
                                 enum claim *strongest, struct error *error)
{
    int part_count = 0;
    for (*strongest = CLAIM_NONE; !has_ended(&reader); part_count++) {
        struct part part;
        if (part_count == MAX_PART_COUNT) {
            return FAIL(error, ERROR_TOO_LARGE, "the form has over %d parts", MAX_PART_COUNT);
        }
        if (!read_part(&reader, &part, error)) {
            return false;
        }
        enum claim claim = claim_of(&part, other_names);
        *strongest = claim > *strongest ? claim : *strongest;
    }
    return *strongest != CLAIM_NONE || part_count == 1 ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "expected a file or a part named 'data', but the form has none among its %d parts",
                part_count);
}

static bool add_option(json_t **options, const struct part *part, size_t *total_bytes,
                       struct error *error)
{
    *total_bytes += part->name.size_bytes + part->upload.content.size_bytes;
    if (*total_bytes > MAX_OPTIONS_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the form has over %s besides its inputs: name each input 'data'",
                    size_text(MAX_OPTIONS_BYTES).text);
    }
    return request_options_add_text(options, part->name, utf8_without_bom(part->upload.content),
                                    error);
}

size_t multipart_find_inputs(const struct upload *form, const char *const *other_names,
                             struct upload inputs[MAX_FORM_INPUT_COUNT], json_t **options,
                             struct error *error)
{
    struct form_reader reader;
    enum claim strongest;
    if (!open_form(&reader, form, error) ||
        !find_strongest_claim(reader, other_names, &strongest, error)) {
        return 0;
    }
    size_t count = 0;
    size_t option_bytes = 0;
    for (struct part part; !has_ended(&reader) && read_part(&reader, &part, error);) {
        if (claim_of(&part, other_names) != strongest) {
            if (!add_option(options, &part, &option_bytes, error)) {
                return 0;
            }
        } else if (count < MAX_FORM_INPUT_COUNT) {
            inputs[count++] = part.upload;
        } else {
            RAISE(error, ERROR_TOO_LARGE, "the form has over %d inputs", MAX_FORM_INPUT_COUNT);
            return 0;
        }
    }
    return count;
}
