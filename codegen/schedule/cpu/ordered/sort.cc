#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/number.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/sort_keys.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/ordered/merge_sort.h"
#include "codegen/schedule/cpu/ordered/ordered.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Roughly the instructions that a merge sort takes for each element.
constexpr double kMergeWork = 64;
/// The parts of a line are at least this long, and each thread has this many, to balance the load.
constexpr int64_t kShortestPart = 4096;
constexpr int64_t kPartsOfThread = 2;

/// The kernels of a sort of values. Keys are sorted in place of the values, and turned back. If
/// lines are too few for the threads, each is cut into parts that are sorted by themselves, and a
/// kernel follows for each pass that merges them. The result is the same however it is cut.
class ValueSorter {
 public:
  ValueSorter(Pipeline& pipeline, const Target& target, const Definition& definition)
      : pipeline_(pipeline),
        pool_(pipeline.pool),
        target_(target),
        definition_(definition),
        line_(line_of(definition)),
        across_(loops_across(definition)),
        value_(definition.value->operands[0]),
        key_(sort_key(pool_, value_)),
        lanes_(target.vector_bytes / itemsize(key_->dtype)),
        parts_(count_parts()),
        term_(pool_.loop("r", extent(line_))) {
    const int64_t block = MergeSorter::block(target, key_->dtype);
    part_length_ = simplify(maximum(ceil_divide(extent(line_), parts_ * block), 1)) * block;
    half_ = part_length_ * parts_;
    if (parts_ == 1 && largest(half_) <= target.scratch_bytes / 2 / itemsize(key_->dtype)) return;
    std::vector<Index> element = across_;
    Shape shape = extents_of(element);
    shape.push_back(half_ * 2);
    element.emplace_back(0);
    shared_room_ = {pipeline.add_array(key_->dtype, shape), symbolic::flatten(element, shape)};
  }

  void write(const KernelFinisher& finish) const {
    const int merges = std::countr_zero(static_cast<uint64_t>(parts_));
    for (int merge = 0; merge <= merges; ++merge) {
      write_kernel(finish, merge == 0 ? "sort" : "merge", parts_,
                   [&](EmitContext& line, const Index& part) { advance(line, part, merge); });
    }
    if (merges == 0 || !is_floating(value_->dtype)) return;
    write_kernel(finish, "ties", 1, [&](EmitContext& line, const Index&) { restore_ties(line); });
  }

 private:
  int64_t count_parts() const {
    const int64_t tasks = kPartsOfThread * target_.threads;
    const double lines = std::max(iterations(across_), 1.0);
    if (target_.threads == 1 || lines >= static_cast<double>(tasks)) return 1;
    const auto wanted = static_cast<uint64_t>(std::ceil(static_cast<double>(tasks) / lines));
    const auto most = static_cast<uint64_t>(largest(extent(line_)) / kShortestPart);
    return static_cast<int64_t>(std::min(std::bit_ceil(wanted), std::bit_floor(most | 1)));
  }

  /// `body` is given a line, whose loop is confined to one of so many parts, and the part's number.
  void write_kernel(const KernelFinisher& finish, const std::string& kind, int64_t parts,
                    const std::function<void(EmitContext&, const Index&)>& body) const {
    Workspace workspace(pipeline_, target_);
    Blocking blocking{.reduction = {{term_, lanes_}}};
    for (const Index& loop : across_) blocking.loops.push_back({loop});
    const double line_work = iterations({&line_, 1}) * kMergeWork;
    Tiling tiles =
        grow(unit_tiles(across_), {}, static_cast<double>(target_.task_work) / line_work);
    const Index part = pool_.loop("i", parts);
    if (parts > 1) tiles.push_back({part});
    IterationDomain domain = workspace.distribute(tiles);
    const Index number = domain[part].begin;
    if (parts > 1) {
      const Index begin = number * part_length_;
      const Index end = maximum(minimum(begin + part_length_, extent(line_)), begin);
      domain = domain.with(line_, {begin, simplify(end), largest(part_length_), false});
    }
    EmitContext root(workspace, domain, blocking);
    partition_loops(root, blocking.loops, [&](EmitContext& line) { body(line, number); });
    finish(workspace, kind);
  }

  /// Sorts a part, or else takes it through merge number `merge`. The last of these gives results.
  void advance(EmitContext& line, const Index& part, int merge) const {
    Workspace& workspace = line.workspace();
    const TileStorage room =
        shared_room_ ? *shared_room_
                     : TileStorage{workspace.scratch(key_->dtype, 2 * largest(half_)), 0};
    const Location start{workspace.memory(room.array), line.at(room.address, 0)};
    const MergeSorter sorter(workspace, start, half_);
    const Number passes = sorter.passes(part_length_);
    const int64_t merged = int64_t{1} << merge;
    if (merge == 0) {
      pad(line, start, part * part_length_);
      copy(line, {room.array, definition_.loops, {room.address + line_}, key_});
      sorter.sort(part * part_length_, part_length_);
    } else {
      sorter.merge_part(passes + (merge - 1), floor_divide(part, merged) * merged * part_length_,
                        part_length_ * (merged / 2), remainder(part, merged) * part_length_,
                        part_length_);
    }
    if (merged < parts_) return;
    const Index half = bind_below(workspace, half_ + 1, sorter.half_after(passes + merge).value());
    Definition result = definition_;
    result.value = value_of_key(
        pool_, pool_.load(key_->dtype, room.array, {room.address + half + line_}), value_->dtype);
    copy(line, result);
    if (parts_ == 1 && is_floating(value_->dtype)) restore_ties(line);
  }

