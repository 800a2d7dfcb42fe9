#pragma once

#include <memory>

#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

class Rewriter;

/// While one exists, this thread's simplifications share a rewriter for each set of facts, and so
/// all that it has memoised. No result changes. Only the outermost holds anything, and what it
/// holds is bounded.
class Memo {
 public:
  Memo();
  ~Memo();
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;

  /// The rewriter for `facts`. It is a new one if the thread has no Memo.
  static std::shared_ptr<Rewriter> rewriter(const Predicate& facts);

 private:
  struct Table;
  static thread_local Table* current_;

  std::unique_ptr<Table> table_;
};

}  // namespace quorem::symbolic
