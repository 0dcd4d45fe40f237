#include "api/wire/error_body.h"
#include "engine/core/buffer.h"
#include "engine/core/system/host.h"
#include "engine/prep/image/decode/codec_versions.h"
#include "server/cli/commands.h"
#include "server/config/device_choice.h"
#include "server/http/http_server.h"
#include "server/hub/hub_client.h"
#include "server/log/log.h"
#include "server/log/log_writer.h"

#include <gnutls/gnutls.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <zip.h>
#include <zlib.h>

enum {
    EXIT_USAGE = 2
};

static bool print_version(struct error *error)
{
    printf("brine " BRINE_VERSION "\n");
    printf("libmicrohttpd %s, GnuTLS %s, jansson %s, libzip %s, zlib %s\n", http_library_version(),
           gnutls_check_version(NULL), jansson_version_str(), zip_libzip_version(), zlibVersion());
    printf("%s, libcurl %s\n", image_library_versions().text, download_library_version());
    return devices_print_backends(error);
}

static bool run_command(const struct options *options, bool *has_passed, struct error *error)
{
    switch (options->command) {
    case COMMAND_SERVE:
        return serve_command(options, error);
    case COMMAND_INSPECT:
        return inspect_command(options, error);
    case COMMAND_CHECK:
        return check_command(options, has_passed, error);
    case COMMAND_PREDICT:
        return predict_command(options, has_passed, error);
    case COMMAND_HEALTH:
        return health_command(options, error);
    case COMMAND_VERSION:
        return print_version(error);
    default:
        command_line_print_help();
        return true;
    }
}

static bool flush_output(struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           FAIL(error, ERROR_IO, "cannot write to standard output");
}

static void report(const struct error *error, const struct options *options)
{
    if (options->prints_json) {
        struct error_body body;
        error_body_format(&body, error, NULL, false);
        puts(body.text);
    } else {
        char message[ESCAPE_MAX_GROWTH * sizeof error->message];
        escape_text(message, sizeof message, error->message, ESCAPE_FOR_DISPLAY);
        fprintf(stderr, "brine: %s (%s)\n", message, error_code_name(error->code));
    }
    if (error->advice) {
        fprintf(stderr, "\n%s\n", error->advice);
    }
}

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    struct options options;
    struct error error;
    if (!command_line_parse(&options, arguments, &error)) {
        report(&error, &options);
        fputs("See brine --help.\n", stderr);
        return EXIT_USAGE;
    }
    host_memory()->limit_bytes =
        options.memory_limit_bytes ? options.memory_limit_bytes : host_memory_bytes() / 5 * 4;
    bool has_passed = true;
    if (!run_command(&options, &has_passed, &error) || !flush_output(&error)) {
        has_passed = false;
        if (options.command == COMMAND_SERVE) {
            log_error(&error, NULL);
        } else {
            report(&error, &options);
        }
    }
    log_writer_flush();
    return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
