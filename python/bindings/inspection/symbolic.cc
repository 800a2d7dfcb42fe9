// The parts of `quorem.symbolic`, which python/quorem/symbolic puts together.

#include "python/bindings/inspection/symbolic.h"
#include "python/bindings/errors.h"

#include <pybind11/stl.h>

#include <limits>
#include <thread>

#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "quorem/symbolic/parse.h"
#include "quorem/symbolic/prove.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/bounds/divisors.h"
#include "symbolic/expression/traversal.h"

namespace quorem::python {
namespace {

using pybind11::literals::operator""_a;
using symbolic::Formula;
using symbolic::Index;
using symbolic::Predicate;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

Index to_index(py::handle object) {
  return py::isinstance<Index>(object) ? object.cast<Index>() : Arguments("Index").size(object);
}

symbolic::Expression to_expression(py::handle object) {
  if (py::isinstance<Predicate>(object)) return object.cast<Predicate>();
  return to_index(object);
}

py::object to_object(const symbolic::Expression& expression) {
  if (const auto* index = std::get_if<Index>(&expression)) return py::cast(*index);
  return py::cast(std::get<Predicate>(expression));
}

/// A value together with the way in which it is written.
template <class Value>
struct Written : Value {
  Formula formula;
};

/// What comes from a Dim or an IndexMap may divide by a size that is zero for an empty axis.
symbolic::Expression checked_expression(py::handle object) {
  return symbolic::with_signed_divisors(to_expression(object));
}

Predicate checked_facts(py::handle facts) { return std::get<Predicate>(checked_expression(facts)); }

Formula to_formula(py::handle object) {
  if (py::isinstance<Written<Index>>(object)) return object.cast<const Written<Index>&>().formula;
  if (py::isinstance<Written<Predicate>>(object)) {
    return object.cast<const Written<Predicate>&>().formula;
  }
  return Formula(checked_expression(object));
}

py::tuple to_object(symbolic::Interval range) {
  return py::make_tuple(range.lower <= -kLargest ? py::none() : py::cast(range.lower),
                        range.upper == kLargest ? py::none() : py::cast(range.upper));
}

py::dict to_object(const symbolic::Verdict& verdict) {
  py::dict point;
  for (const auto& [name, value] : verdict.counterexample)
    point[py::str(name)] = py::int_(py::str(value));
  constexpr const char* kStatuses[] = {"proven", "refuted", "unknown"};
  return py::dict("status"_a = kStatuses[static_cast<int>(verdict.status)],
                  "counterexample"_a = point);
}

using Operator = symbolic::Expression (*)(const Index&, const Index&);

void def_operator(py::class_<Index>& type, const std::string& name, Operator apply,
                  const std::string& result, bool reflected = false) {
  type.def(
      name.c_str(),
      [=](const Index& self, py::handle other) {
        const bool is_integer = PyIndex_Check(other.ptr()) != 0 && as_tensor(other) == nullptr;
        if (!is_integer && !py::isinstance<Index>(other)) {
          return py::reinterpret_borrow<py::object>(Py_NotImplemented);
        }
        return to_object(reflected ? apply(to_index(other), self) : apply(self, to_index(other)));
      },
      Stub{"(self, other: Index | _Size, /) -> " + result});
}

template <class Value>
py::class_<Value> bind_expression(py::module_& module, const char* name, const char* doc) {
  py::class_<Value> type(module, name, doc);
  type.attr("__module__") = "quorem.symbolic";
  const py::class_<Written<Value>, Value> written(module, ("_Written" + std::string(name)).c_str());
  return type.def("__repr__", [](py::handle self) { return to_string(to_formula(self)); })
      .def_property_readonly(
          "op", [](py::handle self) { return std::string(to_string(to_formula(self).op())); },
          "The outermost operator as it is printed: `+`, `//`, `min`, `if`, `<=`, `and` and so on, "
          "or `constant`, `variable`, `True` or `False`.")
      .def_property_readonly(
          "operands",
          [](py::handle self) {
            py::list all;
            for (const Formula& operand : to_formula(self).operands()) {
              all.append(formula_object(operand));
            }
            return py::tuple(all);
          },
          Stub{"-> tuple[Index | Predicate, ...]"}, "Those of `op`, in the order of the text.")
      .def("__bool__", [](const Value& self) {
        if constexpr (std::is_same_v<Value, Index>) {
          if (self.is_constant()) return self != 0;
        } else {
          if (self.is_true() || self.is_false()) return self.is_true();
        }
        throw py::type_error("whether " + to_string(self) +
                             " holds depends on its variables; join conditions with &, as in "
                             "(0 <= i) & (i < 4), and decide them with simplify");
      });
}

void bind_expressions(py::module_& module) {
  auto index = bind_expression<Index>(module, "Index",
                                      "An integer expression. `==` compares forms, not values.");
  index.def(py::init(&to_index), Stub{"(self, value: Index | _Size, /) -> None"})
      .def_property_readonly(
          "name",
          [](const Index& self) {
            return self.kind() == Index::Kind::Variable ? py::cast(self.name()) : py::none();
          },
          Stub{"-> str | None"}, "That of a variable.")
      .def_property_readonly(
          "value",
          [](const Index& self) {
            return self.is_constant() ? py::cast(self.offset()) : py::none();
          },
          Stub{"-> int | None"}, "That of a constant.")
      .def("__neg__", [](const Index& self) { return -self; })
      .def("__hash__",
           [](const Index& self) {
             return self.is_constant() ? py::hash(py::int_(self.offset()))
                                       : static_cast<ssize_t>(self.hash());
           })
      .def("__eq__", &Index::operator==, py::is_operator())
      .def(
          "__eq__", [](const Index& self, int64_t other) { return self == other; },
          py::is_operator());
  using Pair = std::pair<std::string, Operator>;
  using E = symbolic::Expression;
  using I = const Index&;
  for (const auto& [name, apply] :
       {Pair("add", [](I x, I y) -> E { return x + y; }),
        Pair("sub", [](I x, I y) -> E { return x - y; }),
        Pair("mul", [](I x, I y) -> E { return x * y; }),
        Pair("floordiv",
             [](I x, I y) -> E { return y == 0 ? floor_divide(x, y) : signed_floor_divide(x, y); }),
        Pair("mod",
             [](I x, I y) -> E { return y == 0 ? remainder(x, y) : signed_remainder(x, y); })}) {
    def_operator(index, "__" + name + "__", apply, "Index");
    def_operator(index, "__r" + name + "__", apply, "Index", /*reflected=*/true);
  }
  def_operator(index, "__lt__", [](I x, I y) -> E { return less(x, y); }, "Predicate");
  def_operator(index, "__le__", [](I x, I y) -> E { return less_equal(x, y); }, "Predicate");
  def_operator(index, "__gt__", [](I x, I y) -> E { return less(y, x); }, "Predicate");
  def_operator(index, "__ge__", [](I x, I y) -> E { return less_equal(y, x); }, "Predicate");

  bind_expression<Predicate>(module, "Predicate",
                             "Comparisons of indices, joined by `&`, `|` and `~`.")
      .def("__hash__", &Predicate::hash)
      .def("__eq__", &Predicate::operator==, py::is_operator())
      .def(
          "__and__", [](const Predicate& x, const Predicate& y) { return x & y; },
          py::is_operator(), Stub{"(self, other: Predicate, /) -> Predicate"})
      .def(
          "__or__", [](const Predicate& x, const Predicate& y) { return x | y; }, py::is_operator(),
          Stub{"(self, other: Predicate, /) -> Predicate"})
      .def("__invert__", [](const Predicate& x) { return !x; });

  module.def("_minimum_index", [](I x, I y) { return minimum(x, y); });
  module.def("_maximum_index", [](I x, I y) { return maximum(x, y); });
  module.def("_select_index", [](const Predicate& test, I x, I y) { return select(test, x, y); });
}

/// Each variable by its name, with those in their bounds.
void collect_variables(const Index& index, py::dict& found) {
  for (const Index& variable : variables(index)) {
    const py::str name(variable.name());
    if (found.contains(name)) {
      if (found[name].cast<Index>() == variable) continue;
      throw py::value_error("two different variables are named " + variable.name());
    }
    found[name] = variable;
    for (const Index& end : variable.operands()) collect_variables(end, found);
  }
}

py::dict variables_of(const py::args& expressions) {
  py::dict found;
  for (const py::handle object : expressions) {
    const symbolic::Expression expression = to_expression(object);
    for (const Index& part : symbolic::indices_of(expression)) collect_variables(part, found);
    if (!py::isinstance<Written<Index>>(object) && !py::isinstance<Written<Predicate>>(object)) {
      continue;
    }
    // A text may have variables that cancel in its value.
    for (const Index& variable : variables(to_formula(object))) collect_variables(variable, found);
  }
  return found;
}

class StepCollector : public symbolic::Listener {
 public:
  void on_derivation(const symbolic::Derivation& derivation) override {
    for (const symbolic::Rewrite& step : derivation.steps) {
      py::dict bindings;
      for (const auto& [letter, value] : step.bindings) bindings[py::cast(letter)] = value;
      py::dict evidence;
      for (const auto& [index, range] : step.evidence) evidence[py::cast(index)] = to_object(range);
      const auto part = [](const symbolic::Expression& expression) {
        return to_object(symbolic::with_signed_divisors(expression));
      };
      steps.append(py::dict("rule"_a = step.rule, "before"_a = part(step.before),
                            "after"_a = part(step.after), "result"_a = part(step.result),
                            "bindings"_a = bindings, "evidence"_a = evidence));
    }
  }
  void on_range_step(const symbolic::RangeStep& /*step*/) override {}

