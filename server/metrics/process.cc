#include "server/metrics/process.h"

#include <filesystem>
#include <fstream>
#include <string>

namespace lookback {

ProcessUsage ProcessUsage::Now() {
  ProcessUsage usage;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "Threads:") status >> usage.threads;
    if (word == "VmRSS:" && status >> usage.resident_bytes) usage.resident_bytes *= 1024;
  }
  std::error_code ignored;
  usage.open_files =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
  return usage;
}

}  // namespace lookback
