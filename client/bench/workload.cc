#include "client/bench/workload.h"

#include <algorithm>
#include <random>

#include "lookback/client.h"

namespace lookback::bench {
namespace {

using client::ToColumn;
using google::protobuf::Message;

template <class T>
std::string Bytes(const std::vector<T>& rows) {
  return ToColumn(rows).data();
}

template <class Response, class Columns>
Workload Describe(const char* method, const Message& request, size_t bytes, Columns columns,
                  std::vector<std::string> expected) {
  const grpc::Slice slice(request.SerializeAsString());
  const auto read = [columns](const Message& message) {
    const auto& response = static_cast<const Response&>(message);
    return Answer{columns(response), response.stats()};
  };
  return {method, {&slice, 1}, bytes, &Response::default_instance(), read, std::move(expected)};
}

// Small whole numbers, whose sums are exact in every type. The first is 1.
template <class T>
std::vector<T> SmallNumbers(size_t rows) {
  std::mt19937 random(rows);
  std::vector<T> numbers(std::max<size_t>(rows, 2), 1);
  std::generate(numbers.begin() + 1, numbers.end(),
                [&] { return static_cast<int>(random() % 15) - 7; });
  return numbers;
}

std::vector<const std::string*> OutputOf(const v1::ScanResponse& response) {
  return {&response.output().data()};
}

template <class T>
Workload Scan(size_t bytes) {
  std::vector<T> sums = SmallNumbers<T>(bytes / sizeof(T));
  sums.back() = 0;  // so that the next message starts afresh
  std::vector<T> input(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) input[i] = sums[i] - (i == 0 ? 0 : sums[i - 1]);
  v1::ScanRequest request;
  *request.mutable_input() = ToColumn(input);
  request.set_op(v1::OPERATOR_SUM);
  request.set_output_type(request.input().type());
  return Describe<v1::ScanResponse>("Scan", request, input.size() * sizeof(T), OutputOf,
                                    {Bytes(sums)});
}

// Runs of 16 rows. The last key is unlike any other, so no run crosses into the next message.
template <class T>
Workload ReduceByKey(size_t bytes) {
  const std::vector<T> values = SmallNumbers<T>(bytes / sizeof(T) / 2);
  std::vector<T> keys(values.size()), run_keys, sums;
  for (size_t i = 0; i < keys.size(); ++i) {
    keys[i] = i + 1 == keys.size() ? -1 : static_cast<int>(i / 16 % 100);
    if (i == 0 || keys[i] != keys[i - 1]) {
      run_keys.push_back(keys[i]);
      sums.push_back(0);
    }
    sums.back() += values[i];
  }
  v1::ReduceByKeyRequest request;
  *request.add_keys() = ToColumn(keys);
  *request.add_values() = ToColumn(values);
  v1::Aggregate& sum = *request.add_aggregates();
  sum.set_op(v1::OPERATOR_SUM);
  sum.set_output_type(request.values(0).type());
  const auto columns = [](const v1::ReduceByKeyResponse& response) {
    std::vector<const std::string*> data;
    for (const v1::Column& column : response.keys()) data.push_back(&column.data());
    for (const v1::Column& column : response.results()) data.push_back(&column.data());
    return data;
  };
  return Describe<v1::ReduceByKeyResponse>("ReduceByKey", request, 2 * keys.size() * sizeof(T),
                                           columns, {Bytes(run_keys), Bytes(sums)});
}

template <class T>
Workload Compact(size_t bytes) {
  std::vector<T> rows = SmallNumbers<T>(bytes / sizeof(T));
  v1::CompactRequest request;
  *request.add_columns() = ToColumn(rows);
  v1::Predicate& positive = *request.add_predicates();
  positive.set_comparison(v1::COMPARISON_GREATER);
  positive.mutable_operand()->set_int_value(0);
  std::erase_if(rows, [](T row) { return row <= 0; });
  const auto columns = [](const v1::CompactResponse& response) {
    std::vector<const std::string*> data;
    for (const v1::Column& column : response.columns()) data.push_back(&column.data());
    return data;
  };
  return Describe<v1::CompactResponse>("Compact", request, request.columns(0).data().size(),
                                       columns, {Bytes(rows)});
}

template <class T>
Workload Make(const std::string& operation, size_t bytes) {
  if (operation == "scan") return Scan<T>(bytes);
  return operation == "compact" ? Compact<T>(bytes) : ReduceByKey<T>(bytes);
}

}  // namespace

Workload MakeWorkload(const std::string& operation, const std::string& type, size_t bytes) {
  if (type == "i8") return Make<int8_t>(operation, bytes);
  if (type == "i16") return Make<int16_t>(operation, bytes);
  if (type == "i32") return Make<int32_t>(operation, bytes);
  if (type == "i64") return Make<int64_t>(operation, bytes);
  return type == "f32" ? Make<float>(operation, bytes) : Make<double>(operation, bytes);
}

Workload MakeEcho(size_t bytes) {
  v1::ScanRequest request;
  *request.mutable_input() = ToColumn(SmallNumbers<int8_t>(bytes));
  return Describe<v1::ScanResponse>("Scan", request, bytes, OutputOf, {request.input().data()});
}

}  // namespace lookback::bench
