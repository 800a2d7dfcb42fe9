#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/metadata.h"
#include "quorem/tensor.h"

namespace quorem {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// The weights that a model takes.
struct WeightContract {
  /// Each one's name, and its roles and dtype as in a `Contract`: `vocab d_model: float`.
  std::vector<std::pair<std::string, std::string>> weights;
  /// A role that is not here takes its size from the first weight that has it.
  NamedSizes sizes;
  /// Names or globs of the weights that may be absent.
  std::vector<std::string> optional;
  /// Names or globs of other tensors that the file may hold.
  std::vector<std::string> ignore;
};

/// The tensors and metadata of a model's files, which are mapped and read only as they are used.
/// Tensors may outlive it, and several threads may use it. See docs/models.md.
class Checkpoint {
 public:
  /// What the header says of one tensor.
  struct Entry {
    std::string name;
    /// A dtype's name, or else the file's own word: `float32`, `Q4_K`, `F8_E4M3`.
    std::string dtype;
    Shape shape;
    /// Nothing for a GGUF type that is too new to be known.
    std::optional<int64_t> nbytes;
  };

  /// `gguf` or `safetensors`.
  std::string_view format() const;
  /// In the order of the files.
  const std::vector<Entry>& entries() const;
  bool contains(std::string_view name) const;
  /// Throws std::out_of_range if there is no such tensor, and FormatError if it cannot be decoded.
  Tensor operator[](std::string_view name) const;

  std::vector<std::string> metadata_keys() const;
  std::optional<Metadata> metadata(std::string_view key) const;

  /// The declared weights, with their roles. Throws one FormatError that lists every tensor that is
  /// missing, extra, misshapen or of the wrong dtype. Computes nothing.
  NamedTensors expect(const WeightContract& contract) const;

 private:
  friend Checkpoint load(const std::filesystem::path& path, const Device& device);
  struct Contents;
  explicit Checkpoint(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

/// Opens a GGUF file or any part of a split one, a safetensors file, an index of shards, or a
/// folder with one of these. Throws FormatError, or filesystem_error if it cannot be opened.
Checkpoint load(const std::filesystem::path& path, const Device& device = {});

/// Writes a safetensors file. What was at `path` stays whole until the new file is, and tensors
/// that were loaded from it keep their values. Throws filesystem_error if it cannot be written.
void save(const std::filesystem::path& path, const NamedTensors& tensors,
          const std::vector<std::pair<std::string, std::string>>& metadata = {});

}  // namespace quorem
