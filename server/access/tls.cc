#include "server/access/tls.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>

#include <cstring>

#include "server/status.h"

namespace lookback {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> Open(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

// The first, if there is one and all are whole.
Owned<X509> ReadCertificates(const std::string& text) {
  const Owned<BIO> pem = Open(text);
  const auto next = [&] {
    return Owned<X509>(PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr), X509_free);
  };
  ERR_clear_error();
  Owned<X509> first = next();
  while (first && next()) {
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) first.reset();
  return first;
}

absl::Status Check(const Tls::Paths& paths, const std::vector<std::string>& contents) {
  const Owned<X509> certificate = ReadCertificates(contents[0]);
  if (!certificate) return Invalid("--tls-cert %s is not a PEM certificate", paths.certificate);
  char no_passphrase[] = "";  // or OpenSSL would ask the terminal
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Open(contents[1]).get(), nullptr, nullptr, no_passphrase),
      EVP_PKEY_free);
  if (!key) return Invalid("--tls-key %s is not a PEM private key without a passphrase", paths.key);
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    return Invalid("--tls-key %s is not the key of --tls-cert %s", paths.key, paths.certificate);
  if (!paths.client_ca.empty() && !ReadCertificates(contents[2]))
    return Invalid("--tls-client-ca %s is not a PEM certificate", paths.client_ca);
  return absl::OkStatus();
}

// The file keeps its number, and a reader sees either all of the old text or all of the new.
absl::Status Replace(OpenFile& file, const std::string& text) {
  OpenFile fresh(memfd_create("lookback-tls", MFD_CLOEXEC));
  if (write(fresh.get(), text.data(), text.size()) != std::ssize(text) ||
      (file.get() >= 0 && dup3(fresh.get(), file.get(), O_CLOEXEC) < 0)) {
    return absl::UnavailableError(
        absl::StrCat("cannot copy the TLS files: ", std::strerror(errno)));
  }
  if (file.get() < 0) file = std::move(fresh);
  return absl::OkStatus();
}

std::string PathOf(const OpenFile& file) {
  return file.get() < 0 ? "" : absl::StrCat("/proc/self/fd/", file.get());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tls>> Tls::Create(const Paths& paths) {
  std::unique_ptr<Tls> tls(new Tls(paths));
  if (paths.certificate.empty()) return tls;
  std::vector<WatchedFiles::File> files{{"--tls-cert", paths.certificate},
                                        {"--tls-key", paths.key}};
  if (!paths.client_ca.empty()) files.push_back({"--tls-client-ca", paths.client_ca});
  LOOKBACK_ASSIGN(tls->watched_,
                  WatchedFiles::Create(files, std::bind_front(&Tls::Load, tls.get())));
  return tls;
}

absl::Status Tls::Load(const std::vector<std::string>& contents) {
  LOOKBACK_TRY(Check(paths_, contents));
  LOOKBACK_TRY(Replace(identity_, contents[0] + "\n" + contents[1]));
  return paths_.client_ca.empty() ? absl::OkStatus() : Replace(authorities_, contents[2]);
}

std::shared_ptr<grpc::ServerCredentials> Tls::Credentials() const {
  if (paths_.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          PathOf(identity_), PathOf(identity_), PathOf(authorities_), /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (!paths_.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace lookback
