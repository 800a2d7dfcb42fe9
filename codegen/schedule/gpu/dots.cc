#include "codegen/schedule/gpu/dots.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/decode.h"
#include "codegen/schedule/common/quantized/spans.h"
#include "codegen/schedule/gpu/workgroup.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

constexpr int kVectorBytes = 16;
/// The tokens that share one unpacking of the weights.
constexpr int kMostTokens = 8;
constexpr int kLargestTeam = 16;
/// An invocation takes at least so many terms between two barriers. Blocks of 32 then come in
/// fours, which are a whole number of words in every format.
constexpr int kLeastShareOfTerms = 128;
/// The spans that an invocation holds unpacked while the tokens pass by, in about 100 registers.
constexpr int kHeldSpans = 8;

/// Copies of stretches of an array of bytes in shared memory. Each starts on a 16-byte boundary of
/// the array, and so up to 15 bytes early.
struct StagedBytes {
  /// The stretches start at multiples of every term of `start`.
  StagedBytes(const Index& start, int64_t length) {
    int64_t alignment = std::gcd(std::gcd(start.offset(), length), kVectorBytes);
    for (const symbolic::Term& term : start.terms())
      alignment = std::gcd(alignment, term.coefficient);
    vectors = divide_up(length + kVectorBytes - alignment, kVectorBytes);
  }

  /// An odd number of vectors avoids shared-memory bank conflicts.
  int64_t pitch() const { return (vectors | 1) * kVectorBytes; }
  Index address(const Index& number, const Index& start) const {
    return number * pitch() + simplify(remainder(start, kVectorBytes));
  }

  int64_t vectors = 0;
  int memory = -1;
};

/// A workgroup takes some rows and some tokens. Each row has a team, whose members take a *share*
/// of its blocks each at every step.
struct DotTiles {
  DotTiles(const BlockProduct& product, const Target& target)
      : spans(product, target),
        blocks(extent(product.depth).offset() / product.layout().size),
        share(static_cast<int>(std::clamp<int64_t>(kLeastShareOfTerms / product.layout().size, 1,
                                                   std::max<int64_t>(blocks, 1)))),
        tokens(product.token ? power_of_two(iterations({&*product.token, 1}), kMostTokens) : 1),
        invocations(target.gpu.invocations) {
    const bool is_idle = iterations(product.definition.loops) * kLargestTeam <=
                         static_cast<double>(target.gpu.busy_invocations);
    team = power_of_two(static_cast<double>(blocks) / share,
                        std::max((is_idle ? kLargestTeam : kLargestTeam / 2) / tokens, 1));
    invocations = team * power_of_two(iterations({&product.row, 1}), invocations / team);
    const int64_t room = std::min(target.gpu.shared_bytes, kAmpleSharedBytes);
    while (shared_bytes(product) > room && invocations > 1) {
      if (rows() > kLanes) {
        invocations /= 2;
      } else if (team > 1) {
        team /= 2;
        invocations /= 2;
      } else {
        tokens /= 2;
      }
    }
  }

  int rows() const { return invocations / team; }
  int64_t step_blocks() const { return int64_t{team} * share; }
  int share_spans() const { return share * spans.in_block(); }
  int64_t record_pitch() const { return round_up(spans.record_words(), kLanes); }
  /// The padding puts the members' records in different banks.
  int64_t member_pitch() const { return (share_spans() * record_pitch()) + kLanes; }
  int64_t record_count() const { return member_pitch() * team * tokens; }
  int64_t weight_bytes(const BlockProduct& product) const {
    return step_blocks() * product.layout().bytes;
  }
  int64_t activation_bytes() const {
    return int64_t{team} * share_spans() * block_bytes(BlockFormat::Q8_0);
  }

  int64_t shared_bytes(const BlockProduct& product) const {
    constexpr int kPadding = 3 * kVectorBytes;
    return (rows() * (weight_bytes(product) + kPadding)) +
           (spans.are_bytes() ? tokens * (activation_bytes() + kPadding) : 0) +
           (4 * (record_count() + (int64_t{tokens} * invocations)));
  }

  Spans spans;
  int64_t blocks;
  int share;
  int tokens;
  int invocations;
  int team = 1;
};

