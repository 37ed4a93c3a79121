#include "client/bench/soak.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <civetweb.h>

#include <algorithm>
#include <future>
#include <random>
#include <regex>
#include <thread>

#include "client/bench/resident.h"

namespace lookback::bench {
namespace {

struct Level {
  const char* name;
  const char* series;  // as a pattern
};
constexpr std::array<Level, 4> kLevels{{{"memory_bytes", "process_resident_memory_bytes"},
                                        {"threads", "process_threads"},
                                        {"open_files", "process_open_fds"},
                                        {"pool_bytes", "lookback_pool_bytes.*\"used\"."}}};
constexpr size_t kPool = 3;
using Levels = std::array<double, kLevels.size()>;

absl::StatusOr<Levels> Scrape(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  char text[4096] = "it is not HOST:PORT";
  mg_connection* const http =
      colon != std::string::npos && absl::SimpleAtoi(address.substr(colon + 1), &port)
          ? mg_download(address.substr(0, colon).c_str(), port, /*use_ssl=*/0, text, sizeof(text),
                        "GET /metrics HTTP/1.0\r\n\r\n")
          : nullptr;
  if (http == nullptr)
    return absl::UnavailableError("cannot read the metrics at " + address + ": " + text);
  std::string page;
  for (int size = 0; (size = mg_read(http, text, sizeof(text))) > 0;) page.append(text, size);
  mg_close_connection(http);
  Levels levels{};
  for (size_t i = 0; i < kLevels.size(); ++i) {
    std::smatch found;
    if (!std::regex_search(page, found,
                           std::regex(std::string("\n") + kLevels[i].series + " (\\S+)")))
      return absl::UnavailableError("the metrics at " + address + " have no " + kLevels[i].series);
    levels[i] = std::stod(found[1]);
  }
  return levels;
}

absl::Status Mix(const Target& target, const std::vector<Workload>& workloads,
                 Clock::time_point end, int seed, Tally& tally) {
  std::mt19937 random(seed);
  absl::Status status;
  while (status.ok() && Clock::now() < end) {
    const Caller caller(target);
    for (int calls = 0; status.ok() && calls < 20 && Clock::now() < end; ++calls) {
      const Workload& workload = workloads[random() % workloads.size()];
      const unsigned way = random() % 8;
      const Clock::time_point soon = Clock::now() + std::chrono::milliseconds(random() % 20);
      status = way < 4   ? caller.Unary(workload, tally)
               : way < 7 ? caller.Stream(workload, soon, /*abandon=*/way == 6, tally)
                         : SortResident(target, caller, 1 + random() % 100'000, tally);
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<Report> Soak(const Target& target, const std::string& metrics, int concurrency,
                            Clock::duration duration) {
  std::vector<Workload> workloads;
  for (const char* operation : {"scan", "reduce_by_key", "compact"}) {
    for (const char* type : {"i8", "i32", "i64", "f32", "f64"}) {
      for (const size_t bytes : {100, 4'000, 300'000, 3'000'000})
        workloads.push_back(MakeWorkload(operation, type, bytes));
    }
  }
  mg_init_library(0);
  const absl::StatusOr<Levels> before = Scrape(metrics);
  if (!before.ok()) return before.status();

  const Clock::time_point start = Clock::now();
  auto load = std::async(std::launch::async, InParallel, concurrency, [&](int seed, Tally& tally) {
    return Mix(target, workloads, start + duration, seed, tally);
  });
  std::array<Levels, 3> peaks{};  // in each third
  while (load.wait_for(duration / 90) != std::future_status::ready) {
    const absl::StatusOr<Levels> now = Scrape(metrics);
    if (!now.ok()) return now.status();
    Levels& peak = peaks[std::min<size_t>(3 * (Clock::now() - start) / duration, 2)];
    for (size_t i = 0; i < peak.size(); ++i) peak[i] = std::max(peak[i], (*now)[i]);
  }
  const absl::StatusOr<Tally> tally = load.get();
  if (!tally.ok()) return tally.status();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const absl::StatusOr<Levels> after = Scrape(metrics);
  if (!after.ok()) return after.status();

  Report report{{{"requests", tally->latencies.size()}, {"refused", tally->refused}}};
  // What the calls of one moment may add to those of another.
  const Levels slack{64 << 20, 2.0 * concurrency + 4, 2.0 * concurrency + 4};
  for (size_t i = 0; i < kLevels.size(); ++i) {
    const std::string name = kLevels[i].name;
    report.figures.emplace_back(name + "_before", (*before)[i]);
    for (size_t third = 0; third < peaks.size(); ++third)
      report.figures.emplace_back(name + "_peak_" + std::to_string(third + 1), peaks[third][i]);
    report.figures.emplace_back(name + "_after", (*after)[i]);
    const bool grows = i == kPool ? (*after)[i] > (*before)[i]
                                  : peaks[2][i] > std::max(peaks[0][i], peaks[1][i]) + slack[i];
    if (grows) report.verdict.Update(absl::FailedPreconditionError(name + " does not level off"));
  }
  return report;
}

}  // namespace lookback::bench
