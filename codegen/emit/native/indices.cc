#include "codegen/emit/native/indices.h"

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <utility>

#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"

namespace quorem::codegen::native {
namespace {

/// Addresses are computed modulo 2**64, since a coefficient of an empty loop may be anything.
int64_t wrapping_product(int64_t left, int64_t right) {
  return static_cast<int64_t>(static_cast<uint64_t>(left) * static_cast<uint64_t>(right));
}

bool is_scale(int64_t factor) { return factor == 1 || factor == 2 || factor == 4 || factor == 8; }

}  // namespace

void Indices::close_scope(size_t scope) {
  for (; defined_.size() > scope; defined_.pop_back()) atoms_.erase(defined_.back());
}

void Indices::bind(const Index& variable, Id value) {
  atoms_[variable] = value;
  defined_.push_back(variable);
}

Id Indices::binary(Opcode opcode, Id left, Id right, DType dtype) {
  return selector_.apply(opcode, std::array{Operand{left, {dtype}}, Operand{right, {dtype}}},
                         {dtype});
}

Id Indices::times(Id value, int64_t factor) {
  if (const auto known = builder_.known_integer(value)) {
    return builder_.integer(wrapping_product(*known, factor));
  }
  return binary(Opcode::Multiply, value, builder_.integer(factor));
}

void Indices::open_counter(const Index& variable, Id first, bool is_innermost) {
  counters_.push_back({variable, first, {}, is_innermost});
  if (!is_innermost) bind(variable, induction_variable(1));
}

Id Indices::induction_variable(int64_t step, Id base) {
  Counter& counter = counters_.back();
  for (const Induction& known : counter.inductions) {
    if (known.step == step && known.base == base) return known.value;
  }
  const Id value = builder_.carry(add(base, {counter.first, step}), Bank::General, 8);
  counter.inductions.push_back({value, step, base});
  return value;
}

Id Indices::moving_pointer(Id base, const Index& index, int64_t factor) {
  // Each costs an addition in every iteration. Further arrays share an index instead.
  constexpr int kMostPointers = 2;
  if (counters_.empty() || !counters_.back().is_innermost) return kNone;
  const Counter& counter = counters_.back();
  const auto moving = std::ranges::find(index.terms(), counter.variable, &symbolic::Term::atom);
  if (moving == index.terms().end()) return kNone;
  const int64_t step = wrapping_product(moving->coefficient, factor);
  for (const Multiple& term : terms(index, factor, &*moving)) {
    if (builder_.depth(term.value) >= builder_.loop_depth()) return kNone;
    base = add(base, term);
  }
  const auto is_other = [&](const Induction& known) {
    return known.base != kNone && (known.base != base || known.step != step);
  };
  if (std::ranges::count_if(counter.inductions, is_other) == kMostPointers) return kNone;
  return induction_variable(step, base);
}

Test Indices::close_counter(Id end, std::vector<Id>& yields) {
  // A step that small cannot wrap round to the end early.
  const auto is_small = [](const Induction& induction) {
    return induction.step != 0 && std::in_range<int32_t>(induction.step);
  };
  const std::vector<Induction>& inductions = counters_.back().inductions;
  if (std::ranges::none_of(inductions, is_small)) induction_variable(1);
  for (const Induction& induction : inductions) {
    yields.push_back(binary(Opcode::Add, induction.value, builder_.integer(induction.step)));
  }
  const Induction tested = *std::ranges::find_if(inductions, is_small);
  counters_.pop_back();
  return {Relation::NotEqual, 8, tested.value, add(tested.base, {end, tested.step})};
}

Id Indices::quotient(const Index& numerator, const Index& divisor) {
  Id top = value(numerator);
  const auto constant = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(constant)) {
    return binary(Opcode::ShiftRight, top, builder_.integer(std::countr_zero(constant)));
  }
  // For n < 0, floor(n / d) is ~(~n / d).
  const symbolic::Interval range = symbolic::bounds(numerator);
  const Id sign = range.lower < 0 ? binary(Opcode::ShiftRight, top, builder_.integer(63)) : kNone;
  if (sign != kNone) top = binary(Opcode::Xor, top, sign);
  Id result = kNone;
  if (divisor.is_constant() && std::in_range<int32_t>(divisor.offset()) &&
      std::in_range<int32_t>(range.lower) && std::in_range<int32_t>(range.upper)) {
    // Granlund and Montgomery's division by an invariant: with 31 bits, the product fits in 64.
    const int shift = 31 + static_cast<int>(std::bit_width(constant - 1));
    const auto reciprocal = static_cast<int64_t>(((uint64_t{1} << shift) / constant) + 1);
    result =
        binary(Opcode::ShiftRight, times(top, reciprocal), builder_.integer(shift), DType::UInt64);
  } else {
    // An empty axis would divide by zero. Nothing uses the quotient then, but it must not trap.
    const Id bottom = divisor.is_constant()
                          ? value(divisor)
                          : binary(Opcode::Max, value(divisor), builder_.integer(1));
    result = binary(Opcode::Divide, top, bottom, DType::UInt64);
  }
  return sign == kNone ? result : binary(Opcode::Xor, result, sign);
}

