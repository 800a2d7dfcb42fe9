#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quorem/symbolic/predicate.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/text/pieces.h"

namespace quorem::symbolic {
namespace {

/// Past this size, an atom is written once and then named, with Python's `:=`.
constexpr int64_t kLargestWrittenOut = 5000;

/// How tightly the outermost operator of a text binds.
enum class Binding : uint8_t { Sum, Division, Product, Atom };

struct Text {
  std::string text;
  Binding binding = Binding::Atom;

  std::string at_least(Binding wanted) const { return binding < wanted ? "(" + text + ")" : text; }
};

std::string unsigned_text(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return absl::StrCat(value < 0 ? -bits : bits);
}

class Printer {
 public:
  explicit Printer(bool names_atoms) : names_atoms_(names_atoms) {}

  Text sum(const Index& index) {
    if (index.is_constant()) return {absl::StrCat(index.offset())};
    return join(arrange(index, false));
  }

  /// `index >= 0`, and if there is a `limit`, also `index <= limit`.
  std::string condition(const Index& index, std::optional<int64_t> limit) {
    Pieces pieces = arrange(index, true);
    const auto positive = [](const Piece& piece) { return piece.coefficient > 0; };
    const auto constant = static_cast<__int128>(std::exchange(pieces.constant, 0));
    const auto number = [](__int128 value) { return absl::StrCat(saturate(value)); };
    if (std::ranges::any_of(pieces.list, positive) && !std::ranges::all_of(pieces.list, positive) &&
        limit.value_or(0) == 0 && (constant == 0 || (constant == -1 && !limit))) {
      Pieces smaller = pieces;
      std::erase_if(smaller.list, positive);
      std::erase_if(pieces.list, std::not_fn(positive));
      const std::string left = join(negated(smaller)).text;
      return left + (limit ? " == " : constant == 0 ? " <= " : " < ") + join(pieces).text;
    }
    const bool flipped = !positive(pieces.list.front());
    const std::string middle = join(flipped ? negated(pieces) : pieces).text;
    if (limit == 0) return middle + " == " + number(flipped ? constant : -constant);
    if (limit) {
      const __int128 lower = flipped ? constant - *limit : -constant;
      return number(lower) + " <= " + middle + " < " + number(lower + *limit + 1);
    }
    if (!flipped) return middle + " >= " + number(-constant);
    const bool is_multiple = pieces.list.size() == 1 && constant == 0 &&
                             pieces.list[0].form == Piece::Form::Remainder &&
                             pieces.list[0].scale == 1;
    if (constant == kUnbounded) return middle + " <= " + number(constant);
    return is_multiple ? middle + " == 0" : middle + " < " + number(constant + 1);
  }

 private:
  Pieces arrange(const Index& index, bool constant_is_free) {
    if (!names_atoms_) return arranger_.arrange(index, constant_is_free);
    Pieces pieces{.constant = index.offset()};
    for (const auto& [coefficient, atom] : index.terms()) {
      pieces.list.push_back({coefficient, Piece::Form::Atom, atom});
    }
    return pieces;
  }

  static Pieces negated(Pieces pieces) {
    for (Piece& piece : pieces.list) piece.coefficient = -piece.coefficient;
    return pieces;
  }

  Text division(const Index& quotient, std::string_view symbol) {
    const auto [numerator, divisor] = arranger_.fraction(quotient);
    const std::string left = sum(numerator).at_least(Binding::Division);
    return {left + std::string(symbol) + sum(divisor).at_least(Binding::Atom), Binding::Division};
  }

  Text operation(const Index& atom) {
    if (atom.kind() == Kind::Quotient) return division(atom, " // ");
    const Text first = sum(atom.operands()[0]);
    const Text second = sum(atom.operands()[1]);
    if (atom.kind() == Kind::Product) {
      return {first.at_least(Binding::Product) + "*" + second.at_least(Binding::Atom),
              Binding::Product};
    }
    return {(atom.kind() == Kind::Minimum ? "min(" : "max(") + first.text + ", " + second.text +
            ")"};
  }

  Text atom(const Index& atom) {
    if (atom.kind() == Kind::Variable) return {atom.name()};
    if (!names_atoms_) return operation(atom);
    const auto [entry, is_new] = names_.try_emplace(IndexNode::of(atom), names_.size());
    const std::string name = absl::StrCat("_", entry->second);
    return {is_new ? "(" + name + " := " + operation(atom).text + ")" : name};
  }

