#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/device.h"

// A tensor's matrices are row-major, and LAPACK's column-major.

namespace quorem::lapack {

/// Elements of a row-major matrix.
template <class T>
struct Block {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  T& operator()(int64_t row, int64_t column) const { return data[(row * stride) + column]; }
  /// The first `width` columns of `count` rows from `first` on.
  Block part(int64_t first, int64_t count, int64_t width) const {
    return {data + (first * stride), count, width, stride};
  }
};

/// Copies by tiles, so that both sides use whole cache lines. `to` gives the shape.
template <class T, class U>
void transpose(const Block<T>& from, const Block<U>& to) {
  constexpr int64_t kTile = 8;
  for (int64_t top = 0; top < to.rows; top += kTile) {
    const int64_t bottom = std::min(top + kTile, to.rows);
    for (int64_t column = 0; column < to.columns; ++column) {
      for (int64_t row = top; row < bottom; ++row)
        to(row, column) = static_cast<U>(from(column, row));
    }
  }
}

/// A column-major matrix, from the CPU's allocator, which keeps freed pages.
template <class T>
class Matrix {
 public:
  /// Keeps its memory if the size is the same.
  void resize(int64_t rows, int64_t columns) {
    rows_ = static_cast<int>(rows);
    columns_ = static_cast<int>(columns);
    const size_t bytes = std::max<int64_t>(rows * columns, 1) * sizeof(T);
    if (memory_ == nullptr || memory_->size() != bytes) {
      memory_ = backends::cpu_device().allocate(bytes);
    }
    data_ = static_cast<T*>(memory_->host_data());
  }

  T* data() const { return data_; }
  /// The leading dimension.
  int rows() const { return rows_; }
  T& operator()(int64_t row, int64_t column) const { return data_[row + (column * rows_)]; }
  std::span<T> elements() const { return {data_, static_cast<size_t>(int64_t{rows_} * columns_)}; }

  /// These two copy its top left corner.
  template <class U>
  void load(const Block<U>& from) const {
    transpose(from, Block<T>{data_, from.columns, from.rows, rows_});
  }
  void store(const Block<T>& to) const {
    transpose(Block<T>{data_, to.columns, to.rows, rows_}, to);
  }

  void assign(const Block<T>& from) {
    resize(from.rows, from.columns);
    load(from);
  }

 private:
  backends::BufferPointer memory_;
  T* data_ = nullptr;
  int rows_ = 0;
  int columns_ = 0;
};

}  // namespace quorem::lapack
