/* The only C++ in Brine: C has nothing as fast as <charconv>. Nothing here throws or allocates. */
#include "api/wire/number_text.h"

#include <algorithm>
#include <charconv>

/* from_chars gives one status for too large and too small. Such a number is so far from 1 that the
 * place of its first significant digit tells which. */
static bool is_close_to_zero(const char *text, const char *end)
{
    const char *exponent_mark =
        std::find_if(text, end, [](char c) { return c == 'e' || c == 'E'; });
    const char *point = std::find(text, exponent_mark, '.');
    const char *first_digit =
        std::find_if(text, exponent_mark, [](char c) { return c >= '1' && c <= '9'; });

    int64_t exponent = 0;
    if (exponent_mark != end) {
        const char *digits = exponent_mark + (exponent_mark[1] == '+' ? 2 : 1);
        if (std::from_chars(digits, end, exponent).ec != std::errc()) {
            return *digits == '-';
        }
    }
    return exponent < first_digit - point;
}

const char *number_read_double(const char *text, const char *end, double *value)
{
    auto [after, status] = std::from_chars(text, end, *value);
    if (status == std::errc::result_out_of_range && is_close_to_zero(text, after)) {
        *value = *text == '-' ? -0.0 : 0.0;
        return after;
    }
    return status == std::errc() ? after : nullptr;
}

const char *number_read_unsigned(const char *text, const char *end, uint64_t *value)
{
    auto [after, status] = std::from_chars(text, end, *value);
    return status == std::errc() ? after : nullptr;
}

template <typename Number> static char *write(char *text, Number value)
{
    return std::to_chars(text, text + NUMBER_TEXT_MAX_BYTES, value).ptr;
}

char *number_write_float(char *text, float value)
{
    return write(text, value);
}

char *number_write_double(char *text, double value)
{
    return write(text, value);
}

char *number_write_signed(char *text, int64_t value)
{
    return write(text, value);
}

char *number_write_unsigned(char *text, uint64_t value)
{
    return write(text, value);
}

char *number_write_milliseconds(char *text, uint64_t duration_ns)
{
    uint64_t duration_us = (duration_ns + 500) / 1000;
    char *point = write(text, duration_us / 1000);
    char *end = write(point, 1000 + duration_us % 1000); /* its leading 1 keeps the zeros */
    *point = '.';
    return end;
}
