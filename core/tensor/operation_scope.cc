#include "core/tensor/operation_scope.h"

#include "core/ir/message.h"

namespace quorem::ops {
namespace {

thread_local std::string_view outermost;

}  // namespace

OperationScope::OperationScope(std::string_view name) : is_outermost_(outermost.empty()) {
  if (is_outermost_) outermost = name;
}

OperationScope::~OperationScope() {
  if (is_outermost_) outermost = {};
}

std::string_view called_operation(std::string_view operation) {
  // An op may name a part of itself: "attention's mask".
  const bool is_its_own = operation.substr(0, operation.find_first_of(" :'")) == outermost;
  return outermost.empty() || is_its_own ? operation : outermost;
}

std::string heading(std::string_view operation) {
  const std::string_view name = called_operation(operation);
  return name.empty() ? "" : message(name, ": ");
}

}  // namespace quorem::ops
