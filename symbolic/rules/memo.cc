#include "symbolic/rules/memo.h"

#include "absl/container/flat_hash_map.h"
#include "symbolic/rules/rewriter.h"

namespace quorem::symbolic {
namespace {

/// The table starts afresh after this many requests, each of which memoises a little.
constexpr int kMostRequests = 1 << 14;

}  // namespace

struct Memo::Table {
  absl::flat_hash_map<Predicate, std::shared_ptr<Rewriter>, std::hash<Predicate>> rewriters;
  int requests = 0;
};

thread_local Memo::Table* Memo::current_ = nullptr;

Memo::Memo() {
  if (current_ != nullptr) return;
  table_ = std::make_unique<Table>();
  current_ = table_.get();
}

Memo::~Memo() {
  if (table_) current_ = nullptr;
}

std::shared_ptr<Rewriter> Memo::rewriter(const Predicate& facts) {
  Table* table = current_;
  if (table == nullptr) return std::make_shared<Rewriter>(facts);
  if (++table->requests > kMostRequests) *table = {};
  if (const auto found = table->rewriters.find(facts); found != table->rewriters.end()) {
    return found->second;
  }
  auto made = std::make_shared<Rewriter>(facts);
  table->rewriters.emplace(facts, made);
  return made;
}

}  // namespace quorem::symbolic
