// What scan and reduce-by-key share: the tile, its aggregate, and the state at each lane's edges.
// The order of operations is that of association.h.
#pragma once

#include "../association.h"
#include "../fold_args.h"
#include "bitmap.cuh"
#include "heads.cuh"
#include "lane_rows.cuh"
#include "skeleton.cuh"

namespace lookback::device {

// `KeySource` is NoKeys or Keys.
template <class Op, class KeySource>
struct Fold {
  using In = typename Op::In;
  using Acc = typename Op::Acc;
  using Out = typename Op::Out;
  using Key = typename KeySource::Key;
  using S = Shape<In>;
  static_assert(sizeof(Out) % sizeof(In) == 0 && 16 % sizeof(Out) == 0,
                "an output row has 1, 2, 4, 8 or 16 bytes, and no fewer than an input row");

  FoldArgs<Op> args;
  KeySource source;
  bool first_is_head;
  bool aligned;

  Fold(const FoldArgs<Op>& fold, const KeySource& keys, bool head)
      : args(fold), source(keys), first_is_head(head) {
    args.seed = args.Fresh();
    aligned = !args.reverse && IsAligned(args.input) && IsAligned(args.weights) &&
              IsAligned(args.validity) && IsAligned(args.heads);
    if constexpr (KeySource::kPresent) aligned = aligned && IsAligned(source.keys);
  }

  u64 tiles() const { return S::Tiles(args.rows); }

  // The aggregate.

  using Agg = Stretch<Acc>;
  struct Digest {
    Acc value;
    u16 tally;
  };
  static constexpr int kDigestBytes = RoundUp(sizeof(Acc), 2) + 2;
  static constexpr bool kInPlace = false;

  LOOKBACK_DEVICE Agg Start() const { return args.Start(); }
  LOOKBACK_DEVICE Agg Combine(const Agg& a, const Agg& b) const { return Join(args.op, a, b); }
  LOOKBACK_DEVICE static Digest Condense(const Agg& agg) {
    return {agg.value, static_cast<u16>(agg.tally)};
  }

  template <int kDepth>
  struct alignas(16) FoldScratch {
    Acc value[Op::kOrderFree ? 1 : 32 * kDepth];
  };

  // Only the tiles from the last one with a head go into the value.
  template <int kDepth>
  LOOKBACK_DEVICE Agg FoldWindow(const Agg& prefix, Window<Digest, kDepth> window,
                                 FoldScratch<kDepth>& scratch) const {
    u32 heads = 0;
    int last_head = -1;
    int last_any = -1;
    Acc headed = prefix.value;
#pragma unroll
    for (int j = 0; j < kDepth; ++j) {
      const u32 tally = window.Holds(j) ? window.at[j].tally : 0;
      heads += tally / 2;
      if (tally > 1) last_head = 32 * j + Lane(), headed = window.at[j].value;
      if (tally & 1) last_any = 32 * j + Lane();
    }
    heads = WarpSum(heads);
    last_head = WarpMax(last_head);
    const bool any = WarpMax(last_any) >= max(last_head, 0) || (heads == 0 && prefix.any());

    window.begin = max(window.begin, last_head + 1);
    const Acc value = Extend(Shuffle(headed, last_head & 31), window, scratch);
    return Agg::Of(value, prefix.heads() + heads, any);
  }

  // The tile. Beside its rows a slot holds a second column if there is one and it fits, or else
  // the bitmaps and the reducers' notes, which finishers would otherwise work out again. What is
  // not in the slot is read from global memory.

  struct Weights {
    In row[S::kTileRows];
  };
  struct Bitmaps {
    TileBits<In> validity, heads;
    Acc value[kTileThreads];
    u32 any[kParts];
    bool unbroken[kParts];
  };
  template <bool kRoomy>
  struct alignas(kLineBytes) Slot {
    static constexpr bool kHasKeys = kRoomy && KeySource::kPresent && sizeof(Key) == sizeof(In) &&
                                     S::kGroups == 1 && sizeof(Acc) <= 16;
    static constexpr bool kHasWeights = kRoomy && Op::kWeighted && !kHasKeys;
    static constexpr bool kHasBits = !kHasKeys && !kHasWeights;

    In row[S::kTileRows];  // past the input's end they are stale, and count as null
    If<kHasKeys, KeyTile<If<kHasKeys, Key, u32>>, If<kHasWeights, Weights, Bitmaps>> side;
  };

  LOOKBACK_DEVICE bool bulk() const { return aligned; }
  LOOKBACK_DEVICE u64 reversed_rows() const { return args.reverse ? args.rows : 0; }

