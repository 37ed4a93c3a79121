#include "server/cpu/marks.h"

#include <array>

#include "server/cpu/bitmap.h"
#include "server/cpu/vectors.h"

namespace lookback::cpu {
namespace {

using BlockBits = std::array<u32, kBlockRows / 32>;

template <class Bit>
u32 WordOf(u64 first, u64 end, Bit bit) {
  u32 word = 0;
  for (u64 row = first; row < std::min(end, first + 32); ++row) word |= u32{bit(row)} << row % 32;
  return word;
}

void FindInside(const Condition& condition, u64 first, u64 end, BlockBits& bits) {
  WithWidth(Width(condition.column.type), [&]<class T>(T) {
    const auto* rows = static_cast<const T*>(condition.column.data);
    const u64 whole = (end - first) / 32;
    VectorInside(condition.test, sizeof(T), rows + first, whole, bits.data());
    if (end % 32 == 0) return;
    bits[whole] =
        WordOf(end / 32 * 32, end, [&](u64 row) { return condition.test.Inside(rows[row]); });
  });
}

void FindChanges(const ColumnView& key, u64 first, u64 end, BlockBits& bits) {
  WithWidth(Width(key.type), [&]<class T>(T) {
    const auto* rows = static_cast<const T*>(key.data);
    const KeyFormat format = KeyFormat::Of(key.type);
    const auto changes = [&](u64 row) {
      return row == 0 || format.Canonical(rows[row - 1]) != format.Canonical(rows[row]);
    };
    const u64 whole = (end - first) / 32;
    bits[0] = WordOf(first, end, changes);
    if (whole > 1) VectorChanges(format, sizeof(T), rows + first + 32, whole - 1, &bits[1]);
    if (end % 32 != 0) bits[whole] = WordOf(end / 32 * 32, end, changes);
  });
}

void MarkKeyChanges(std::span<const ColumnView> keys, u64 rows, u32* bitmap) {
  ForEachBlock(rows, [&](u64, u64 first, u64 end) {
    for (const ColumnView& key : keys) {
      BlockBits bits;
      FindChanges(key, first, end, bits);
      for (u64 word = first / 32; word < CeilDiv(end, 32); ++word) {
        u32 changes = bits[word - first / 32];
        if (key.validity != nullptr) {
          const u32 valid = key.validity[word];
          const u32 previous = valid << 1 | (word == 0 ? ~valid & 1 : key.validity[word - 1] >> 31);
          changes = (changes & valid) | (valid ^ previous);
        }
        bitmap[word] |= changes;
      }
    }
  });
}

void ClearTail(u32* bitmap, u64 rows) {
  if (rows % 32 != 0) bitmap[rows / 32] &= LowBits(static_cast<int>(rows % 32));
}

}  // namespace

void MarkPassing(std::span<const Condition> conditions, u64 rows, u32* bitmap) {
  MarkAll(bitmap, rows);
  ForEachBlock(rows, [&](u64, u64 first, u64 end) {
    for (const Condition& condition : conditions) {
      BlockBits bits;
      FindInside(condition, first, end, bits);
      const u32* validity = condition.column.validity;
      for (u64 word = first / 32; word < CeilDiv(end, 32); ++word) {
        const u32 inside = bits[word - first / 32];
        bitmap[word] &=
            (condition.test.outside ? ~inside : inside) & (validity ? validity[word] : ~0U);
      }
    }
  });
  ClearTail(bitmap, rows);
}

void MarkHeads(const Segments& segments, u64 rows, u32* bitmap) {
  if (!segments.present()) return;
  if (const auto& flags = segments.heads ? segments.heads : segments.tails) {
    const Condition is_true{*flags, RangeTest::True()};
    MarkPassing({&is_true, 1}, rows, bitmap);
  } else {
    std::memset(bitmap, 0, BitmapBytes(rows));
  }
  const auto mark = [&](u64 row) { bitmap[row / 32] |= 1U << row % 32; };
  if (segments.tails) {
    for (u64 word = CeilDiv(rows, 32); word-- > 0;) {
      bitmap[word] = bitmap[word] << 1 | (word == 0 ? 0 : bitmap[word - 1] >> 31);
    }
  } else if (const u64 length = segments.length; length != 0) {
    const u64 into = segments.first_row % length;
    for (u64 row = into == 0 ? 0 : length - into; row < rows; row += std::min(length, rows))
      mark(row);
  } else if (segments.offsets != nullptr) {
    for (u64 i = 0; segments.offsets[i] < rows; ++i) mark(segments.offsets[i]);
  } else if (!segments.keys.empty()) {
    MarkKeyChanges(segments.keys, rows, bitmap);
  }
  ClearTail(bitmap, rows);
}

}  // namespace lookback::cpu
