#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "quorem/symbolic/index_map.h"
#include "quorem/symbolic/parse.h"
#include "quorem/symbolic/trace.h"
#include "symbolic/text/syntax.h"

namespace quorem::symbolic {

inline std::ostream& operator<<(std::ostream& out, const Index& x) { return out << to_string(x); }
inline std::ostream& operator<<(std::ostream& out, const Predicate& x) {
  return out << to_string(x);
}
inline std::ostream& operator<<(std::ostream& out, Interval x) {
  return out << "[" << x.lower << ", " << x.upper << "]";
}

/// Variables declared as text, each as `name lower upper`, and expressions over them.
class Variables {
 public:
  Variables() = default;
  Variables(std::initializer_list<std::string> declarations);

  void declare(const std::string& declaration);
  Index index(const std::string& text) const { return parse_index(text, list_); }
  Predicate predicate(const std::string& text) const { return parse_predicate(text, list_); }
  const std::vector<Index>& list() const { return list_; }

 private:
  std::vector<Index> list_;
};

using Point = std::map<std::string, int64_t>;

/// The value of a text as Python gives it, with no use of Index. A condition gives 0 or 1.
int64_t value_at(const Syntax& syntax, const Point& point);

/// Visits every point within the bounds of `variables`, each of which may use those before it.
void for_each_point(const std::vector<Index>& variables,
                    const std::function<void(const Point&)>& visit);

class Recorder : public Listener {
 public:
  void on_derivation(const Derivation& derivation) override { derivations.push_back(derivation); }
  void on_range_step(const RangeStep& step) override { range_steps.push_back(step); }

  std::vector<Derivation> derivations;
  std::vector<RangeStep> range_steps;
};

/// Gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t lower, int64_t upper) {
    return lower + static_cast<int64_t>(engine_() % static_cast<uint64_t>(upper - lower + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }
  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (int64_t k = std::ssize(items) - 1; k > 0; --k) std::swap(items[k], items[between(0, k)]);
  }

 private:
  std::mt19937_64 engine_;
};

struct RandomProblem {
  Variables variables;
  std::string index;
  std::string predicate;
  std::string facts;
};

/// Over a few small variables, some negative, some bounded by symbolic sizes.
RandomProblem random_problem(uint64_t seed);

/// The same, with short texts that are rich in `min`, `max`, selects, `or`, `not`, `!=` and
/// divisors of any sign.
RandomProblem random_piecewise_problem(uint64_t seed);

struct Chain {
  Shape source;
  std::vector<Movement> movements;
};

std::string to_string(const Chain& chain);

/// Of at most a few thousand elements.
Chain random_chain(uint64_t seed);
/// A chain that loses no element, followed by its inverse.
Chain random_round_trip(uint64_t seed);

/// The source's address for each element of the view in row-major order, or -1 in padding. It is
/// worked out by moving an array of addresses, with no index expression.
std::vector<int64_t> addresses_of(const Chain& chain, const Substitution& sizes = {});

/// The same, by evaluating the text of a map.
std::vector<int64_t> addresses_of(const IndexMap& map, const Substitution& sizes = {});

}  // namespace quorem::symbolic
