#include "server/net/tls.h"

#include "server/config/secret_file.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

static gnutls_datum_t as_datum(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

/* Given a bad certificate or key, libmicrohttpd would only say that it cannot start. */
static bool load_pair(struct tls_identity *identity, struct error *error)
{
    gnutls_datum_t certificate = as_datum(identity->certificate);
    gnutls_datum_t key = as_datum(identity->key);
    int status = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (status == 0) {
        status = gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate, &key,
                                                     GNUTLS_X509_FMT_PEM);
    }
    return status >= 0 ||
           FAIL(
               error, ERROR_INVALID_ARGUMENT,
               "--tls-cert and --tls-key must be a certificate and its unencrypted key, as PEM: %s",
               gnutls_strerror(status));
}

bool tls_identity_read(struct tls_identity *identity, const struct options *options,
                       struct error *error)
{
    *identity = (struct tls_identity){0};
    if (!options->tls_certificate_path && !options->tls_key_path) {
        return true;
    }
    if (!options->tls_certificate_path || !options->tls_key_path) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "TLS needs both --tls-cert and --tls-key");
    }
    identity->certificate = secret_file_read("--tls-cert", options->tls_certificate_path, error);
    if (!identity->certificate) {
        return false;
    }
    identity->key = secret_file_read("--tls-key", options->tls_key_path, error);
    return identity->key && load_pair(identity, error);
}

void tls_identity_release(struct tls_identity *identity)
{
    if (identity->credentials) {
        gnutls_certificate_free_credentials(identity->credentials);
    }
    free(identity->certificate);
    free(identity->key);
    *identity = (struct tls_identity){0};
}
