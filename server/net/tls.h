/* The server's certificate and private key. */
#pragma once

#include "server/config/command_line.h"

/* GnuTLS's priority string: its defaults, from TLS 1.2 up. */
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

/* All are NULL when the options ask for no TLS. */
struct tls_identity {
    char *certificate; /* these two are PEM text */
    char *key;
    struct gnutls_certificate_credentials_st *credentials;
};

/* Checks that the two belong together. Release the identity after a failure too. */
bool tls_identity_read(struct tls_identity *identity, const struct options *options,
                       struct error *error);

void tls_identity_release(struct tls_identity *identity);
