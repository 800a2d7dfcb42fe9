#pragma once

#include <cstdint>
#include <functional>

#include "quorem/tensor.h"

// The constant vectors of the FFT. The most recently used are kept, so that a transform's later
// calls compute none, and the transforms of one program share them.

namespace quorem::fft {

/// What a table is for, with the complex dtype of that transform.
struct TableKey {
  enum class Kind : uint8_t { TwiddleFactors, RealFactors, Chirp, ChirpSpectrum };

  Kind kind;
  int64_t length;
  DType dtype;
  Device device;
  bool operator==(const TableKey&) const = default;
};

/// `make` gives a realised tensor, and runs with no lock held.
Tensor find_table(const TableKey& key, const std::function<Tensor()>& make);

}  // namespace quorem::fft