/// Neighbouring workgroups differ in their tokens, and so find the weights in the cache.
Shape task_shape(const BlockProduct& product, const DotTiles& tiles) {
  Shape shape = shape_of(product.batch);
  shape.push_back(ceil_divide(extent(product.row), tiles.rows()));
  shape.push_back(product.token ? simplify(ceil_divide(extent(*product.token), tiles.tokens)) : 1);
  return shape;
}

class DotWriter {
 public:
  DotWriter(Pipeline& pipeline, const BlockProduct& product, const Target& target)
      : pool_(pipeline.pool),
        product_(product),
        tiles_(product, target),
        spans_(tiles_.spans),
        group_(pipeline, target, symbolic::element_count(task_shape(product, tiles_)),
               tiles_.invocations),
        builder_(group_.builder()),
        task_(group_.coordinates(group_.task(), task_shape(product, tiles_))),
        batch_(group_.root(), product.batch, task_),
        place_(group_.coordinates(group_.invocation(), {tiles_.team, tiles_.rows()})),
        token_(product.token.value_or(pool_.loop("i", 1))),
        first_row_(task_[product.batch.size()] * tiles_.rows()),
        first_token_(task_.back() * tiles_.tokens),
        tokens_(simplify(minimum(extent(token_) - first_token_, tiles_.tokens))),
        weights_(first_byte(product.weights, product.depth), tiles_.weight_bytes(product)),
        records_(group_.shared(spans_.are_bytes() ? DType::Int32 : DType::Float32,
                               tiles_.record_count())),
        sums_(group_.shared(DType::Float32, int64_t{tiles_.tokens} * tiles_.invocations)) {
    weights_.memory = group_.shared(DType::UInt8, tiles_.rows() * weights_.pitch());
  }

  Kernel run(const std::string& name) && {
    if (const Expression selection = product_.selection) {
      const Index& variable = selection->indices[0];
      builder_.bind(variable, batch_.context().clamped(selection->operands[0], variable, 0));
    }
    for_each_token([&](const Index& token) {
      builder_.store(sum_of(token, place_[0]), builder_.constant({.dtype = DType::Float32}));
    });
    const Index step = pool_.loop("s", divide_up(tiles_.blocks, tiles_.step_blocks()));
    group_.workspace().loop(step, [&] { write_step(step * tiles_.step_blocks()); });
    store_results();
    return group_.finish(name);
  }

 private:
  void for_each_token(const std::function<void(const Index&)>& body) {
    if (tiles_.tokens == 1) return body(0);
    const Index token = pool_.loop("s", tokens_);
    group_.workspace().loop(token, [&] { body(token); });
  }

  /// The running sum of one member of this invocation's row.
  Location sum_of(const Index& token, const Index& member) const {
    return {sums_, (token * tiles_.team + member) * tiles_.rows() + place_[1]};
  }

  /// The byte at which the blocks of `load` start, where `loop` is `value` or else at its end.
  Index start_of(Expression load, const Index& loop, const Index& value) {
    const Index within = group_.name(minimum(value, loop.upper()), extent(loop));
    return batch_.context().at(substitute(first_byte(load, product_.depth), {{loop, within}}), 0);
  }

  /// Copies `count` stretches of the array of `load`, each `length` bytes from `start` of its
  /// number.
  void stage(const StagedBytes& staged, Expression load, int count, const Index& length,
             const std::function<Index(const Index&)>& start) {
    const int source = group_.workspace().memory(load->number);
    const Index size = builder_.memory(source).size;
    const int64_t total = count * staged.vectors;
    // Spare invocations repeat a load, so that no branch keeps the loads from overlapping.
    const auto read = [&](const Index& position) {
      const std::vector<Index> place =
          group_.coordinates(minimum(position, total - 1), {count, staged.vectors});
      const Index first = start(place[0]);
      const Index address = simplify(minimum(floor_divide(first, kVectorBytes) + place[1],
                                             floor_divide(first + length - 1, kVectorBytes))) *
                            kVectorBytes;
      const auto load_words = [&](const std::optional<LaneRange>& mask) {
        return Values{
            builder_.bitcast(builder_.load({source, address, mask}, kVectorBytes), DType::UInt32)};
      };
      const Predicate is_whole =
          is_multiple(size, kVectorBytes) ? Predicate() : less_equal(address + kVectorBytes, size);
      const Value words = builder_.branch(
          is_whole, [&] { return load_words({}); },
          [&] { return load_words(LaneRange{0, size - address}); })[0];
      return std::pair(words, place[0] * staged.pitch() + place[1] * kVectorBytes);
    };
    const auto write = [&](const Index& position, const std::pair<Value, Index>& loaded) {
      group_.workspace().when(less(position, total), [&] {
        builder_.store({staged.memory, loaded.second},
                       builder_.bitcast(loaded.first, DType::UInt8));
      });
    };
    const auto position = [&](const Index& turn) {
      return turn * tiles_.invocations + group_.invocation();
    };
    const int64_t turns = divide_up(total, tiles_.invocations);
    if (!is_multiple(size, kVectorBytes)) {
      const Index turn = pool_.loop("s", turns);
      return group_.workspace().loop(turn, [&] { write(position(turn), read(position(turn))); });
    }
    std::vector<std::pair<Value, Index>> loaded;
    loaded.reserve(turns);
    for (int64_t turn = 0; turn < turns; ++turn) loaded.push_back(read(position(turn)));
    for (int64_t turn = 0; turn < turns; ++turn) write(position(turn), loaded[turn]);
  }

