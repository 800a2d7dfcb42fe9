#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/quantized/multiply.h"
#include "codegen/schedule/cpu/quantized/product_writer.h"
#include "codegen/schedule/cpu/quantized/reader.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// The prefetch distance of each lane's stream.
constexpr int64_t kAheadBytes = 320;
/// Streams that are nearly a multiple of this apart conflict in a few sets of L1.
constexpr int64_t kSetPeriod = 2048;
constexpr int64_t kNearBytes = 128;
/// Runs are lengthened by at most one part in this many to avoid that.
constexpr int64_t kSlack = 8;

/// How many rows each lane takes.
int64_t run_length(int64_t rows, int64_t row_bytes, int lanes) {
  const int64_t least = divide_up(rows, lanes);
  for (int64_t run = least; run <= least + (least / kSlack); ++run) {
    if (((run * row_bytes) + kNearBytes) % kSetPeriod >= 2 * kNearBytes) return run;
  }
  return least;
}

class VectorWriter : ProductWriter {
 public:
  VectorWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : ProductWriter(workspace, product, activations),
        run_(run_length(rows_, blocks_ * layout_.bytes, lanes_)),
        step_(workspace.pool().loop("i", run_)),
        task_(workspace.distribute(task_tiles())),
        reader_(workspace, product, activations, task_) {}

  /// Stores each sum at `address`, which uses the definition's loops.
  void write(int array, const Index& address) {
    for_each(workspace_, task_, {&step_, 1}, [&](const symbolic::Substitution& values) {
      const Index& step = values.front().second;
      const Value sums = sum_rows(step);
      for (int lane = 0; lane < lanes_; ++lane) {
        const Index row = step + lane * run_;
        workspace_.when(less(row, rows_), [&] {
          builder_.store({workspace_.memory(array), reader_.at(address, row)},
                         builder_.extract(sums, lane));
        });
      }
    });
  }

 private:
  Tiling task_tiles() const {
    Tiling tiles = unit_tiles(product_.batch);
    tiles.push_back({step_, divide_up(rows_in_task(product_, workspace_.target()), lanes_)});
    return tiles;
  }

  Value sum_rows(const Index& step) {
    // A lane that has run past the end repeats the last row.
    std::vector<Index> rows(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      rows[lane] = simplify(minimum(step + lane * run_, rows_ - 1));
    }
    const auto add_block = [&](const Index& block, Value sums) {
      Unpacker unpacker = reader_.unpacker(rows, block);
      for (int span = 0; span < spans_.in_block(); ++span) {
        prefetch(step, block, span);
        sums =
            reader_.add(spans_.unpack(unpacker, span), block * spans_.in_block() + span, {}, sums);
      }
      return Values{sums};
    };
    const Value zeros = builder_.constant({DType::Float32}, lanes_);
    const bool peels = Unpacker::reaches_back(layout_, workspace_.target()) && blocks_ > 1;
    const Index block = workspace_.pool().variable("b", peels ? 1 : 0, blocks_ - 1);
    return builder_.loop(block, peels ? add_block(0, zeros) : Values{zeros},
                         [&](const Values& sums) { return add_block(block, sums[0]); })[0];
  }

  /// Emits one span's share of a block's prefetches. If two blocks fit in a cache line, the
  /// two halves of the lanes prefetch on alternate blocks.
  void prefetch(const Index& step, const Index& block, int span) const {
    const int turns = 2 * layout_.bytes <= kLineBytes ? 2 : 1;
    const int64_t lanes = lanes_ / turns;
    const int64_t hints = lanes * divide_up(layout_.bytes, kLineBytes);
    const int spans = spans_.in_block();
    for (int64_t hint = hints * span / spans; hint < hints * (span + 1) / spans; ++hint) {
      const Index lane = remainder(block, turns) * lanes + (hint % lanes);
      reader_.prefetch(reader_.row_start(step + lane * run_) + block * layout_.bytes +
                       (kAheadBytes + (hint / lanes * kLineBytes)));
    }
  }

  int64_t run_;
  /// The loop over the rows of one lane's run.
  Index step_;
  IterationDomain task_;
  FactorReader reader_;
};

}  // namespace

std::optional<Definition> write_vector_product(Workspace& workspace, const BlockProduct& product,
                                               const Activations& activations) {
  VectorWriter writer(workspace, product, activations);
  return write_sums(workspace, product,
                    [&](int array, const Index& address) { writer.write(array, address); });
}

}  // namespace quorem::codegen
