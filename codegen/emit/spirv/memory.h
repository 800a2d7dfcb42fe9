#pragma once

#include <functional>
#include <vector>

#include "codegen/emit/spirv/indices.h"
#include "codegen/emit/spirv/module.h"
#include "codegen/emit/spirv/scalars.h"
#include "codegen/ir/kernel/analysis.h"

namespace quorem::codegen::spirv {

/// Lowers loads and stores to SPIR-V. An argument is reached by its address, in accesses as wide as
/// their alignment is proven to allow. Scratch is the workgroup's shared memory.
class MemoryWriter {
 public:
  MemoryWriter(const Kernel& kernel, const Effects& effects, Module& module, ScalarWriter& scalars,
               IndexWriter& indices)
      : kernel_(kernel), effects_(effects), module_(module), scalars_(scalars), indices_(indices) {}

  /// `address_of` gives the address of the buffer in a slot, as a pair of words.
  void declare(const std::function<Id(int slot)>& address_of);

  /// `type` is that of the result, and `lanes` are its own.
  Ids load(const Location& location, Type type);
  Id load_matrix(const Location& location, Id type);
  void store(const instruction::Store& store, const Ids& lanes);
  void barrier();

  /// A pointer to one element of the array whose address is the pair of words `base`.
  Id element_of(Id base, Id type, int bytes, bool is_read_only, Id number);

 private:
  /// The memory that one load or store instruction moves.
  struct Access {
    Id type = 0;
    Id pointer = 0;
    /// The instruction's last operands.
    Words flags;
    /// What it moves them as: narrow elements go as words, which drivers do not split up again.
    DType dtype = DType::Bool;
    int count = 1;
  };

  struct Declared {
    /// For an argument its address, and for scratch its variable.
    Id id = 0;
    /// Whether it is scratch of bytes that is held as words, since only whole ones are stored.
    bool is_words = false;
  };

  bool is_argument(const Location& location) const;
  /// How many of `count` lanes one instruction can move.
  int access_width(const Location& location, int count) const;
  Access access(int memory, const Index& address, int width);
  Access shared_access(int memory, const Index& position);
  Id load(const Access& access);
  Ids read(const Location& location, int first, int width);
  Ids read_shared_bytes(const Location& location, int count);
  void write(const Location& location, int first, Ids ids);
  /// The operands that say where a cooperative matrix lies, after its pointer.
  Words layout_of(const MatrixLayout& layout);

  const Kernel& kernel_;
  const Effects& effects_;
  Module& module_;
  ScalarWriter& scalars_;
  IndexWriter& indices_;
  std::vector<Declared> memories_;
};

}  // namespace quorem::codegen::spirv