  Index record_address(const Index& token, const Index& member, const Index& span) const {
    return (token * tiles_.team + member) * tiles_.member_pitch() + span * tiles_.record_pitch();
  }

  /// Runs `body` at each of a step's spans, for each token, shared among the invocations.
  void share_spans(int parts,
                   const std::function<void(EmitContext&, std::span<const Index>)>& body) {
    const std::array loops = {pool_.loop("p", tiles_.tokens), pool_.loop("p", tiles_.team),
                              pool_.loop("p", tiles_.share_spans()), pool_.loop("p", parts)};
    group_.share(batch_.context(), loops, 1, {group_.invocation(), tiles_.invocations}, {},
                 [&](EmitContext& context, const Values&) {
                   std::vector<Index> values;
                   values.reserve(loops.size());
                   for (const Index& loop : loops) values.push_back(context.at(loop, 0));
                   body(context, values);
                   return Values();
                 });
  }

  void record_bytes(const Index& first_block, const Index& blocks) {
    const Expression load = product_.activations;
    const int span_bytes = block_bytes(BlockFormat::Q8_0);
    const int block_size = span_bytes * spans_.in_block();
    StagedBytes staged(first_byte(load, product_.depth), tiles_.activation_bytes());
    staged.memory = group_.shared(DType::UInt8, tiles_.tokens * staged.pitch());
    const auto start = [&](const Index& token) {
      return start_of(load, token_, first_token_ + token) + first_block * block_size;
    };
    stage(staged, load, tiles_.tokens, blocks * block_size, start);
    builder_.barrier();
    share_spans(1, [&](EmitContext& /*context*/, std::span<const Index> at) {
      const Index block =
          staged.address(at[0], start(at[0])) + (at[1] * tiles_.share_spans() + at[2]) * span_bytes;
      Index address = record_address(at[0], at[1], at[2]);
      for (const Number piece : spans_.make_record(builder_, {staged.memory, block})) {
        builder_.store({records_, address}, piece.value());
        address = address + piece.lanes();
      }
    });
  }

  void record_floats(const Index& first_block) {
    const Expression factor = product_.activations;
    const int lanes = vector_lanes(factor, product_.depth);
    const int parts = spans_.size() / lanes;
    share_spans(parts, [&](EmitContext& outer, std::span<const Index> at) {
      const Index span = first_block * spans_.in_block() + at[1] * tiles_.share_spans() + at[2];
      const Workgroup::Body record = [&](EmitContext& context, const Values&) {
        builder_.store({records_, record_address(at[0], at[1], at[2]) + at[3] * lanes},
                       builder_.broadcast(context.value(factor, 0), lanes));
        return Values();
      };
      group_.at(outer, {&token_, 1}, 1, first_token_ + at[0], {},
                [&](EmitContext& context, const Values&) {
                  return group_.at(context, {&product_.depth, 1}, lanes, span * parts + at[3], {},
                                   record);
                });
    });
  }

