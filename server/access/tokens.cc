#include "server/access/tokens.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "server/status.h"

namespace lookback {
namespace {

std::string Digest(absl::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Create(const std::string& path) {
  std::unique_ptr<Tokens> tokens(new Tokens());
  if (path.empty()) return tokens;
  const auto load = [path, self = tokens.get()](const std::vector<std::string>& contents) {
    return self->Load(path, contents[0]);
  };
  LOOKBACK_ASSIGN(tokens->watched_, WatchedFiles::Create({{"--token-file", path}}, load));
  return tokens;
}

absl::Status Tokens::Load(const std::string& path, const std::string& text) {
  std::set<std::string> digests;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::string_view token = absl::StripAsciiWhitespace(line);
    if (token.empty() || token[0] == '#') continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid(
          "line %d of --token-file %s has a space or a character outside ASCII; write one token a "
          "line, and save the file as UTF-8",
          number, path);
    }
    digests.insert(Digest(token));
  }
  const std::lock_guard lock(mutex_);
  if (digests.empty() && !digests_) return Invalid("--token-file %s has no token", path);
  if (digests.empty()) spdlog::warn("--token-file {} has no token, so no one may call", path);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::Status Tokens::Check(absl::string_view authorization) const {
  constexpr absl::string_view kScheme = "Bearer ";
  const std::lock_guard lock(mutex_);
  if (!digests_) return absl::OkStatus();
  if (!absl::StartsWithIgnoreCase(authorization, kScheme))
    return absl::UnauthenticatedError("a token is required; send `authorization: Bearer TOKEN`");
  if (digests_->contains(Digest(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())))))
    return absl::OkStatus();
  return absl::UnauthenticatedError("the token is not one of this server's");
}

}  // namespace lookback