  py::list steps;
};

/// A verifier for the length of a `with` block.
class OpenVerifier {
 public:
  explicit OpenVerifier(int64_t milliseconds)
      : verifier_(std::make_unique<symbolic::Verifier>(symbolic::Timeout(milliseconds))) {}
  OpenVerifier(const OpenVerifier&) = delete;
  OpenVerifier& operator=(const OpenVerifier&) = delete;
  // The thread that opened the verifier still points to it, so any other thread leaks it.
  ~OpenVerifier() {
    if (std::this_thread::get_id() != thread_) std::ignore = verifier_.release();
  }

  py::tuple close() {
    if (!verifier_ || std::this_thread::get_id() != thread_) {
      throw std::logic_error("a verify block must end once, in the thread that began it");
    }
    const std::unique_ptr<symbolic::Verifier> closing = std::move(verifier_);
    return py::make_tuple(closing->proven(), closing->unchecked());
  }

 private:
  std::unique_ptr<symbolic::Verifier> verifier_;
  std::thread::id thread_ = std::this_thread::get_id();
};

void bind_proofs(py::module_& module) {
  module.def("_prove_equal",
             [](py::handle left, py::handle right, py::handle where, int64_t milliseconds) {
               const symbolic::Expression x = checked_expression(left);
               const symbolic::Expression y = checked_expression(right);
               const Predicate facts = checked_facts(where);
               symbolic::Verdict verdict;
               {
                 const WithoutGil released;
                 verdict = prove_equal(x, y, facts, symbolic::Timeout(milliseconds));
               }
               return to_object(verdict);
             });
  module.def("_prove_rules", [] {
    py::list proofs;
    for (const symbolic::RuleProof& proof : symbolic::prove_rules()) {
      proofs.append(py::dict("name"_a = proof.name, "equation"_a = proof.equation,
                             "guard"_a = proof.guard, "purpose"_a = proof.purpose,
                             "domain"_a = proof.domain, "verdict"_a = to_object(proof.verdict)));
    }
    return proofs;
  });
  py::class_<OpenVerifier>(module, "_Verifier")
      .def(py::init<int64_t>())
      .def("close", &OpenVerifier::close, Stub{"-> tuple[int, list[str]]"});
}

}  // namespace

py::object formula_object(const Formula& formula) {
  return std::visit(
      [&]<class Value>(const Value& value) { return py::cast(Written<Value>{value, formula}); },
      formula.value());
}

void bind_symbolic(py::module_& module) {
  const py::object parse_error =
      bind_error<symbolic::ParseError>(module, "quorem.symbolic", "ParseError", PyExc_ValueError,
                                       "Text that is no expression. See `position`.");
  bind_error<symbolic::ProverError>(module, "quorem.symbolic", "ProverError", PyExc_RuntimeError,
                                    "Z3 is not installed, or could not decide.");
  bind_error<symbolic::ProofError>(module, "quorem.symbolic", "ProofError", PyExc_RuntimeError,
                                   "Quorem made a step that is wrong.");
  bind_expressions(module);
  bind_proofs(module);
  module.def("_variable", [](const std::string& name, py::handle lower, py::handle upper) {
    return Index::variable(name, lower.is_none() ? -kLargest : to_index(lower),
                           upper.is_none() ? kLargest : to_index(upper));
  });
  module.def("_variables", &variables_of, Stub{"-> dict[str, Index]"});
  module.def(
      "_parse",
      [type = py::handle(parse_error)](const std::string& text, const std::vector<Index>& known) {
        try {
          return formula_object(Formula::parse(text, known));
        } catch (const symbolic::ParseError& error) {
          const py::object raised = type(error.what());
          raised.attr("position") = error.position();
          py::set_error(type, raised);
          throw py::error_already_set();
        }
      },
      Stub{"-> Index | Predicate"});
  module.def(
      "_simplify",
      [](py::handle expression, py::handle facts) {
        return formula_object(simplify(to_formula(expression), checked_facts(facts)));
      },
      Stub{"-> Index | Predicate"});
  module.def("_steps", [](py::handle expression, py::handle facts) {
    StepCollector collector;
    simplify(to_formula(expression), checked_facts(facts));
    return collector.steps;
  });
  module.def(
      "_bounds",
      [](py::handle index, py::handle facts) {
        return to_object(bounds(std::get<Index>(checked_expression(index)), checked_facts(facts)));
      },
      Stub{"-> tuple[int | None, int | None]"});
  module.def(
      "_complexity",
      [](py::handle expression) {
        const symbolic::Complexity work = complexity(to_formula(expression));
        return py::make_tuple(work.divisions, work.operators);
      },
      Stub{"-> tuple[int, int]"});
  module.def(
      "_substitute_indices",
      [](py::handle expression, const symbolic::Substitution& substitution) {
        return to_object(substitute(to_formula(expression), substitution));
      },
      Stub{"-> Index | Predicate"});
  module.def("_to_c", [](py::handle expression, py::handle facts,
                         const std::optional<std::string>& function) {
    return function ? to_c_function(to_formula(expression), *function, checked_facts(facts))
                    : to_c(to_formula(expression), checked_facts(facts));
  });
}

}  // namespace quorem::python
