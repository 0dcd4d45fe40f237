/* Numbers to and from decimal text: exact, shortest, and free of the locale. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    NUMBER_TEXT_MAX_BYTES = 24 /* "-2.2250738585072014e-308" */
};

/* Each reads a number from the start of [text, end) and returns the first byte after it. They
 * return NULL if there is no number or it is too large. One that is too close to zero is zero. */
const char *number_read_double(const char *text, const char *end, double *value);
const char *number_read_unsigned(const char *text, const char *end, uint64_t *value);

/* Each writes at most NUMBER_TEXT_MAX_BYTES, with no zero byte, and returns the end. */
char *number_write_float(char *text, float value);
char *number_write_double(char *text, double value);
char *number_write_signed(char *text, int64_t value);
char *number_write_unsigned(char *text, uint64_t value);
char *number_write_milliseconds(char *text, uint64_t duration_ns); /* rounded to three decimals */

#ifdef __cplusplus
}
#endif
