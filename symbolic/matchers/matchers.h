#pragma once

#include "symbolic/rules/rule.h"

/// Where to look for each rule of rules.cc. Nothing in this folder is trusted.
namespace quorem::symbolic::match {

bool single_value(const Index& atom, Attempt& attempt);

bool either_operand(const Index& extremum, Attempt& attempt);
bool dominated_operand(const Index& extremum, Attempt& attempt);
bool extract_common(const Index& choice, Attempt& attempt);
bool reflect(const Index& extremum, Attempt& attempt);
bool associate(const Index& extremum, Attempt& attempt);
bool whole_select(const Index& select, Attempt& attempt);
bool flip_select(const Index& select, Attempt& attempt);

bool constant_quotient(const Index& quotient, Attempt& attempt);
bool extract_multiple(const Index& quotient, Attempt& attempt);
bool mirror(const Index& quotient, Attempt& attempt);
bool exact_quotient(const Index& quotient, Attempt& attempt);
bool cancel_factor(const Index& quotient, Attempt& attempt);
bool unnest(const Index& quotient, Attempt& attempt);
bool unnest_negative(const Index& quotient, Attempt& attempt);
bool signed_multiple(const Index& quotient, Attempt& attempt);

bool whole_condition(const Index& condition, Attempt& attempt);
bool divide_condition(const Index& condition, Attempt& attempt);
bool quotient_at_least(const Index& condition, Attempt& attempt);
bool quotient_at_most(const Index& condition, Attempt& attempt);
bool solve_quotient(const Index& condition, Attempt& attempt);
bool below_minimum(const Index& condition, Attempt& attempt);
bool above_maximum(const Index& condition, Attempt& attempt);

}  // namespace quorem::symbolic::match
