#pragma once

#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "codegen/passes/block_product.h"

// What the CPU's and the GPU's schedulers share: the choice of a kind of kernel for each stage.

namespace quorem::codegen {

/// A subclass emits each of the four kinds of kernel for its processor, and is given flat accesses.
class Scheduler {
 public:
  Scheduler(Pipeline& pipeline, const Target& target) : pipeline_(pipeline), target_(target) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  std::vector<Kernel> run(const Stage& stage) &&;

 protected:
  /// A quantised matmul. Returns false to have it dequantised and scheduled as any other stage.
  virtual bool schedule_block_product(const BlockProduct& product) = 0;
  /// A scan, a sort or a scatter, with normalised loops.
  virtual void schedule_ordered(const Definition& definition) = 0;
  /// Any other stage of one definition.
  virtual void schedule_alone(const Definition& definition) = 0;
  virtual void schedule_fused(Stage stage) = 0;

  /// The suffix that numbers the next kernel's name.
  std::string suffix() const { return "_" + std::to_string(kernels_.size()); }

  Pipeline& pipeline_;
  Target target_;
  std::vector<Kernel> kernels_;

 private:
  void schedule_stage(Stage stage);
};

}  // namespace quorem::codegen
