// `let`: groups the statements by the tensors that they define, and evaluates those in the order of
// their dependences.

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <utility>

#include "core/ops/equations/evaluator.h"
#include "core/ops/equations/recurrences/recurrence.h"
#include "core/ops/equations/sizes.h"
#include "core/tensor/checks.h"
#include "quorem/equations.h"

namespace quorem {
namespace equations {
namespace {

using Form = Syntax::Form;

class Program {
 public:
  Program(const Setting& setting, std::vector<Equation> statements, Arguments arguments)
      : setting_(setting), statements_(std::move(statements)), known_(std::move(arguments)) {
    for (const auto& [name, value] : known_) check_argument(name);
    for (const Equation& statement : statements_) {
      if (std::ranges::count(names_, statement.left.name) == 0)
        names_.push_back(statement.left.name);
    }
    find_dependences();
  }

  Tensor run() && {
    std::vector<const Equation*> all;
    all.reserve(statements_.size());
    for (const Equation& statement : statements_) all.push_back(&statement);
    std::vector<bool> is_defined(names_.size());
    // A tensor reaches more than any that it only reads, so this order is topological.
    std::vector<size_t> order(names_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t k) {
      return reaches_[k].size() + (reaches_[k].contains(k) ? 0 : 1);
    });
    std::optional<Tensor> result;
    for (const size_t first : order) {
      if (is_defined[first]) continue;
      infer_range_ends(all, known_);
      std::vector<std::string> names;
      for (size_t k = 0; k < names_.size(); ++k) {
        if (k != first && !(reaches_[first].contains(k) && reaches_[k].contains(first))) continue;
        names.push_back(names_[k]);
        is_defined[k] = true;
      }
      const std::vector<Tensor> tensors = define(names, reaches_[first].contains(first));
      for (size_t k = 0; k < names.size(); ++k) {
        if (names[k] == statements_.back().left.name) result = tensors[k];
        known_.emplace_back(names[k], tensors[k].unnamed());
      }
    }
    return result.value();
  }

 private:
  void check_argument(const std::string& name) const {
    const Arguments one = {{name, 0}};
    const auto uses = [&](const Equation& statement) { return !used_by(statement, one).empty(); };
    if (std::ranges::none_of(statements_, uses)) {
      throw RoleError(message("let: ", name, " is given, but '", setting_.text.characters,
                              "' does not use it"));
    }
    for (const Equation& statement : statements_) {
      if (statements_.size() == 1 || statement.left.name != name) continue;
      setting_.text.fail(statement.left.position, name, " is given, so it cannot be defined too");
    }
  }

  size_t position_of(const std::string& name) const {
    return std::ranges::find(names_, name) - names_.begin();
  }

  void find_dependences() {
    reaches_.resize(names_.size());
    std::set<std::string> scalars;
    for (const Equation& statement : statements_) {
      if (statement.left.operands.empty()) scalars.insert(statement.left.name);
    }
    for (const Equation& statement : statements_) {
      statement.right.for_each([&](const Syntax& part) {
        if ((part.form == Form::Access ||
             (part.form == Form::Name && scalars.contains(part.name))) &&
            position_of(part.name) < names_.size() &&
            std::ranges::count(known_, part.name, &Arguments::value_type::first) == 0) {
          reaches_[position_of(statement.left.name)].insert(position_of(part.name));
        }
      });
    }
    // Warshall's transitive closure.
    for (size_t middle = 0; middle < names_.size(); ++middle) {
      const std::set<size_t> beyond = reaches_[middle];
      for (std::set<size_t>& reached : reaches_) {
        if (reached.contains(middle)) reached.insert(beyond.begin(), beyond.end());
      }
    }
  }

  /// Evaluates tensors that read each other, or one that reads none of them.
  std::vector<Tensor> define(const std::vector<std::string>& names, bool is_recursive) const {
    std::vector<Equation> own;
    for (const Equation& statement : statements_) {
      if (std::ranges::count(names, statement.left.name) == 0) continue;
      expand_reduction_ranges(own.emplace_back(statement), known_);
    }
    if (is_recursive || own.size() > 1 ||
        std::ranges::count(own[0].left.operands, Form::Range, &Syntax::form) != 0) {
      return evaluate_pieces(setting_, own, known_, statements_);
    }
    const Arguments used = used_by(own[0], known_);
    return {evaluate(setting_, Scope(setting_.text, own[0], used), own[0].right)};
  }

  const Setting& setting_;
  std::vector<Equation> statements_;
  /// The arguments, the sizes that have been inferred, and the tensors that have been defined.
  Arguments known_;
  /// The tensors that are defined, and for each those that it reads, directly or not.
  std::vector<std::string> names_;
  std::vector<std::set<size_t>> reaches_;
};

}  // namespace
}  // namespace equations

Tensor let(std::string_view text, const std::vector<std::pair<std::string, Operand>>& arguments,
           Caller caller) {
  const graph::CallerScope called(caller.file, caller.line);
  const roles::Text source{"let", std::string(text)};
  std::vector<equations::Equation> statements = equations::parse(source);
  std::vector<Tensor> tensors;
  for (const auto& [name, value] : arguments) {
    if (value.tensor() != nullptr) tensors.push_back(*value.tensor());
  }
  const bool is_wide = std::ranges::count(tensors, DType::Float64, &Tensor::dtype) > 0;
  const equations::Setting setting{
      source, tensors.empty() ? Device() : Device(ops::common_device("let", tensors)),
      is_wide ? DType::Float64 : DType::Float32};
  const size_t position = statements.back().right.position;
  try {
    return equations::Program(setting, std::move(statements), arguments).run();
  } catch (const std::overflow_error& error) {
    source.fail<ShapeError>(position, error.what());
  }
}

}  // namespace quorem