  /// Without its coefficient.
  Text body(const Piece& piece) {
    Text text = piece.form == Piece::Form::Atom        ? atom(piece.subject)
                : piece.form == Piece::Form::Remainder ? division(piece.subject, " % ")
                                                       : sum(piece.subject);
    if (piece.scale == 1) return text;
    return {sum(piece.scale).at_least(Binding::Product) + "*" + text.at_least(Binding::Product),
            Binding::Product};
  }

  /// The first of `list` and the others of its size, as one product: `12*(i + j)`. Takes them out.
  Text take_summand(std::vector<Piece>& list) {
    const Piece first = list.front();
    const int64_t size = magnitude(first.coefficient);
    Pieces alike;
    std::erase_if(list, [&](const Piece& piece) {
      if (!alike.list.empty() && (size == 1 || magnitude(piece.coefficient) != size)) return false;
      alike.list.push_back(piece);
      alike.list.back().coefficient /= first.coefficient;
      return true;
    });
    Text text = alike.list.size() == 1 ? body(first) : join(alike);
    if (size == 1) return text;
    return {absl::StrCat(size, "*", text.at_least(Binding::Product)), Binding::Product};
  }

  Text join(Pieces pieces) {
    auto& list = pieces.list;
    const auto positive =
        std::ranges::find_if(list, [](const Piece& x) { return x.coefficient > 0; });
    Text text;
    if (positive != list.end()) {
      std::rotate(list.begin(), positive, positive + 1);
      text = take_summand(list);
    } else if (pieces.constant > 0 || list.empty() ||
               (pieces.constant < 0 && list[0].coefficient == -1)) {
      text = {absl::StrCat(std::exchange(pieces.constant, 0))};
    } else {
      text = {"-" + take_summand(list).at_least(Binding::Product), Binding::Product};
    }
    while (!list.empty()) {
      text.text += list.front().coefficient < 0 ? " - " : " + ";
      text.text += take_summand(list).at_least(Binding::Division);
      text.binding = Binding::Sum;
    }
    if (pieces.constant == 0) return text;
    return {text.text + (pieces.constant < 0 ? " - " : " + ") + unsigned_text(pieces.constant),
            Binding::Sum};
  }

  bool names_atoms_;
  Arranger arranger_;
  absl::flat_hash_map<const IndexNode*, size_t> names_;
};

bool is_huge(const Index& index) { return written_size(index) > kLargestWrittenOut; }

/// The constant `left + right`, if their terms are opposite.
std::optional<int64_t> constant_sum(const Index& left, const Index& right) {
  const auto opposite = [](const Term& a, const Term& b) {
    return a.atom == b.atom && a.coefficient == -b.coefficient;
  };
  const __int128 total = static_cast<__int128>(left.offset()) + right.offset();
  const bool fits = std::max(magnitude(left.offset()), magnitude(right.offset())) < kUnbounded / 4;
  if (!fits || total < 0 || !std::ranges::equal(left.terms(), right.terms(), opposite)) return {};
  return static_cast<int64_t>(total);
}

std::string conjunction(const Predicate& predicate, Printer& printer) {
  if (predicate.is_true()) return "True";
  if (predicate.is_false()) return "False";
  std::vector<Index> conditions(predicate.conditions().begin(), predicate.conditions().end());
  std::ranges::stable_sort(conditions, precedes,
                           [](const Index& x) { return IndexNode::of(x.terms().back().atom); });

  std::vector<std::string> parts;
  for (auto next = conditions.begin(); next != conditions.end(); ++next) {
    const auto twin = std::find_if(next + 1, conditions.end(),
                                   [&](const Index& x) { return constant_sum(*next, x); });
    const bool has_twin = twin != conditions.end();
    parts.push_back(printer.condition(*next, has_twin ? constant_sum(*next, *twin) : std::nullopt));
    if (has_twin) conditions.erase(twin);
  }
  return absl::StrJoin(parts, " and ");
}

}  // namespace

std::string to_string(const Index& index) { return Printer(is_huge(index)).sum(index).text; }

std::string to_string(const Predicate& predicate) {
  Printer printer(std::ranges::any_of(predicate.conditions(), is_huge));
  return conjunction(predicate, printer);
}

std::string to_string(const Index& index, const Predicate& beside) {
  if (is_huge(index) || std::ranges::any_of(beside.conditions(), is_huge)) return to_string(index);
  Printer printer(false);
  conjunction(beside, printer);
  return printer.sum(index).text;
}

}  // namespace quorem::symbolic