  template <class Slot, class Copy>
  LOOKBACK_DEVICE void Load(Slot& slot, u64 tile, Copy copy) const {
    const u32 count = S::RowsIn(tile, args.rows);
    if constexpr (Op::kReadsRows) copy(slot.row, args.input, tile * S::kTileRows, count);
    if constexpr (Slot::kHasKeys) slot.side.Load(source.keys, tile, args.rows, copy);
    if constexpr (Slot::kHasWeights) {
      if (args.weights) copy(slot.side.row, args.weights, tile * S::kTileRows, count);
    }
    if constexpr (Slot::kHasBits) {
      if (args.reverse) return;
      slot.side.validity.Load(args.validity, tile, args.rows, copy);
      slot.side.heads.Load(args.heads, tile, args.rows, copy);
    }
  }

  template <class Slot, class Report>
  LOOKBACK_DEVICE void Reduce(Slot& slot, Part part, Report report) const {
    const Place<In> place(part, args.rows);
    if (place.PartIsBeyond()) return report(Agg::Of(args.op.Identity(), 0, false));
    if constexpr (Slot::kHasKeys) slot.side.Prepare(part);
    if constexpr (Op::kHasNeutral) {
      if (place.PartLeft() < S::kPartRows) {  // padded, the last part can be bare too
        for (int i = place.PartLeft() + Lane(); i < S::kPartRows; i += 32) {
          slot.row[place.part_first + i] = args.op.Neutral();
        }
        __syncwarp();
      }
    }
    const LaneScan scan = ScanLanes(slot, place);
    const int heads = WarpSum(scan.heads);
    report(Agg::Of(scan.value, heads, scan.any));
    if constexpr (Slot::kHasBits) {
      const u32 any = __ballot_sync(kAllLanes, scan.any);
      slot.side.value[kLanes * part.index + Lane()] = scan.value;
      if (Lane() == 0)
        slot.side.any[part.index] = any, slot.side.unbroken[part.index] = scan.unbroken;
    }
    if constexpr (Slot::kHasKeys) {
      if (KeysMakeRoom(heads)) NoteOverKeys(slot, place, scan, heads);
    }
  }

 protected:
  struct Marks {
    u32 heads;
    u32 valid;
  };

  struct LaneScan {
    Acc value;      // of the part's rows, up to this lane's last
    bool any;       // likewise
    bool headed;    // a head lies in this lane or one below
    int heads;      // in this lane
    bool unbroken;  // no row of the part is a head, null or missing
    Marks first;    // of the lane's first group
  };

  // The states around a lane's rows.
  struct Edges {
    Acc enter;
    Acc exit;
    bool any;  // of `enter`
  };

  template <class Slot>
  LOOKBACK_DEVICE LaneScan ScanLanes(Slot& slot, const Place<In>& place) const {
    LaneScan scan{args.op.Identity(), false, false, 0, true, {0, LowBits(S::kGroupRows)}};
    // A bare part is known to be unbroken without a look at any bit.
    const bool bare = !KeySource::kPresent && !args.validity && !args.heads &&
                      place.PartLeft() >= (Op::kHasNeutral ? 1 : S::kPartRows) &&
                      !(first_is_head && place.PartIsFirst());
#pragma unroll 1
    for (int g = 0; g < S::kGroups; ++g) {
      const auto rows = Group<In>::Read(slot.row + place.InTile(g));
      const auto weights = WeightsOf(slot, place, g);
      const Marks marks = bare ? scan.first : MarksOf(slot, place, g);
      if (g == 0) scan.first = marks;
      if (bare ||
          __all_sync(kAllLanes, marks.heads == 0 && marks.valid == LowBits(S::kGroupRows))) {
        scan.value = AddAll(scan.value, rows, weights);
        scan.any = true;
        continue;
      }
      u32 counted = marks.valid;
      if (marks.heads != 0) {
        counted &= ~0U << (31 - __clz(marks.heads));
        scan.value = args.seed;
        scan.any = args.seeded;
      }
#pragma unroll
      for (int i = 0; i < S::kGroupRows; ++i) {
        scan.value = Add(scan.value, rows, weights, i, counted);
      }
      scan.any |= counted != 0;
      scan.heads += __popc(marks.heads);
      scan.unbroken = false;
    }

    // A lane's value reaches back no further than the nearest lane with a head.
    const u32 headed = __ballot_sync(kAllLanes, scan.heads != 0) << (31 - Lane());
    const int reach = min(__clz(headed), Lane());
    scan.headed = headed != 0;
    scan.any = __clz(__ballot_sync(kAllLanes, scan.any) << (31 - Lane())) <= reach;
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const Acc below = ShuffleUp(scan.value, distance);
      if (distance <= reach) scan.value = args.op.Combine(below, scan.value);
    }
    return scan;
  }

