#pragma once

#include <string>

// LAPACK, opened at run time, so that Quorem builds and starts without it. Its integers have 32
// bits.

namespace quorem::lapack {

/// Names a library to try before the system's. It has an effect only before the first `load`.
void prefer_library(const std::string& path);

/// Throws DeviceError if there is none.
void load();

/// The address of a routine such as `dgetrf`. Throws DeviceError if the library lacks it.
void* find_routine(const std::string& name);

}  // namespace quorem::lapack
