#include "codegen/passes/layout/words.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "codegen/ir/dtypes.h"
#include "codegen/passes/layout/overlaps.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/layout/widening_dots.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// No deeper expression is taken for a small integer, or read by words.
constexpr int kMostDepth = 8;

/// The dtype that `factor` was widened from, perhaps before it was padded with zeros.
DType source_dtype(Expression factor) {
  while (factor->applies(Operation::Where) &&
         factor->operands[2]->kind == ExpressionNode::Kind::Constant &&
         factor->operands[2]->literal.bits == 0) {
    factor = factor->operands[1];
  }
  return factor->applies(Operation::Cast) ? factor->operands[0]->dtype : factor->dtype;
}

bool is_multiple(const Index& index, int divisor) {
  return simplify(remainder(index, divisor)) == Index(0);
}

/// Makes the words of values that are narrow, or were widened from narrow ones.
class WordMaker {
 public:
  WordMaker(Pipeline& pipeline, DType element, Index term)
      : pipeline_(pipeline),
        pool_(pipeline.pool),
        element_(element),
        count_(elements_in_word(element)),
        term_(std::move(term)),
        word_(pool_.loop("r", ceil_divide(extent(term_), count_))) {}

  const Index& word() const { return word_; }

  /// The words of neighbouring terms, by loads of whole words. Null if it has none.
  Expression loaded(Expression value, int depth = 0) const {
    if (!value->depends_on(term_)) return assembled(value, true);
    if (depth > kMostDepth) return nullptr;
    const bool is_narrow = itemsize(value->dtype) == itemsize(element_);
    if (value->kind == ExpressionNode::Kind::Load) return is_narrow ? load(value) : nullptr;
    std::vector<Expression> operands = value->operands;
    const bool is_cast = value->applies(Operation::Cast) || value->applies(Operation::Bitcast);
    const bool keeps_bits =
        is_cast && itemsize(operands[0]->dtype) == itemsize(element_) &&
        (is_narrow ? is_integer(value->dtype) && is_integer(operands[0]->dtype) : true);
    if (keeps_bits) return loaded(operands[0], depth + 1);
    const bool selects = value->applies(Operation::Where) && !operands[0]->depends_on(term_);
    if (!selects && !(is_narrow && value->applies(Operation::Xor))) return nullptr;
    for (size_t k = selects ? 1 : 0; k < operands.size(); ++k) {
      operands[k] = loaded(operands[k], depth + 1);
      if (operands[k] == nullptr) return nullptr;
    }
    return pool_.apply(value->operation, DType::Int32, std::move(operands));
  }

  /// The words by shifts, with zeros past the last term. Unless `of_neighbours`, a word takes one
  /// term from each part of the loop. Those parts are contiguous, so no shuffle joins them.
  Expression assembled(Expression value, bool of_neighbours) const {
    const int width = 8 * itemsize(element_);
    const Expression bits = bits_of(value);
    const bool has_tail = value->depends_on(term_) && !is_multiple(extent(term_), count_);
    const Expression padded =
        has_tail ? zero_outside(pool_, bits, less(term_, extent(term_))) : bits;
    Expression total = nullptr;
    for (int k = 0; k < count_; ++k) {
      const Index word = extent(word_) == Index(1) ? Index(0) : word_;
      const Index place = of_neighbours ? word * count_ + k : word + extent(word_) * k;
      const Expression part = pool_.substitute(padded, {{term_, place}});
      total = k == 0 ? part
                     : pool_.apply(Operation::Or, DType::Int32,
                                   {total, with(Operation::ShiftLeft, part, width * k)});
    }
    return total;
  }

 private:
  Expression with(Operation operation, Expression value, int number) const {
    return pool_.apply(operation, DType::Int32,
                       {value, pool_.constant(Literal::from_integer(DType::Int32, number))});
  }

  /// The element's bits, extended with zeros.
  Expression bits_of(Expression value) const {
    const int width = 8 * itemsize(element_);
    if (is_floating(value->dtype)) {
      // A bfloat16 is the upper half of its float32.
      const Expression wide = pool_.cast(value, DType::Float32);
      value =
          with(Operation::ShiftRight, pool_.apply(Operation::Bitcast, DType::Int32, {wide}), width);
    }
    return with(Operation::And, pool_.cast(value, DType::Int32), (1 << width) - 1);
  }

  Expression load(Expression source) const {
    const Array& array = pipeline_.arrays[source->number];
    const Index address = address_of(array, source->indices, source->predicate);
    const auto varies = [&](const Index& condition) { return depends_on(condition, term_); };
    if (source->format || coefficient_of(address, term_) != 1 ||
        !is_multiple(address - term_, count_) || !is_multiple(extent(term_), count_) ||
        !is_multiple(symbolic::element_count(array.shape), count_) ||
        std::ranges::any_of(source->predicate.conditions(), varies)) {
      return nullptr;
    }
    const Index start = simplify(floor_divide(address - term_, count_));
    return pool_.load(DType::Int32, source->number,
                      {extent(word_) == Index(1) ? start : start + word_}, source->predicate);
  }

  Pipeline& pipeline_;
  ExpressionPool& pool_;
  DType element_;
  int count_;
  Index term_;
  Index word_;
};

