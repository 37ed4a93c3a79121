#pragma once

#include "kernels/row_tests.h"
#include "server/engine/scalar.h"

namespace lookback {

// With the numbers of the wire contract.
enum class Comparison : u8 {
  kEqual = 1,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kNotNull,
  kNotNan,
};

constexpr bool TakesOperand(Comparison comparison) { return comparison < Comparison::kNotNull; }

// The test that the rows of `type` pass where `row comparison operand` holds.
RangeTest MakeTest(Type type, Comparison comparison, const Scalar& operand);

}  // namespace lookback
