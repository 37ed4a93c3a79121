#pragma once

#include <absl/strings/str_format.h>

#include <random>
#include <string>

namespace lookback {

// Hexadecimal digits that no client can guess.
inline std::string RandomId(int bits) {
  thread_local std::random_device random("/dev/urandom");
  std::string hex;
  for (; bits > 0; bits -= 32) absl::StrAppendFormat(&hex, "%08x", random());
  return hex;
}

}  // namespace lookback