  void write_step(const Index& first_block) {
    const int bytes = product_.layout().bytes;
    const Index blocks = simplify(minimum(tiles_.blocks - first_block, tiles_.step_blocks()));
    const auto start = [&](const Index& row) {
      return start_of(product_.weights, product_.row, first_row_ + row) + first_block * bytes;
    };
    stage(weights_, product_.weights, tiles_.rows(), blocks * bytes, start);
    spans_.are_bytes() ? record_bytes(first_block, blocks) : record_floats(first_block);
    builder_.barrier();
    const Index own = weights_.address(place_[1], start(place_[1]));
    // Blocks go in runs that exist or not as a whole.
    const int run = std::gcd(tiles_.share, static_cast<int>(tiles_.blocks % tiles_.share));
    for (int first = 0; first < tiles_.share; first += run) {
      const Index block = place_[0] * tiles_.share + first;
      group_.workspace().when(less(first_block + block, tiles_.blocks),
                              [&] { add_blocks(own + block * bytes, first, run); });
    }
    builder_.barrier();
  }

  /// Adds the products of `count` blocks at `address`, the first of which is `first` in its share.
  void add_blocks(const Index& address, int first, int count) {
    std::vector<Numbers> held;
    int next = first * spans_.in_block();
    const auto add_held = [&](const Index& token) {
      Number sum(builder_, builder_.load(sum_of(token, place_[0])));
      for (int span = 0; span < std::ssize(held); ++span) {
        const Index start = record_address(token, place_[0], next + span);
        Numbers record;
        record.reserve(spans_.record_words());
        for (int word = 0; word < spans_.record_words(); ++word) {
          record.emplace_back(builder_, builder_.load({records_, start + word}));
        }
        sum = spans_.add(held[span], record, sum);
      }
      builder_.store(sum_of(token, place_[0]), sum.value());
    };
    for (int block = 0; block < count; ++block) {
      const Layout& layout = product_.layout();
      Unpacker unpacker(builder_, layout, weights_.memory, {address + block * layout.bytes}, false);
      for (int span = 0; span < spans_.in_block(); ++span) {
        held.push_back(spans_.unpack(unpacker, span));
        const bool is_last = block + 1 == count && span + 1 == spans_.in_block();
        if (std::ssize(held) < kHeldSpans && !is_last) continue;
        for_each_token(add_held);
        next += static_cast<int>(held.size());
        held.clear();
      }
    }
  }

  void store_results() {
    // The sum is replaced first, so that only the epilogue's own blocks are decoded.
    const Expression total = pool_.parameter(DType::Float32, -1);
    Definition epilogue = product_.definition;
    epilogue.value =
        expand_decodes(pool_, pool_.replace(epilogue.value, reduction_of(epilogue), total));
    const Workgroup::Body store_row = [&](EmitContext& row, const Values&) {
      for_each_token([&](const Index& token) {
        Number sum(builder_, builder_.load(sum_of(token, 0)));
        for (int member = 1; member < tiles_.team; ++member) {
          sum = sum + sum.with(builder_.load(sum_of(token, member)));
        }
        group_.at(row, {&token_, 1}, 1, first_token_ + token, {},
                  [&](EmitContext& context, const Values&) {
                    context.remember(total, 0, sum.value());
                    store_if_needed(context, epilogue);
                    return Values();
                  });
      });
      return Values();
    };
    group_.workspace().when(less(place_[0], 1), [&] {
      group_.at(batch_.context(), {&product_.row, 1}, 1, first_row_ + place_[1], {}, store_row);
    });
  }

  ExpressionPool& pool_;
  const BlockProduct& product_;
  const DotTiles tiles_;
  const Spans& spans_;
  Workgroup group_;
  Builder& builder_;
  /// The batch's coordinates, and then the numbers of the tiles of rows and of tokens.
  std::vector<Index> task_;
  ElementContext batch_;
  /// The invocation's place in its team, and its row.
  std::vector<Index> place_;
  Index token_;
  Index first_row_;
  Index first_token_;
  /// How many of the tile's tokens exist.
  Index tokens_;
  StagedBytes weights_;
  int records_;
  int sums_;
};

}  // namespace

bool suits_dots(const BlockProduct& product, const Target& target) {
  return !target.gpu.plain && extent(product.depth) != Index(0);
}

Kernel write_dots(Pipeline& pipeline, const BlockProduct& product, const Target& target,
                  const std::string& name) {
  return DotWriter(pipeline, product, target).run(name);
}

}  // namespace quorem::codegen::gpu
