#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/tensor/roles/roles.h"
#include "quorem/checkpoint.h"

namespace quorem::files {

struct FoundWeight {
  const Checkpoint::Entry* entry = nullptr;
  /// The dtype that it loads as. Nothing if it cannot be decoded.
  std::optional<DType> dtype;
};

/// What to say after the name of a tensor of this type.
std::string undecodable(std::string_view type);

/// The roles of each declared weight that is found. Throws a FormatError that lists every fault,
/// or RoleError if the contract is malformed.
std::vector<std::pair<std::string, roles::RolesPointer>> check_weights(
    const WeightContract& contract, std::span<const FoundWeight> found);

}  // namespace quorem::files
