#include "exporter/tls.h"

#include <gnutls/gnutls.h>

#include "bpf/error.h"

static gnutls_datum_t datum(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

bool tls_identity_check(const struct tls_identity *identity, GError **error)
{
    if (!identity->certificate || !identity->key)
        return identity->certificate == identity->key ||
               FAIL(error, "give both --web.tls-cert-file and --web.tls-key-file");
    gnutls_datum_t certificate = datum(identity->certificate);
    gnutls_datum_t key = datum(identity->key);
    gnutls_certificate_credentials_t credentials = NULL;
    int status = gnutls_certificate_allocate_credentials(&credentials);
    if (status >= 0) {
        status = gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key,
                                                     GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(credentials);
    }
    return status >= 0 || FAIL(error,
                               "--web.tls-cert-file and --web.tls-key-file must be a certificate "
                               "and its unencrypted key, both PEM: %s",
                               gnutls_strerror(status));
}
