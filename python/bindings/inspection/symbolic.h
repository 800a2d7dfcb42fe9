#pragma once

#include "quorem/symbolic/predicate.h"

namespace quorem::python {

/// An Index whose text shares its divisions with that of the predicate beside it.
struct Address : symbolic::Index {
  symbolic::Predicate valid;
};

}  // namespace quorem::python
