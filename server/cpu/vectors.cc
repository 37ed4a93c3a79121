#include "server/cpu/vectors.h"

#include "server/cpu/bitmap.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/cpu/vectors.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lookback::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::CappedTag<T, 32>;

template <class T>
HWY_INLINE u32 BitsOf(Tag<T> tag, hn::Mask<Tag<T>> mask) {
  u64 bits = 0;
  hn::StoreMaskBits(tag, mask, reinterpret_cast<u8*>(&bits));
  return static_cast<u32>(bits);
}

template <class T>
void Inside(const RangeTest& test, const T* rows, u64 words, u32* bits) {
  const Tag<T> tag;
  const auto low = hn::Set(tag, static_cast<T>(test.low));
  const auto span = hn::Set(tag, static_cast<T>(test.span));
  const auto magnitude = hn::Set(tag, static_cast<T>(test.magnitude));
  const auto top = hn::Set(tag, static_cast<T>(T{1} << (8 * sizeof(T) - 1)));
  for (u64 word = 0; word < words; ++word, rows += 32) {
    u32 beyond = 0;
    for (size_t i = 0; i < 32; i += hn::Lanes(tag)) {
      const auto row = hn::LoadU(tag, rows + i);
      const auto ordered = hn::Xor(row, hn::IfThenElseZero(hn::TestBit(row, top), magnitude));
      beyond |= BitsOf<T>(tag, hn::Gt(hn::Sub(ordered, low), span)) << i;
    }
    bits[word] = ~beyond;
  }
}

template <class T>
HWY_INLINE hn::Vec<Tag<T>> Canonical(Tag<T> tag, const KeyFormat& format, const T* rows) {
  const auto row = hn::LoadU(tag, rows);
  const auto magnitude = hn::Set(tag, static_cast<T>(format.magnitude));
  const auto size = hn::And(row, magnitude);
  return hn::IfThenElse(hn::Gt(size, hn::Set(tag, static_cast<T>(format.largest))), magnitude,
                        hn::IfThenZeroElse(hn::Eq(size, hn::Zero(tag)), row));
}

template <class T>
void Changes(KeyFormat format, const T* rows, u64 words, u32* bits) {
  const Tag<T> tag;
  for (u64 word = 0; word < words; ++word, rows += 32) {
    u32 equal = 0;
    for (size_t i = 0; i < 32; i += hn::Lanes(tag)) {
      const auto previous = Canonical<T>(tag, format, rows + i - 1);
      equal |= BitsOf<T>(tag, hn::Eq(previous, Canonical<T>(tag, format, rows + i))) << i;
    }
    bits[word] = ~equal;
  }
}

template <class T>
void Pack(const T* rows, const u32* bits, u64 words, T* output, u64 count) {
  const T* const end = output + count;
  for (u64 word = 0; word < words; ++word, rows += 32) {
    u32 flags = bits[word];
    // Every row is stored, and only a kept one stays. That takes no branch, and beats Highway 1.0's
    // Compress, whose table GCC builds anew on each call. It may write one row beyond the last.
    if (end - output > 32 && std::popcount(flags) > 6) {
#pragma GCC unroll 32
      for (int i = 0; i < 32; ++i) {
        *output = rows[i];
        output += flags >> i & 1;
      }
      continue;
    }
    for (; flags != 0; flags &= flags - 1) *output++ = rows[std::countr_zero(flags)];
  }
}

void InsideAny(const RangeTest& test, int width, const void* rows, u64 words, u32* bits) {
  WithWidth(width, [&]<class T>(T) { Inside(test, static_cast<const T*>(rows), words, bits); });
}

void ChangesAny(const KeyFormat& format, int width, const void* rows, u64 words, u32* bits) {
  WithWidth(width, [&]<class T>(T) { Changes(format, static_cast<const T*>(rows), words, bits); });
}

void PackAny(int width, const void* rows, const u32* bits, u64 words, void* output, u64 count) {
  WithWidth(width, [&]<class T>(T) {
    Pack(static_cast<const T*>(rows), bits, words, static_cast<T*>(output), count);
  });
}

u64 CountAny(const u32* bits, u64 words) {
  u64 count = 0;
  for (u64 word = 0; word < words; ++word) count += std::popcount(bits[word]);
  return count;
}

}  // namespace lookback::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lookback::cpu {

HWY_EXPORT(InsideAny);
HWY_EXPORT(ChangesAny);
HWY_EXPORT(PackAny);
HWY_EXPORT(CountAny);

void VectorInside(const RangeTest& test, int width, const void* rows, u64 words, u32* bits) {
  HWY_DYNAMIC_DISPATCH(InsideAny)(test, width, rows, words, bits);
}

void VectorChanges(const KeyFormat& format, int width, const void* rows, u64 words, u32* bits) {
  HWY_DYNAMIC_DISPATCH(ChangesAny)(format, width, rows, words, bits);
}

void VectorPack(int width, const void* rows, const u32* bits, u64 words, void* output, u64 count) {
  HWY_DYNAMIC_DISPATCH(PackAny)(width, rows, bits, words, output, count);
}

u64 VectorCount(const u32* bits, u64 words) { return HWY_DYNAMIC_DISPATCH(CountAny)(bits, words); }

}  // namespace lookback::cpu
#endif
