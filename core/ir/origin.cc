#include "core/ir/origin.h"

#include <array>
#include <atomic>
#include <set>

#include "core/ir/message.h"
#include "symbolic/process/locks.h"

namespace quorem::graph {
namespace {

std::atomic<int> origin_requests = 0;

}  // namespace

const Origin* intern(const Origin& origin) {
  // Every view asks, so a direct-mapped cache spares it the lock.
  thread_local std::array<const Origin*, 251> recents = {};
  const auto bits = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const uintptr_t key = bits(origin.line) + bits(origin.operation) + bits(origin.scope) +
                        (2 * static_cast<uintptr_t>(origin.pass)) + (origin.is_result ? 1 : 0);
  const Origin*& recent = recents[key % recents.size()];
  if (recent == nullptr || *recent != origin) {
    const auto lock = process::lock(process::Lock::Lines);
    static auto& all = *new std::set<Origin>;
    recent = &*all.insert(origin).first;
  }
  return recent;
}

const Origin* as_result(const Origin* origin) {
  Origin marked = origin != nullptr ? *origin : Origin();
  marked.is_result = true;
  return intern(marked);
}

const std::string* join_scopes(const std::string* outer, std::string_view inner) {
  if (inner.empty()) return outer;
  const auto lock = process::lock(process::Lock::Lines);
  static auto& all = *new std::set<std::string>;
  return &*all.insert(outer != nullptr ? message(*outer, "/", inner) : std::string(inner)).first;
}

std::string place_of(const Origin* origin) {
  if (origin == nullptr) return "";
  const SourceLine* line = origin->line;
  std::string place = line != nullptr ? message(line->file, ":", line->line) : "";
  if (origin->scope != nullptr)
    place += message(place.empty() ? "" : " in ", "scope ", *origin->scope);
  return place;
}

std::string operation_of(const Origin* origin, std::string_view otherwise) {
  if (origin == nullptr) return std::string(otherwise);
  const bool is_named = origin->operation != nullptr;
  if (origin->pass == Pass::Primal) return std::string(is_named ? origin->operation : otherwise);
  return message(origin->pass == Pass::Backward ? "the gradient of " : "the tangent of ",
                 is_named ? origin->operation : "an op");
}

OriginContext& origin_context() {
  thread_local OriginContext context;
  return context;
}

const Origin* current_origin() {
  OriginContext& context = origin_context();
  if (context.fixed != nullptr) return context.fixed;
  const Origin origin{.line = current_line(OriginRequest::exists()),
                      .operation = context.operation,
                      .scope = context.scope,
                      .pass = context.pass,
                      .is_exempt = context.is_exempt};
  if (origin == Origin()) return nullptr;
  const Origin* interned = intern(origin);
  // The stack is walked once for all the nodes of an op.
  if (context.operation != nullptr) context.fixed = interned;
  return interned;
}

OriginScope::OriginScope(const OriginContext& context) { context_ = context; }

OriginScope::OriginScope(const char* operation) {
  context_.operation = operation;
  context_.fixed = nullptr;
}

OriginScope::OriginScope(const Origin* origin)
    : OriginScope(origin, origin != nullptr ? origin->pass : origin_context().pass) {}

OriginScope::OriginScope(const Origin* origin, Pass pass) {
  context_.pass = pass;
  if (origin == nullptr) return;
  Origin inherited = *origin;
  inherited.pass = pass;
  inherited.is_result = false;
  context_.fixed = intern(inherited);
  // A custom rule calls ops of its own, which stay in the scope of what it differentiates.
  context_.scope = origin->scope;
  context_.is_exempt = origin->is_exempt;
}

OriginRequest::OriginRequest() { ++origin_requests; }

OriginRequest::~OriginRequest() { --origin_requests; }

bool OriginRequest::exists() { return origin_requests.load(std::memory_order_relaxed) > 0; }

}  // namespace quorem::graph