/// Whether `words` load from an array that `rest` reads too. A kernel sees each array as one dtype.
bool shares_arrays(Expression words, Expression rest) {
  const auto is_load = [](Expression node) { return node->kind == ExpressionNode::Kind::Load; };
  const std::vector<Expression> others = nodes_of(rest);
  const std::vector<Expression> own = nodes_of(words);
  return std::ranges::any_of(own, [&](Expression load) {
    const auto differs = [&](Expression other) {
      return is_load(other) && other->number == load->number && other->dtype != load->dtype;
    };
    return is_load(load) &&
           (std::ranges::any_of(others, differs) || std::ranges::any_of(own, differs));
  });
}

}  // namespace

double Magnitudes::of(Expression value, int depth) const {
  if (!is_integer(value->dtype) || depth > kMostDepth) return HUGE_VAL;
  if (itemsize(value->dtype) == 1) return std::numeric_limits<uint8_t>::max();
  if (value->dtype != DType::Int32) return HUGE_VAL;
  if (value->kind == ExpressionNode::Kind::Constant) return std::abs(value->literal.to_double());
  if (value->kind == ExpressionNode::Kind::Load) {
    const auto found = of_array_.find(value->number);
    return found == of_array_.end() ? HUGE_VAL : found->second;
  }
  const auto operand = [&](size_t k) { return of(value->operands[k], depth + 1); };
  if (value->applies(Operation::Cast)) return operand(0);
  if (value->applies(Operation::Add) || value->applies(Operation::Subtract))
    return operand(0) + operand(1);
  return value->applies(Operation::Where) ? std::max(operand(1), operand(2)) : HUGE_VAL;
}

void Magnitudes::note(const Definition& definition) {
  if (definition.value->dtype != DType::Int32) return;
  double& most = of_array_[definition.array];
  most = std::max(most, of(definition.value, 0));
}

bool Magnitudes::fits_int16(Expression value) const {
  return value->dtype == DType::Int32 && of(value, 0) <= std::numeric_limits<int16_t>::max();
}

std::optional<std::array<DType, 2>> narrow_elements(const Factors& factors,
                                                    const Magnitudes& magnitudes,
                                                    const Target& target) {
  const DType dtype = factors.left->dtype;
  if (dtype != DType::Int32 && dtype != DType::Float32) return std::nullopt;
  const std::array sources = {source_dtype(factors.left), source_dtype(factors.right)};
  if (is_floating(sources[0]) == is_floating(dtype) && has_widening_dot(target, sources)) {
    return sources;
  }
  const std::array halves = {DType::Int16, DType::Int16};
  const bool fit = magnitudes.fits_int16(factors.left) && magnitudes.fits_int16(factors.right);
  return fit && has_widening_dot(target, halves) ? std::optional(halves) : std::nullopt;
}

std::optional<Index> choose_word_term(const Pipeline& pipeline, const Definition& definition,
                                      const Weights& weights, DType element) {
  std::vector<Index> terms = terms_of(pipeline, definition, weights);
  // Words along a window's taps would overlap, and could not be packed once for all of them.
  const std::vector<Overlap> windows = overlaps_of(weights.other, weights.rows, terms);
  std::erase_if(terms, [&](const Index& term) {
    return std::ranges::count(windows, term, &Overlap::term) != 0 ||
           !weights.factor->depends_on(term) || !weights.other->depends_on(term) ||
           !extent(term).is_constant() || 2 * extent(term).offset() <= elements_in_word(element);
  });
  return terms.empty() ? std::nullopt : std::optional(terms.back());
}

Definition in_words(Hoister& hoister, Definition definition, const Weights& weights,
                    std::array<DType, 2> elements, const Index& term, const Index& columns,
                    const Target& target) {
  Pipeline& pipeline = hoister.pipeline();
  ExpressionPool& pool = pipeline.pool;
  const Expression sum = reduction_of(definition);
  const WordMaker maker(pipeline, elements[0], term);
  std::vector<Index> terms = terms_of(pipeline, definition, weights);
  std::ranges::replace(terms, term, maker.word());
  if (extent(maker.word()) == Index(1) && terms.size() > 1) std::erase(terms, maker.word());

  Weights words = weights;
  words.other = maker.loaded(weights.other);
  const Expression epilogue =
      pool.replace(definition.value, sum, pool.constant({.dtype = sum->dtype}));
  const bool of_neighbours = words.other != nullptr && !shares_arrays(words.other, epilogue);
  if (!of_neighbours) words.other = maker.assembled(weights.other, false);
  words.factor = of_neighbours ? maker.loaded(weights.factor) : nullptr;
  if (words.factor == nullptr || shares_arrays(words.factor, words.factor)) {
    words.factor = maker.assembled(weights.factor, of_neighbours);
  }

  WideningDot dot{.words = {.factors = {}}, .elements = elements};
  dot.words.factors.at(words.side) = pack_in_panels(hoister, words.factor, columns, terms, target);
  dot.words.factors.at(1 - words.side) = dense_rows(hoister, words, terms, target);
  const Expression total = pool.reduce(Operation::Add, terms, term_of(pool, dot, sum->dtype));
  definition.value = pool.replace(definition.value, sum, total);
  return definition;
}

void view_as_words(Pipeline& pipeline, const Definition& definition) {
  for (const Expression load : loads_of(definition)) {
    Array& array = pipeline.arrays[load->number];
    if (load->format || load->dtype == array.dtype) continue;
    const Index count = symbolic::element_count(array.shape);
    array.shape = {simplify(floor_divide(count, elements_in_word(array.dtype)))};
    array.dtype = load->dtype;
  }
}

}  // namespace quorem::codegen