  // A slot with keys has no room for notes. Its reducer makes some, where few of the keys are still
  // needed: it packs those, and leaves its notes behind them. The part's last key stays.
  struct alignas(16) Note {
    Acc value;
    u32 heads;  // with kAny and kUnbroken
    u32 valid;
    static constexpr u32 kAny = 1U << 31, kUnbroken = 1U << 30;
  };
  static constexpr int kNotesOffset = kPartBytes - 16 - kLanes * static_cast<int>(sizeof(Note));

  LOOKBACK_DEVICE bool KeysMakeRoom(int heads) const {
    return !source.output || heads * static_cast<int>(sizeof(Key)) <= kNotesOffset;
  }

  template <class Slot>
  LOOKBACK_DEVICE static Note& NoteOf(Slot& slot, const Place<In>& place) {
    u8* const keys = reinterpret_cast<u8*>(slot.side.rows() + place.part_first);
    return reinterpret_cast<Note*>(keys + kNotesOffset)[Lane()];
  }

  template <class Slot>
  LOOKBACK_DEVICE void NoteOverKeys(Slot& slot, const Place<In>& place, const LaneScan& scan,
                                    int heads) const {
    if (source.output && heads != 0) slot.side.Pack(place.part_first, scan.first.heads);
    __syncwarp();
    const u32 flags = (scan.any ? Note::kAny : 0) | (scan.unbroken ? Note::kUnbroken : 0);
    NoteOf(slot, place) = {scan.value, scan.first.heads | flags, scan.first.valid};
  }

  // What ScanLanes gave the reducer of the part, which has `heads` heads.
  template <class Slot>
  LOOKBACK_DEVICE LaneScan Recall(Slot& slot, Part part, const Place<In>& place, int heads) const {
    LaneScan scan{};
    if constexpr (Slot::kHasBits) {
      scan.value = slot.side.value[kLanes * part.index + Lane()];
      scan.any = (slot.side.any[part.index] >> Lane() & 1) != 0;
      scan.unbroken = slot.side.unbroken[part.index];
      scan.first = {0, LowBits(S::kGroupRows)};
      if (scan.unbroken) return scan;
#pragma unroll 1
      for (int g = S::kGroups - 1; g >= 0; --g) {
        scan.first = MarksOf(slot, place, g);
        scan.heads += __popc(scan.first.heads);
      }
    } else if constexpr (Slot::kHasKeys) {
      if (!KeysMakeRoom(heads)) return ScanLanes(slot, place);
      const Note note = NoteOf(slot, place);
      scan.value = note.value;
      scan.any = (note.heads & Note::kAny) != 0;
      scan.unbroken = (note.heads & Note::kUnbroken) != 0;
      scan.first = {note.heads & LowBits(S::kGroupRows), note.valid};
      scan.heads = __popc(scan.first.heads);
    } else {
      return ScanLanes(slot, place);
    }
    scan.headed = __ballot_sync(kAllLanes, scan.heads != 0) << (31 - Lane()) != 0;
    return scan;
  }

  // Also notes the checkpoint, if it starts this part.
  LOOKBACK_DEVICE Edges EdgesOf(const Place<In>& place, const LaneScan& scan, const Agg& before,
                                const Agg& after) const {
    if (HoldsCheckpoint(place) && Lane() == 0) args.NoteCheckpoint(before, scan.first.heads & 1);
    Acc exit = scan.headed ? scan.value : args.op.Combine(before.value, scan.value);
    if (Lane() == kLanes - 1) exit = after.value;
    const Acc below = ShuffleUp(exit, 1);
    const u32 anys = __ballot_sync(kAllLanes, scan.any || (!scan.headed && before.any()));
    return {Lane() == 0 ? before.value : below, exit,
            ((anys << 1 | before.any()) >> Lane() & 1) != 0};
  }

  LOOKBACK_DEVICE bool HoldsCheckpoint(const Place<In>& place) const {
    return args.summary && place.part_first == 0 && place.tile_first == args.checkpoint_row;
  }

  // Takes row i in, if its bit in `valid` is set. The choice stays off the chain of states.
  LOOKBACK_DEVICE Acc Add(const Acc& state, const Group<In>& rows, const Group<In>& weights, int i,
                          u32 valid = ~0U) const {
    const Op& op = args.op;
    const bool takes = (valid >> i & 1) != 0;
    if constexpr (Op::kHasNeutral) {
      return op.Combine(state, op.Lift(takes ? rows[i] : op.Neutral()));
    } else {
      Acc row;
      if constexpr (Op::kWeighted) {
        row = op.Lift(rows[i], weights[i]);
      } else {
        row = op.Lift(rows[i]);
      }
      return op.Combine(state, takes ? row : op.Identity());
    }
  }

