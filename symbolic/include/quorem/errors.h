#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace quorem {

/// Shapes, axes or sizes that an operation cannot take.
struct ShapeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// An axis that a tensor does not have. In Python it is an IndexError too, as the standard asks.
struct AxisError : ShapeError {
  using ShapeError::ShapeError;
};

/// A dtype that an operation cannot take, or a value that a dtype cannot hold.
struct DTypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// Roles that disagree, or a pattern or an equation that is malformed.
struct RoleError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// An index outside its axis.
struct IndexError : std::out_of_range {
  using std::out_of_range::out_of_range;
};

/// A file is damaged, is in a format that cannot be read, or does not hold what was expected.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A kernel could not be compiled or loaded.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A device is missing, lost, or unable to do what was asked.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An allocation failed. The message gives its size.
class MemoryError : public std::bad_alloc {
 public:
  explicit MemoryError(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Copies without throwing, unlike a string.
};

}  // namespace quorem
