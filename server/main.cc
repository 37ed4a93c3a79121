// lookbackd: one server on one device.
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <csignal>

#include "server/cpu/cpu_backend.h"
#include "server/cuda/cuda_backend.h"
#include "server/flags.h"
#include "server/metrics/http_endpoint.h"
#include "server/metrics/metrics.h"
#include "server/rpc/server.h"
#include "server/status.h"

namespace lookback {
namespace {

absl::StatusOr<Backend> CreateBackend(const Flags& flags) {
  if (flags.device == "cpu") return CreateCpuBackend(flags.pool_bytes);
  const int index = flags.device.starts_with("cuda:") ? std::stoi(flags.device.substr(5)) : 0;
  absl::StatusOr<Backend> gpu = CreateCudaBackend({index, flags.pool_bytes});
  if (flags.device != "auto" || !absl::IsNotFound(gpu.status())) return gpu;
  spdlog::warn("using the CPU: {}", std::string(gpu.status().message()));
  return CreateCpuBackend(flags.pool_bytes);
}

absl::Status Serve(const Flags& flags) {
  // Blocked before any thread starts, so that only the wait below receives them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  LOOKBACK_ASSIGN(Backend backend, CreateBackend(flags));
  spdlog::info("device {} ({}) with a pool of {}", backend.id, backend.name,
               FormatBytes(backend.pool_bytes));
  const auto lost = backend.lost;
  LOOKBACK_ASSIGN(const auto server, Server::Create(flags.server, std::move(backend)));
  std::atomic<bool> draining = false;
  LOOKBACK_ASSIGN(const auto http,
                  HttpEndpoint::Create({.listen = flags.metrics_listen,
                                        .metrics = [&] { return server->metrics().Scrape(); },
                                        .healthy = [&] { return !*lost; },
                                        .ready = [&] { return !*lost && !draining; }}));
  spdlog::info("serving gRPC on {} and metrics on {}", server->address(), http->address());

  const timespec poll{.tv_nsec = 100'000'000};
  while (!*lost && sigtimedwait(&signals, nullptr, &poll) < 0) {
  }
  draining = true;
  spdlog::info("draining");
  server->Drain(flags.drain_timeout);
  return *lost ? absl::UnavailableError("the device is lost") : absl::OkStatus();
}

}  // namespace
}  // namespace lookback

int main(int argc, char** argv) {
  const auto flags = lookback::ParseFlags(argc, argv);
  const auto* parsed = std::get_if<lookback::Flags>(&flags);
  if (parsed == nullptr) return *std::get_if<int>(&flags);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("lookbackd"));
  // Messages of a few MiB come and go all the time. Reuse their pages instead of faulting them in.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  const absl::Status status = lookback::Serve(*parsed);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
}
