#include "tests/support/cells.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lookback::testing {
namespace {

struct Layout {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  u64 top_exponent() const { return (u64{1} << exponent_bits) - 1; }
  u64 one() const { return u64{1} << fraction_bits; }
  u64 sign() const { return one() << exponent_bits; }
};

Layout LayoutOf(Type type) {
  if (type == Type::kFloat16) return {5, 10};
  if (type == Type::kBfloat16) return {8, 7};
  return type == Type::kFloat32 ? Layout{8, 23} : Layout{11, 52};
}

std::string Show(const Column& column, u64 row) {
  const u64 bits = column.BitsAt(row);
  return absl::StrFormat("%s%.20g (%#x)", column.IsNull(row) ? "null over " : "",
                         ValueOf(bits, column.type), bits);
}

}  // namespace

Number ValueOf(u64 bits, Type type) {
  const int unused = 64 - 8 * Width(type);
  if (type == Type::kBool) return bits != 0 ? 1 : 0;
  if (Info(type).kind == Kind::kUnsigned) return bits;
  if (Info(type).kind == Kind::kSigned) return static_cast<i64>(bits << unused) >> unused;
  const Layout layout = LayoutOf(type);
  const u64 exponent = bits / layout.one() & layout.top_exponent();
  const u64 fraction = bits % layout.one();
  Number size = fraction == 0 ? INFINITY : NAN;
  if (exponent != layout.top_exponent()) {
    size =
        std::ldexp(static_cast<double>(fraction + (exponent == 0 ? 0 : layout.one())),
                   std::max(static_cast<int>(exponent), 1) - layout.bias() - layout.fraction_bits);
  }
  return (bits & layout.sign()) != 0 ? -size : size;
}

u64 BitsOf(Number value, Type type) {
  if (!IsFloat(type)) {
    const u64 bits = value < 0 ? static_cast<i64>(value) : static_cast<u64>(value);
    return bits & ~u64{0} >> (64 - 8 * Width(type));
  }
  const Layout layout = LayoutOf(type);
  const u64 infinity = layout.top_exponent() * layout.one();
  if (std::isnan(value)) return infinity + layout.one() / 2;
  const u64 sign = std::signbit(value) ? layout.sign() : 0;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - layout.bias());
  if (exponent > layout.bias()) return sign | infinity;
  const auto steps =
      static_cast<u64>(std::llrint(std::scalbn(std::abs(value), layout.fraction_bits - exponent)));
  return sign | ((exponent + layout.bias() - 1) * layout.one() + steps);
}

Cells CellsOf(const Column& column) {
  Cells cells(column.rows);
  for (u64 row = 0; row < column.rows; ++row) {
    if (!column.IsNull(row)) cells[row] = column.BitsAt(row);
  }
  return cells;
}

Column FromCells(const std::string& name, Type type, const Cells& cells, u64 null_bits) {
  const size_t bracket = name.find('[');
  Column column{name.substr(0, bracket),
                bracket == std::string::npos ? -1 : std::stoi(name.substr(bracket + 1)), type,
                cells.size()};
  const size_t width = Width(type);
  std::string rows(cells.size() * width, '\0');
  if (std::ranges::find(cells, Cell()) != cells.end())
    column.validity.resize((cells.size() + 7) / 8);
  for (size_t row = 0; row < cells.size(); ++row) {
    const u64 bits = cells[row].value_or(null_bits);
    std::memcpy(&rows[row * width], &bits, width);
    if (cells[row] && !column.validity.empty()) {
      column.validity[row / 8] = static_cast<char>(column.validity[row / 8] | 1 << row % 8);
    }
  }
  column.data = std::move(rows);
  return column;
}

Column Make(const std::string& name, Type type, const std::vector<std::optional<Number>>& values) {
  Cells cells;
  for (const auto& value : values) cells.push_back(value ? Cell(BitsOf(*value, type)) : kNull);
  return FromCells(name, type, cells);
}

std::string Difference(const Table& actual, const Table& expected) {
  if (actual.size() != expected.size())
    return absl::StrFormat("%d columns, not %d", actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const Column& got = actual[i];
    const Column& want = expected[i];
    if (got.Name() != want.Name() || got.type != want.type || got.rows != want.rows) {
      return absl::StrFormat("%s of %d %s, not %s of %d %s", got.Name(), got.rows,
                             Info(got.type).name, want.Name(), want.rows, Info(want.type).name);
    }
    if (got.data == want.data && got.validity == want.validity) continue;
    for (u64 row = 0; row < got.rows; ++row) {
      if (got.IsNull(row) == want.IsNull(row) && got.BitsAt(row) == want.BitsAt(row)) continue;
      return absl::StrFormat("row %d of %s is %s, not %s", row, got.Name(), Show(got, row),
                             Show(want, row));
    }
    return got.Name() + " has stray bytes or bits";
  }
  return "";
}

}  // namespace lookback::testing
