// lookback-bench: loads a server, checks its results, and reports its speed beside a bare echo's.
#include <absl/strings/str_format.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <iostream>

#include "client/bench/echo.h"
#include "client/bench/load.h"
#include "client/bench/report.h"
#include "client/bench/resident.h"
#include "client/bench/soak.h"

namespace lookback::bench {
namespace {

struct Flags {
  Target target{"127.0.0.1:50051"};
  std::string operation = "scan";
  std::string type = "i64";
  size_t bytes = 1 << 20;
  bool unary = false;
  bool resident = false;
  int concurrency = 1;
  Clock::duration duration = std::chrono::seconds(5);
  std::string soak;
  bool json = false;
  grpc::SslCredentialsOptions tls;
};

void Declare(CLI::App& app, Flags& flags) {
  app.option_defaults()->always_capture_default();
  app.add_option("--address", flags.target.address, "The server")->envname("LOOKBACK_ADDRESS");
  auto* const operation = app.add_option("--operation", flags.operation)
                              ->check(CLI::IsMember({"scan", "reduce_by_key", "compact"}));
  auto* const type = app.add_option("--type", flags.type)
                         ->check(CLI::IsMember({"i8", "i16", "i32", "i64", "f32", "f64"}));
  app.add_option("--size", flags.bytes, "Of the rows in one message")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::Range(size_t{32}, size_t{64} << 30));
  app.add_flag("--unary", flags.unary, "One call for each message, instead of a stream");
  app.add_flag("--resident", flags.resident, "Scans a column of i64 that stays on the server")
      ->excludes(operation, type);
  app.add_option("--concurrency", flags.concurrency, "Clients, each with its own connection")
      ->check(CLI::Range(1, 4096));
  app.add_option_function<std::string>(
         "--duration",
         [&](const std::string& text) {
           absl::Duration time;
           if (!absl::ParseDuration(text, &time) || time < absl::Milliseconds(1) ||
               time > absl::Hours(1000))
             throw CLI::ValidationError("--duration", "'" + text + "' is not a time such as 5s");
           flags.duration = absl::ToChronoNanoseconds(time);
         },
         "For the server, and then again for the echo")
      ->default_str("5s");
  app.add_option("--soak", flags.soak, "Runs mixed load instead, and watches the metrics here")
      ->type_name("HOST:PORT");
  app.add_flag("--json", flags.json, "Prints JSON instead of a table");
  app.add_option("--token", flags.target.token, "A bearer token")->envname("LOOKBACK_TOKEN");
  const auto add_pem = [&](const char* name, std::string& pem, const char* help) {
    const auto read = [&pem](const std::string& path) {
      std::getline(std::ifstream(path), pem, '\0');
    };
    return app.add_option_function<std::string>(name, read, help)->check(CLI::ExistingFile);
  };
  auto* const ca = add_pem("--tls-ca", flags.tls.pem_root_certs, "Uses TLS, and trusts these");
  app.add_option("--tls-name", flags.target.tls_name,
                 "The name in the server's certificate, if it is not the address's")
      ->needs(ca);
  auto* const key = add_pem("--tls-key", flags.tls.pem_private_key, "The client's private key");
  add_pem("--tls-cert", flags.tls.pem_cert_chain, "The client's certificate")->needs(ca, key);
}

// Gives gigabytes a second, and the median and the 99th percentile in microseconds. With no
// workload, the rows are resident.
absl::StatusOr<std::array<double, 3>> Measure(const Flags& flags, const Target& target,
                                              const Workload* workload, Tally& all) {
  const Clock::time_point end = Clock::now() + flags.duration;
  const size_t bytes = workload != nullptr ? workload->bytes : flags.bytes;
  const auto tally = InParallel(flags.concurrency, [&](int, Tally& mine) {
    const Caller caller(target);
    absl::Status status;
    do {
      status =
          workload == nullptr ? ScanResident(target, caller, bytes / sizeof(int64_t), end, mine)
          : flags.unary || flags.resident ? caller.Unary(*workload, mine)
                                          : caller.Stream(*workload, end, /*abandon=*/false, mine);
    } while (status.ok() && Clock::now() < end);
    return status;
  });
  if (!tally.ok()) return tally.status();
  all = *tally;
  std::vector<double>& times = all.latencies;
  if (times.empty()) return absl::ResourceExhaustedError("the server refused every call");
  std::ranges::sort(times);
  return std::array{1e-9 * static_cast<double>(times.size() * bytes) / all.seconds,
                    1e6 * times[times.size() / 2], 1e6 * times[times.size() * 99 / 100]};
}

absl::StatusOr<Report> Compare(const Flags& flags, const std::string& echo_address) {
  constexpr size_t kHandleBytes = 64, kLargestMessage = 1 << 30;
  const size_t bytes = flags.resident ? kHandleBytes : flags.bytes;
  if (bytes > kLargestMessage)
    return absl::InvalidArgumentError("--size is above 1GiB, the largest message; use --resident");
  const Workload workload = MakeWorkload(flags.operation, flags.type, bytes);
  const Workload echoed = MakeEcho(workload.bytes);
  Tally tally, echo_tally;
  const auto ours = Measure(flags, flags.target, flags.resident ? nullptr : &workload, tally);
  if (!ours.ok()) return ours.status();
  const auto echo = Measure(flags, {echo_address}, &echoed, echo_tally);
  if (!echo.ok()) return echo.status();

  const auto requests = static_cast<double>(tally.latencies.size());
  Report report{{{"requests", requests}, {"refused", tally.refused}}};
  const std::string names[] = {"gb_per_second", "p50_us", "p99_us"};
  for (size_t i = 0; i < ours->size(); ++i) {
    report.figures.emplace_back(names[i], (*ours)[i]);
    if (flags.resident && i == 0) continue;  // the echo moves only a handle's worth
    report.figures.emplace_back("echo_" + names[i], (*echo)[i]);
    report.figures.emplace_back(names[i] + "_over_echo", (*ours)[i] / (*echo)[i]);
  }
  for (size_t i = 0; i < Tally::kStages.size(); ++i) {
    report.figures.emplace_back(absl::StrFormat("server_%s_us", Tally::kStages[i]),
                                1e6 * tally.stage_seconds[i] / requests);
  }
  return report;
}

absl::Status Run(Flags& flags) {
  const absl::StatusOr<std::string> echo = flags.soak.empty() ? StartEcho() : "";
  if (!echo.ok()) return echo.status();
  if (!flags.tls.pem_root_certs.empty()) flags.target.credentials = grpc::SslCredentials(flags.tls);
  const absl::StatusOr<Report> report =
      flags.soak.empty() ? Compare(flags, *echo)
                         : Soak(flags.target, flags.soak, flags.concurrency, flags.duration);
  if (!report.ok()) return report.status();
  std::string text;
  google::protobuf::Struct object;
  for (const auto& [name, value] : report->figures) {
    (*object.mutable_fields())[name].set_number_value(value);
    if (!flags.json)
      absl::StrAppendFormat(&text, "%-26s %14.*f\n", name,
                            value < 100 && value != std::floor(value) ? 3 : 0, value);
  }
  if (flags.json && google::protobuf::util::MessageToJsonString(object, &text).ok()) text += '\n';
  std::cout << text;
  return report->verdict;
}

}  // namespace
}  // namespace lookback::bench

int main(int argc, char** argv) try {
  // lookbackd's tuning, or better, which the echo server inherits.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#if GRPC_CPP_VERSION_MINOR <= 51
  setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", /*replace=*/0);
#endif
  lookback::bench::Flags flags;
  CLI::App app("Loads a Lookback server, and checks its results.", "lookback-bench");
  lookback::bench::Declare(app, flags);
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = lookback::bench::Run(flags);
  if (!status.ok()) std::cerr << "lookback-bench: " << status << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "lookback-bench: " << error.what() << '\n';
  return 1;
}
