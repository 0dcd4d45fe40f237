#include "server/config/flag_values.h"

#include "api/wire/number_text.h"
#include "server/log/log.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_THREAD_COUNT = 1024,
    MAX_COUNT = 1000 * 1000,
    MAX_SECONDS = 24 * 60 * 60,
};

bool flag_as_text(const char *text, void *field, struct error *error)
{
    *(const char **)field = text;
    return *text || FAIL(error, ERROR_INVALID_ARGUMENT, "the value is empty");
}

static bool parse_integer(const char *text, int least, int greatest, int *value,
                          struct error *error)
{
    const char *end = text + strlen(text);
    uint64_t number;
    if (number_read_unsigned(text, end, &number) != end || number < (uint64_t)least ||
        number > (uint64_t)greatest) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not a number from %d to %d", text,
                    least, greatest);
    }
    *value = (int)number;
    return true;
}

bool flag_as_port(const char *text, void *field, struct error *error)
{
    return parse_integer(text, 0, UINT16_MAX, field, error);
}

bool flag_as_thread_count(const char *text, void *field, struct error *error)
{
    return parse_integer(text, 1, MAX_THREAD_COUNT, field, error);
}

bool flag_as_count(const char *text, void *field, struct error *error)
{
    return parse_integer(text, 1, MAX_COUNT, field, error);
}

bool flag_as_process_id(const char *text, void *field, struct error *error)
{
    return parse_integer(text, 1, INT32_MAX, field, error);
}

bool flag_as_seconds(const char *text, void *field, struct error *error)
{
    const char *end = text + strlen(text);
    uint64_t seconds = 0;
    const char *rest = number_read_unsigned(text, end, &seconds);
    if (!rest || (*rest && strcmp(rest, "s") != 0) || seconds > MAX_SECONDS) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not a number of seconds up to %d", text,
                    MAX_SECONDS);
    }
    *(int *)field = (int)seconds;
    return true;
}

bool flag_as_timeout(const char *text, void *field, struct error *error)
{
    return flag_as_seconds(text, field, error) &&
           (*(int *)field > 0 || FAIL(error, ERROR_INVALID_ARGUMENT, "the least is 1 second"));
}

bool flag_as_size(const char *text, void *field, struct error *error)
{
    static const char units[] = "KMGT";
    double size = 0;
    const char *rest = number_read_double(text, text + strlen(text), &size);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        size *= (double)(INT64_C(1024) << 10 * (unit - units));
        rest += tolower((unsigned char)rest[1]) == 'i' ? 2 : 1;
    }
    if (!rest || (*rest && strcasecmp(rest, "B") != 0) || !(size >= 1 && size <= 0x1p60)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not a size such as 512M or 2G", text);
    }
    *(size_t *)field = (size_t)size;
    return true;
}

bool flag_as_switch(const char *text, void *field, struct error *error)
{
    bool is_on = strcmp(text, "1") == 0 || strcasecmp(text, "true") == 0;
    bool is_off = strcmp(text, "0") == 0 || strcasecmp(text, "false") == 0;
    *(bool *)field = is_on;
    return is_on || is_off ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not 1, 0, true or false", text);
}

bool flag_as_log_format(const char *text, void *field, struct error *error)
{
    bool is_json = strcasecmp(text, "json") == 0;
    *(enum log_format *)field = is_json ? LOG_JSON : LOG_TEXT;
    return is_json || strcasecmp(text, "text") == 0 ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not text or json", text);
}