Id Indices::atom(const Index& atom) {
  if (const auto found = atoms_.find(atom); found != atoms_.end()) return found->second;
  const Index::Kind kind = atom.kind();
  if (kind == Index::Kind::Variable) {
    if (!counters_.empty() && counters_.back().variable == atom) return induction_variable(1);
    throw std::logic_error("variable " + atom.name() + " is used out of scope");
  }
  const Index& left = atom.operands()[0];
  const Index& right = atom.operands()[1];
  Id result = kNone;
  if (const auto plain = symbolic::lowered(atom)) {
    result = value(*plain);
  } else if (kind == Index::Kind::Quotient) {
    result = quotient(left, right);
  } else {
    const Opcode extremum = kind == Index::Kind::Minimum ? Opcode::Min : Opcode::Max;
    const Id first = value(left);
    result =
        binary(kind == Index::Kind::Product ? Opcode::Multiply : extremum, first, value(right));
  }
  bind(atom, result);
  return result;
}

std::vector<Indices::Multiple> Indices::terms(const Index& index, int64_t factor,
                                              const symbolic::Term* omitted) {
  std::vector<Multiple> terms;
  terms.reserve(index.terms().size());
  for (const symbolic::Term& term : index.terms()) {
    if (&term == omitted) continue;
    const int64_t step = wrapping_product(term.coefficient, factor);
    if (counters_.empty() || !counters_.back().is_innermost ||
        counters_.back().variable != term.atom) {
      terms.push_back({atom(term.atom), step});
      continue;
    }
    const std::vector<Induction>& inductions = counters_.back().inductions;
    const auto scaled = std::ranges::find_if(inductions, [&](const Induction& known) {
      return known.base == kNone && known.step > 0 && step % known.step == 0 &&
             is_scale(step / known.step);
    });
    if (scaled != inductions.end()) {
      terms.push_back({scaled->value, step / scaled->step});
    } else {
      // An address scales by this much for nothing, and the variable itself is of most use.
      terms.push_back(is_scale(step) ? Multiple{induction_variable(1), step}
                                     : Multiple{induction_variable(step), 1});
    }
  }
  std::ranges::sort(terms, {}, [&](const Multiple& term) {
    return std::pair(builder_.depth(term.value), term.value);
  });
  return terms;
}

Id Indices::add(Id sum, const Multiple& term) {
  if (sum == kNone) return times(term.value, term.factor);
  if (term.factor == -1) return binary(Opcode::Subtract, sum, term.value);
  return binary(Opcode::Add, sum, times(term.value, term.factor));
}

Id Indices::value(const Index& index) {
  const std::vector<Multiple> all = terms(index, 1);
  Id sum = kNone;
  for (const Multiple& term : all) sum = add(sum, term);
  if (sum == kNone) return builder_.integer(index.offset());
  return binary(Opcode::Add, sum, builder_.integer(index.offset()));
}

Address Indices::address(Id base, int64_t offset, const Index& index, int element_bytes) {
  // Accesses that differ by a constant share a base, even if the constant is too large to encode.
  const uint64_t bytes = static_cast<uint64_t>(offset) +
                         static_cast<uint64_t>(wrapping_product(index.offset(), element_bytes));
  const auto near = static_cast<int32_t>(bytes);
  const auto far = static_cast<int64_t>(bytes - static_cast<uint64_t>(int64_t{near}));
  if (far != 0) base = binary(Opcode::Add, base, builder_.integer(far));
  Address address{.base = base, .offset = near};
  if (const Id pointer = moving_pointer(address.base, index, element_bytes); pointer != kNone) {
    return {.base = pointer, .offset = near};
  }
  const std::vector<Multiple> all = terms(index, element_bytes);
  for (const Multiple& term : all) {
    // A term of the loop that holds the access stays apart, so that arrays share it.
    if (&term == &all.back() && builder_.depth(term.value) >= builder_.loop_depth()) {
      address.index = is_scale(term.factor) ? term.value : times(term.value, term.factor);
      address.scale = is_scale(term.factor) ? static_cast<int32_t>(term.factor) : 1;
    } else {
      address.base = add(address.base, term);
    }
  }
  return address;
}

Test Indices::is_nonnegative(const Index& index) {
  const Index variable = index - index.offset();
  const auto is_negative = [](const symbolic::Term& term) { return term.coefficient < 0; };
  if (std::ranges::all_of(index.terms(), is_negative)) {
    return {Relation::LessEqual, 8, value(-variable), builder_.integer(index.offset())};
  }
  return {Relation::LessEqual, 8, builder_.integer(-index.offset()), value(variable)};
}

}  // namespace quorem::codegen::native
