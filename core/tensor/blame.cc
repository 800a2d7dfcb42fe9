#include "core/tensor/blame.h"

#include <algorithm>
#include <string>

#include "core/ir/message.h"
#include "quorem/errors.h"

namespace quorem::ops {
namespace {

/// Every op's error begins with its name, as one word.
std::string renamed(std::string_view text, std::string_view operation) {
  const size_t end = std::min(text.find_first_of(" :'"), text.size());
  if (text.substr(0, end) == operation) return std::string(text);
  if (!text.substr(end).starts_with(": ")) return message(operation, ": ", text);
  text.remove_prefix(end + 2);
  // A conflict of roles counts the axes of an intermediate, which the user never saw.
  const size_t colon = text.find(": expected");
  if (text.starts_with("axis ") && colon != std::string_view::npos) text.remove_prefix(colon + 2);
  return message(operation, ": ", text);
}

}  // namespace

void blame(std::string_view operation) {
  try {
    throw;
  } catch (const AxisError& error) {
    throw AxisError(renamed(error.what(), operation));
  } catch (const ShapeError& error) {
    throw ShapeError(renamed(error.what(), operation));
  } catch (const DTypeError& error) {
    throw DTypeError(renamed(error.what(), operation));
  } catch (const RoleError& error) {
    throw RoleError(renamed(error.what(), operation));
  } catch (const DeviceError& error) {
    throw DeviceError(renamed(error.what(), operation));
  } catch (const IndexError& error) {
    throw IndexError(renamed(error.what(), operation));
  }
}

}  // namespace quorem::ops
