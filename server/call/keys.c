#include "server/call/keys.h"

#include "engine/core/text/span.h"
#include "server/config/secret_file.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>

/* SHA-256. Comparing these takes the same time for any key, of any length. */
struct digest {
    unsigned char bytes[32];
};

static bool find_digest(struct span key, struct digest *digest, struct error *error)
{
    int status = gnutls_hash_fast(GNUTLS_DIG_SHA256, key.bytes, key.size_bytes, digest->bytes);
    return status == 0 ||
           FAIL(error, ERROR_ALLOCATION_FAILED, "cannot hash a key: %s", gnutls_strerror(status));
}

static bool list_has(const struct key_list *list, const struct digest *digest)
{
    bool is_found = false;
    for (size_t i = 0; i < list->count; i++) {
        is_found |= gnutls_memcmp(&list->digests[i], digest, sizeof *digest) == 0;
    }
    return is_found;
}

static bool add_key(struct key_list *list, struct span key, struct region *region,
                    struct error *error)
{
    for (size_t i = 0; i < key.size_bytes; i++) {
        if (key.bytes[i] < '!' || key.bytes[i] > '~' || strchr("\"'", key.bytes[i])) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "key %zu has a space, a quote or a character that is not ASCII",
                        list->count + 1);
        }
    }
    return REGION_GROW(region, list->digests, list->count, error) &&
           find_digest(key, &list->digests[list->count++], error);
}

/* Finding no key is an error, as an empty secret would otherwise leave the server open. */
static bool add_keys(struct key_list *list, const char *text, const char *origin,
                     struct region *region, struct error *error)
{
    size_t first = list->count;
    bool ok = true;
    while (ok && *(text += strspn(text, ", \t\r\n"))) {
        bool is_comment = *text == '#';
        size_t length = strcspn(text, is_comment ? "\r\n" : ",\r\n");
        ok = is_comment || add_key(list, span_trim(span_at(text, length), " \t"), region, error);
        text += length;
    }
    ok = ok && (list->count > first || FAIL(error, ERROR_INVALID_ARGUMENT, "it holds no key"));
    if (!ok) {
        error_add_context(error, "%s", origin);
    }
    return ok;
}

static bool read_list(struct key_list *list, const char *variable, const char *flag,
                      const char *path, struct region *region, struct error *error)
{
    const char *listed = getenv(variable);
    if (listed && !add_keys(list, listed, variable, region, error)) {
        return false;
    }
    if (!path) {
        return true;
    }
    char *text = secret_file_read(flag, path, error);
    bool ok = text && add_keys(list, text, flag, region, error);
    free(text);
    return ok;
}

static bool check_separation(const struct keys *keys, const struct options *options,
                             struct error *error)
{
    for (size_t i = 0; i < keys->managers.count; i++) {
        if (list_has(&keys->clients, &keys->managers.digests[i])) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "a management key is also a client's key");
        }
    }
    if (options->peer.needs_keys && keys->clients.count == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "TorchServe asks clients for tokens by default, and Brine makes none: list "
                    "keys of your own in BRINE_API_KEYS, or pass --disable-token-auth to let "
                    "anyone in, as TorchServe did before 0.11.1");
    }
    return !options->allows_model_control || keys->clients.count == 0 || keys->managers.count > 0 ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "with keys, --model-control needs one of its own: give --management-keys-file or "
                "BRINE_MANAGEMENT_KEYS");
}

bool keys_read(struct keys *keys, const struct options *options, struct region *region,
               struct error *error)
{
    const char *tei_key = options->tei.api_key;
    if (tei_key &&
        !add_key(&keys->clients, span_trim(span_of(tei_key), ASCII_WHITESPACE), region, error)) {
        error_add_context(error, "--api-key");
        return false;
    }
    return read_list(&keys->clients, "BRINE_API_KEYS", "--api-keys-file", options->api_keys_path,
                     region, error) &&
           read_list(&keys->managers, "BRINE_MANAGEMENT_KEYS", "--management-keys-file",
                     options->management_keys_path, region, error) &&
           check_separation(keys, options, error);
}

bool keys_check(const struct keys *keys, enum route_access access, const char *authorization,
                struct error *error)
{
    static const char scheme[] = "Bearer ";
    bool needs_manager = access == ACCESS_MANAGERS && keys->managers.count > 0;
    if (access == ACCESS_ANYONE || (!needs_manager && keys->clients.count == 0)) {
        return true;
    }
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) {
        return FAIL(error, ERROR_UNAUTHORIZED, "send a%s key as 'Authorization: Bearer KEY'",
                    needs_manager ? " management" : "");
    }
    struct digest digest;
    if (!find_digest(span_trim(span_of(authorization + strlen(scheme)), " \t"), &digest, error)) {
        return false;
    }
    return list_has(&keys->managers, &digest) ||
           (!needs_manager && list_has(&keys->clients, &digest)) ||
           FAIL(error, ERROR_UNAUTHORIZED, "that is not one of the server's%s keys",
                needs_manager ? " management" : "");
}