  LOOKBACK_DEVICE Acc AddAll(Acc state, const Group<In>& rows, const Group<In>& weights) const {
    if constexpr (Op::kAddsBytes) {
#pragma unroll
      for (const u32 word : rows.word) state = __dp4a(word, 0x01010101U, state);
    } else {
#pragma unroll
      for (int i = 0; i < S::kGroupRows; ++i) state = Add(state, rows, weights, i);
    }
    return state;
  }

  // For a walk after Recall. It reads nothing that the warp overwrites meanwhile.
  template <class Slot>
  LOOKBACK_DEVICE Marks MarksAgain(Slot& slot, const Place<In>& place, const LaneScan& scan,
                                   int group) const {
    if constexpr (S::kGroups == 1) {
      return scan.first;
    } else {
      return MarksOf(slot, place, group);
    }
  }

  template <class Slot>
  LOOKBACK_DEVICE Group<In> WeightsOf(const Slot& slot, const Place<In>& place, int group) const {
    Group<In> weights{};
    if constexpr (Slot::kHasWeights) {
      weights = Group<In>::Read(slot.side.row + place.InTile(group));
    } else if constexpr (Op::kWeighted) {
      const u32 present = args.weights ? place.Present(group) : 0;
#pragma unroll
      for (int i = 0; i < S::kGroupRows; ++i) {
        weights.Set(i, present >> i & 1 ? args.weights[Stored(place.InInput(group) + i)] : In{});
      }
    }
    return weights;
  }

  // Where a row, counted in the order of the scan, is in memory.
  LOOKBACK_DEVICE u64 Stored(u64 row) const { return args.reverse ? args.rows - 1 - row : row; }

 private:
  template <class Slot>
  LOOKBACK_DEVICE Marks MarksOf(Slot& slot, const Place<In>& place, int group) const {
    const u64 row = place.InInput(group);
    const u32 present = place.Present(group);
    Marks marks{0, ~0U};
    if (Slot::kHasBits && !args.reverse) {
      if constexpr (Slot::kHasBits) {
        if (args.validity) marks.valid = slot.side.validity.Read(place.InTile(group));
        if (args.heads) marks.heads = slot.side.heads.Read(place.InTile(group));
      }
    } else {
      if (args.validity) marks.valid = GlobalBits(args.validity, row, args.rows);
      // Backwards, a segment starts on the row that is stored before a head.
      if (args.heads) marks.heads = GlobalBits(args.heads, row, args.rows + 1);
    }
    if constexpr (Slot::kHasKeys) {
      const auto keys = Group<Key>::Read(slot.side.rows() + place.InTile());
      marks.heads = slot.side.Changes(place.part_first, keys, source.equal);
    } else if constexpr (KeySource::kPresent) {
      marks.heads = GlobalChanges(row, __popc(present));
    }
    if (row == 0) marks.heads = (marks.heads & ~1U) | first_is_head;
    return {marks.heads & present, marks.valid & present};
  }

  LOOKBACK_DEVICE u32 GlobalBits(const u32* bitmap, u64 row, u64 end) const {
    const u32 bits = ReadBits(bitmap, args.rows, args.reverse ? end - row - 32 : row);
    return args.reverse ? __brev(bits) : bits;
  }

  LOOKBACK_DEVICE u32 GlobalChanges(u64 row, int count) const {
    if (count == 0) return 0;
    u32 changes = 0;
    Key previous = source.keys[Stored(row == 0 ? 0 : row - 1)];
#pragma unroll 7
    for (int i = 0; i < count; ++i) {
      const Key key = source.keys[Stored(row + i)];
      if (!source.equal(previous, key)) changes |= 1U << i;
      previous = key;
    }
    return changes;
  }

  template <int kDepth>
  LOOKBACK_DEVICE Acc Extend(Acc value, const Window<Digest, kDepth>& window,
                             FoldScratch<kDepth>& scratch) const {
    const auto combine = [&](const Acc& a, const Acc& b) { return args.op.Combine(a, b); };
    if constexpr (Op::kOrderFree) {
      Acc mine = args.op.Identity();
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        if (window.Holds(j)) mine = combine(mine, window.at[j].value);
      }
      return combine(value, WarpReduce(mine, combine));
    } else {
      // Through shared memory, where one load brings what would take four shuffles.
      constexpr int kStep = sizeof(Acc) <= 8 ? 16 : 8;
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        scratch.value[32 * j + Lane()] = window.Holds(j) ? window.at[j].value : args.op.Identity();
      }
      __syncwarp();
#pragma unroll 1
      for (int step = window.begin / kStep; step * kStep < window.end; ++step) {
#pragma unroll
        for (int i = 0; i < kStep; ++i) value = combine(value, scratch.value[step * kStep + i]);
      }
      __syncwarp();
      return value;
    }
  }
};

}  // namespace lookback::device
