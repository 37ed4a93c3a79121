#include "server/metrics/http_endpoint.h"

#include <CivetServer.h>
#include <absl/strings/str_cat.h>

#include <string_view>
#include <utility>
#include <vector>

namespace lookback {
namespace {

// prometheus-cpp's own Exposer cannot answer 503.
class CivetEndpoint final : public HttpEndpoint, private CivetHandler {
 public:
  explicit CivetEndpoint(Options options)
      : options_(std::move(options)),
        server_(std::vector<std::string>{"listening_ports", options_.listen, "num_threads", "4",
                                         "request_timeout_ms", "5000"}) {
    server_.addHandler("/", this);
  }

  std::string address() override {
    return absl::StrCat(options_.listen.substr(0, options_.listen.rfind(':') + 1),
                        server_.getListeningPorts().at(0));
  }

 private:
  bool handleGet(CivetServer* /*server*/, mg_connection* connection) override {
    const std::string_view path = mg_get_request_info(connection)->local_uri;
    if (path == "/metrics") return Reply(connection, "200 OK", options_.metrics());
    if (path != "/healthz" && path != "/readyz") {
      return Reply(connection, "404 Not Found", "try /metrics, /healthz or /readyz\n");
    }
    const bool ok = path == "/healthz" ? options_.healthy() : options_.ready();
    return Reply(connection, ok ? "200 OK" : "503 Service Unavailable", ok ? "ok\n" : "not ok\n");
  }

  static bool Reply(mg_connection* connection, const char* status, const std::string& body) {
    const std::string reply = absl::StrCat(
        "HTTP/1.1 ", status, "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8",
        "\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
    mg_write(connection, reply.data(), reply.size());
    return true;
  }

  Options options_;
  CivetServer server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpEndpoint>> HttpEndpoint::Create(Options options) {
  const std::string listen = options.listen;
  try {
    return std::make_unique<CivetEndpoint>(std::move(options));
  } catch (const CivetException&) {
    return absl::UnavailableError(absl::StrCat(
        "cannot serve metrics on ", listen, ": it is in use, or is not an address of this host"));
  }
}

}  // namespace lookback