  /// Fills the vectors of a part that pass the end of the line with the greatest key.
  void pad(const EmitContext& line, const Location& room, const Index& begin) const {
    const Index first = floor_divide(maximum(begin, extent(line_)), lanes_);
    const Index end = floor_divide(begin + part_length_, lanes_);
    const Index count = simplify(maximum(end - first, 0));
    if (count == Index(0)) return;
    const Index vector = pool_.loop("j", count);
    Builder& builder = line.builder();
    line.workspace().loop(vector, [&] {
      builder.store({room.memory, room.address + simplify(first + vector) * lanes_},
                    builder.constant(identity(Operation::Minimum, key_->dtype), lanes_));
    });
  }

  void copy(EmitContext& line, const Definition& definition) const {
    partition_loop(line, {{line_, lanes_}}, {}, [&](EmitContext& context, const Values&) {
      store(context, definition);
      return Values();
    });
  }

  /// Keys lose the signs of zeros and the bits of NaNs. If a line had any, its zeros and NaNs are
  /// copied over the result in their order, which makes the sort stable.
  void restore_ties(EmitContext& line) const {
    using enum Operation;
    const DType word = key_->dtype;
    const auto holds = [&](Operation comparison, Expression left, Expression right) {
      return pool_.apply(comparison, DType::Bool, {left, right});
    };
    const auto over_line = [&](EmitContext& context, Operation operation, Expression flag,
                               DType dtype) {
      const Expression term = pool_.substitute(pool_.cast(flag, dtype), {{line_, term_}});
      return Number(line.builder(), context.value(pool_.reduce(operation, {term_}, term), 0));
    };
    const Expression zero = pool_.constant({.dtype = word});
    const Expression nan = pool_.constant(Literal::from_integer(word, key_of_nan(value_->dtype)));
    const Expression is_nan = holds(Equal, key_, nan);
    const Expression is_zero = holds(Equal, key_, zero);
    const Expression bits =
        pool_.cast(pool_.apply(Bitcast, signed_integer(itemsize(value_->dtype)), {value_}), word);
    const Expression is_lost = holds(Or, is_nan, holds(And, is_zero, holds(Less, bits, zero)));

    const auto restore = [&] {
      EmitContext again = line.assuming({});
      const Values starts = {over_line(again, Add, holds(Less, key_, zero), DType::Int64).value(),
                             over_line(again, Add, holds(Less, key_, nan), DType::Int64).value()};
      partition_loop(again, {{line_}}, starts, [&](EmitContext& element, const Values& next) {
        const Number takes_zero(line.builder(), element.value(is_zero, 0));
        const Number takes_nan = takes_zero.with(element.value(is_nan, 0));
        const Number zeros = takes_zero.with(next[0]);
        const Number nans = takes_zero.with(next[1]);
        const auto put = [&] {
          const Index place =
              bind_below(line.workspace(), extent(line_), select(takes_zero, zeros, nans).value());
          EmitContext target = line.inner({.loop = line_, .base = place});
          target.remember(definition_.value, 0, element.value(value_, 0));
          store(target, definition_);
          return Values{select(takes_zero, zeros + 1, zeros).value(),
                        select(takes_nan, nans + 1, nans).value()};
        };
        return line.builder().branch((takes_zero | takes_nan).value(), put, [&] { return next; });
      });
      return Values();
    };
    line.builder().branch((over_line(line, Maximum, is_lost, word) > 0).value(), restore,
                          [] { return Values(); });
  }

  Pipeline& pipeline_;
  ExpressionPool& pool_;
  const Target& target_;
  const Definition& definition_;
  Index line_;
  std::vector<Index> across_;
  Expression value_;
  Expression key_;
  int lanes_;
  int64_t parts_;
  /// The loop of reductions along the line.
  Index term_;
  /// With padding to whole blocks: the keys of a part, and of a line.
  Index part_length_;
  Index half_;
  /// Where a line's keys lie, unless in a task's scratch.
  std::optional<TileStorage> shared_room_;
};

}  // namespace

void write_sort(Pipeline& pipeline, const Target& target, const Definition& definition,
                const KernelFinisher& finish) {
  ValueSorter(pipeline, target, definition).write(finish);
}

}  // namespace quorem::codegen
