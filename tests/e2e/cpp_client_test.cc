// The C++ client against a server on loopback.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "lookback/client.h"
#include "server/cpu/cpu_backend.h"
#include "server/rpc/server.h"

namespace lookback::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Most requests here are far larger than a message may be, so they pass only if they are cut.
class ClientTest : public ::testing::Test {
 protected:
  std::unique_ptr<Server> server_ = *Server::Create(
      {.listen = "127.0.0.1:0", .max_message_bytes = 256 << 10}, *CreateCpuBackend(16 << 20));
  Client client_{server_->address(), {.chunk_bytes = 100'000}};
};

std::vector<i32> Counting(int rows) {
  std::vector<i32> counting(rows);
  std::iota(counting.begin(), counting.end(), 0);
  return counting;
}

TEST_F(ClientTest, SendsASmallScanWhole) {
  v1::ScanRequest request;
  *request.mutable_input() = ToColumn(std::vector{1.5, 2.0, 3.0});
  request.set_op(v1::OPERATOR_SUM);
  request.set_reverse(true);
  const auto response = client_.Scan(request);
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_THAT(*ToVector<double>(response->output()), ElementsAre(6.5, 5, 3));
  EXPECT_FALSE(ToVector<float>(response->output()).ok());
}

// More than flow control will buffer, so it would stall if it did not read while it writes.
TEST_F(ClientTest, StreamsALargeScan) {
  const std::vector<i32> rows = Counting(10'000'003);
  std::vector<i64> expected(rows.size());
  std::inclusive_scan(rows.begin(), rows.end(), expected.begin(), std::plus(), i64{0});
  v1::ScanRequest request;
  *request.mutable_input() = ToColumn(rows);
  request.set_op(v1::OPERATOR_SUM);
  const auto response = client_.Scan(request);
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_TRUE(*ToVector<i64>(response->output()) == expected);
  EXPECT_EQ(response->total().int_value(), expected.back());
  EXPECT_EQ(response->stats().rows(), rows.size());
}

TEST_F(ClientTest, JoinsNullsAtAnyBit) {
  constexpr int kRows = 300'000, kFirstKept = 3, kNullByte = 20'000;
  v1::CompactRequest request;
  *request.add_columns() = ToColumn(Counting(kRows));
  *request.add_columns() = ToColumn(Counting(kRows));
  std::string& validity = *request.mutable_columns(1)->mutable_validity();
  validity.assign(kRows / 8, '\xff');
  validity[kNullByte] = '\xfe';
  v1::Predicate& predicate = *request.add_predicates();
  predicate.set_comparison(v1::COMPARISON_GREATER_EQUAL);
  predicate.mutable_operand()->set_int_value(kFirstKept);
  const auto response = client_.Compact(request);
  ASSERT_TRUE(response.ok()) << response.status();
  ASSERT_EQ(response->count(), kRows - kFirstKept);
  std::vector<size_t> nulls;
  for (size_t row = 0; row < response->count(); ++row) {
    if (IsNull(response->columns(1), row)) nulls.push_back(row);
  }
  EXPECT_THAT(nulls, ElementsAre(8 * kNullByte - kFirstKept));
}

TEST_F(ClientTest, JoinsRunsThatSpanMessages) {
  std::vector<i64> keys(250'000, 7);
  std::fill(keys.begin() + 100'001, keys.end(), -2);
  v1::ReduceByKeyRequest request;
  *request.add_keys() = ToColumn(keys);
  request.add_aggregates()->set_op(v1::OPERATOR_SIZE);
  const auto response = client_.ReduceByKey(request);
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_THAT(*ToVector<i64>(response->keys(0)), ElementsAre(7, -2));
  EXPECT_THAT(*ToVector<i64>(response->results(0)), ElementsAre(100'001, 149'999));
}

TEST_F(ClientTest, ReportsAStreamsError) {
  v1::ScanRequest request;
  *request.mutable_input() = ToColumn(Counting(5'000'000));
  const absl::Status status = client_.Scan(request).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  EXPECT_THAT(std::string(status.message()), HasSubstr("op is required"));
  EXPECT_EQ(client_.GetServerInfo()->devices(0).id(), "cpu");
}

}  // namespace
}  // namespace lookback::client
