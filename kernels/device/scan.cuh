// Scan: each row's output is the state after it, or before it.
#pragma once

#include "flush.cuh"
#include "fold.cuh"

namespace lookback::device {

template <class Op, class KeySource = NoKeys>
struct Scan : Fold<Op, KeySource> {
  using Base = Fold<Op, KeySource>;
  using Base::args;
  using typename Base::Acc;
  using typename Base::Agg;
  using typename Base::In;
  using typename Base::Marks;
  using typename Base::Out;
  using typename Base::S;

  explicit Scan(const FoldArgs<Op>& fold, const KeySource& keys = {})
      : Base(fold, keys, /*head=*/!fold.has_carry) {}

  // The output is staged over the part's input. A wider output takes several rounds, in each of
  // which some of the lanes walk their rows.
  template <class Slot>
  LOOKBACK_DEVICE void Finish(Slot& slot, Part part, const Agg& before, const Agg& after) const {
    constexpr int kRounds = sizeof(Out) / sizeof(In);
    constexpr int kRoundLanes = kLanes / kRounds;
    constexpr int kRoundRows = kRoundLanes * S::kLaneRows;
    const Place<In> place(part, args.rows);
    if (place.PartIsBeyond()) return;
    const auto scan = this->ScanLanes(slot, place);
    const auto edges = this->EdgesOf(place, scan, before, after);
    const bool unbroken = scan.unbroken && before.any();
    auto rows = LaneRows<In>::Read(slot.row + place.InTile());
    Out* const stage = reinterpret_cast<Out*>(slot.row + place.part_first);
    Carry<Acc> state{edges.enter, edges.any};

#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      __syncwarp();
      if (Lane() / kRoundLanes == round) {
        rows.Consume([&](int g, const Group<In>& group) {
          const Walk walk{group, this->WeightsOf(slot, place, g),
                          stage + Lane() % kRoundLanes * S::kLaneRows + g * S::kGroupRows,
                          g == S::kGroups - 1 && place.LaneIsFull(), edges.exit};
          if (unbroken) {
            WalkGroup<true>(walk, state.value, {}, 0);
          } else {
            WalkMarkedGroup(walk, state, this->MarksAgain(slot, place, scan, g), place, g);
          }
        });
      }
      __syncwarp();
      Store(place.tile_first + place.part_first + round * kRoundRows, stage,
            min(place.PartLeft() - round * kRoundRows, kRoundRows));
    }
    if (args.summary && place.PartIsLast() && place.LaneIsLast()) {
      args.NoteTotal(state.value, state.any);
    }
  }

 private:
  struct Walk {
    const Group<In>& rows;
    Group<In> weights;
    Out* staged;
    bool ends_lane;
    const Acc& exit;
  };

  template <bool kUnbroken>
  LOOKBACK_DEVICE void WalkGroup(const Walk& walk, Acc& state, Marks marks, u32 zeroed) const {
    constexpr int kVectorRows = 16 / sizeof(Out);
    Packed<Out, kVectorRows> vector;
#pragma unroll
    for (int i = 0; i < S::kGroupRows; ++i) {
      if (!kUnbroken && (marks.heads >> i & 1)) state = args.seed;
      const Acc earlier = state;
      if (kUnbroken || (marks.valid >> i & 1)) state = this->Add(state, walk.rows, walk.weights, i);
      if (!Op::kOrderFree && i == S::kGroupRows - 1 && walk.ends_lane) state = walk.exit;
      const Out shown = args.op.Lower(args.exclusive ? earlier : state);
      vector.Set(i % kVectorRows, !kUnbroken && (zeroed >> i & 1) ? Out{} : shown);
      if ((i + 1) % kVectorRows == 0) vector.Write(walk.staged + i + 1 - kVectorRows);
    }
  }

  LOOKBACK_DEVICE void WalkMarkedGroup(const Walk& walk, Carry<Acc>& state, Marks marks,
                                       const Place<In>& place, int group) const {
    const u32 any_before = AnyBefore(marks.heads, marks.valid, args.seeded, state.any);
    const u32 filled = args.Filled(marks.heads, any_before);
    state.any = any_before >> S::kGroupRows & 1;
    WalkGroup<false>(walk, state.value, marks, args.Zeroed(marks.valid, filled));
    if (args.output_validity) {
      const u32 empty = ~filled & place.Present(group);
      const u64 row = place.InInput(group);
      ClearBits(args.output_validity, args.reverse ? args.rows - row - 32 : row,
                args.reverse ? __brev(empty) : empty);
    }
  }

  LOOKBACK_DEVICE void Store(u64 row, const Out* stage, int count) const {
    if (!args.reverse && count * sizeof(Out) == kPartBytes && IsAligned(args.output)) {
      return FlushWhole(args.output + row, stage);
    }
#pragma unroll 4
    for (int i = Lane(); i < count; i += 32) args.output[this->Stored(row + i)] = stage[i];
  }
};

}  // namespace lookback::device
