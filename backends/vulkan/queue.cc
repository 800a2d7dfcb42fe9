#include "backends/vulkan/queue.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "backends/vulkan/work.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::vulkan {
namespace {

constexpr size_t kBatchBytes = size_t{4} << 20;
/// Fusion keeps a kernel's arguments far below this.
constexpr size_t kTableBytes = size_t{256} << 10;
constexpr size_t kStagedBytes = kBatchBytes - kTableBytes;
/// With no more than this, the device starts on a long plan while the host records the rest.
constexpr int kMostCommands = 128;
/// How often a thread that waits looks for Ctrl-C.
constexpr uint64_t kWaitNanoseconds = 50'000'000;

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

/// Drivers reset a GPU whose submission takes 2 s. These take a fifth of that at 400 billion
/// instructions a second on a discrete GPU, and at 100 billion on an integrated one. Software has
/// no watchdog, but would be slow to stop after Ctrl-C.
double work_limit(const Adapter& adapter) {
  if (adapter.is_software()) return 0x1p31;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0x1p37 : 0x1p35;
}

}  // namespace

Queue::Queue(Context& context)
    : context_(context),
      vk_(context.vk()),
      most_work_(work_limit(context.adapter())),
      staging_(context.allocate_block(kBatches * kBatchBytes, MemoryKind::Staging)),
      tables_(context.allocate_block(kTableBytes, MemoryKind::Device)) {
  VkDevice device = context.device();
  const uint32_t family = context.adapter().queue_family;
  vk_.GetDeviceQueue(device, family, 0, &queue_);
  const VkSemaphoreTypeCreateInfo timeline{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                           .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
  check(vk_.CreateSemaphore(device, &semaphore, nullptr, &finished_), "vkCreateSemaphore");

  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = family};
  VkCommandBufferAllocateInfo buffers{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandBufferCount = 2};
  check(vk_.CreateCommandPool(device, &pool, nullptr, &buffers.commandPool), "vkCreateCommandPool");
  for (Batch& each : batches_) {
    check(vk_.AllocateCommandBuffers(device, &buffers, each.commands.data()),
          "vkAllocateCommandBuffers");
  }
}

Queue::Serial Queue::dispatch(const Dispatch& dispatch) {
  const Load load{.work = dispatch.work, .table_bytes = dispatch.table.size_bytes()};
  const Lock held = reserve(load);
  Batch& open = batch(opened_);
  std::ranges::copy(std::as_bytes(dispatch.table),
                    staging_.mapped + (opened_ % kBatches * kBatchBytes) + open.load.table_bytes);
  codegen::spirv::PushConstants pushed = dispatch.pushed;
  pushed.table = tables_.address + open.load.table_bytes;
  open.kept.push_back(dispatch.pipeline);
  add(load, dispatch.waits);
  vk_.CmdBindPipeline(commands(), VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline.get());
  vk_.CmdPushConstants(commands(), context_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed,
                       &pushed);
  const GridPart& grid = dispatch.grid;
  vk_.CmdDispatchBase(commands(), grid.left, grid.top, 0, grid.width, grid.height, 1);
  return opened_;
}

Queue::Serial Queue::upload(std::span<const std::byte> bytes, const Region& to) {
  Serial last = 0;
  for (size_t done = 0; done < bytes.size(); done += kStagedBytes) {
    const Load load{.staged_bytes = std::min(kStagedBytes, bytes.size() - done)};
    const Lock held = reserve(load);
    const VkBufferCopy part{next_staged(), to.offset + done, load.staged_bytes};
    std::ranges::copy(bytes.subspan(done, part.size), staging_.mapped + part.srcOffset);
    add(load, true);
    vk_.CmdCopyBuffer(commands(), staging_.buffer, to.buffer, 1, &part);
    last = opened_;
  }
  return last;
}

Queue::Serial Queue::copy(const Region& from, const Region& to, VkDeviceSize size) {
  const Load load{.work = 2 * kWorkOfByte * static_cast<double>(size)};
  const Lock held = reserve(load);
  const VkBufferCopy whole{from.offset, to.offset, size};
  add(load, true);
  vk_.CmdCopyBuffer(commands(), from.buffer, to.buffer, 1, &whole);
  return opened_;
}

Queue::Serial Queue::record(const std::function<void(VkCommandBuffer)>& command) {
  const Lock held = reserve({});
  add({}, true);
  command(commands());
  return opened_;
}

void Queue::download(const Region& from, std::span<std::byte> bytes) {
  context_.check_process();
  // After an interruption, whoever retires the batches must not write to `bytes`.
  const absl::Cleanup forget = [&] {
    const Lock held(mutex_);
    for (Batch& each : batches_) {
      std::erase_if(each.reads, [&](const Read& read) {
        return std::less_equal()(bytes.data(), read.to.data()) &&
               std::less()(read.to.data(), bytes.data() + bytes.size());
      });
    }
  };
  Serial last = 0;
  for (size_t done = 0; done < bytes.size(); done += kStagedBytes) {
    const Load load{.staged_bytes = std::min(kStagedBytes, bytes.size() - done)};
    const Lock held = reserve(load);
    const VkBufferCopy part{from.offset + done, next_staged(), load.staged_bytes};
    batch(opened_).reads.push_back({part.dstOffset, bytes.subspan(done, part.size)});
    add(load, true);
    vk_.CmdCopyBuffer(commands(), from.buffer, staging_.buffer, 1, &part);
    last = opened_;
  }
  wait(last);
}

void Queue::flush() {
  const Lock held = lock();
  submit();
}

void Queue::wait(Serial serial) {
  Lock held = lock();
  if (serial > submitted_) submit();
  while (retired_ < serial) {
    held.unlock();
    process::check_interruption();
    const VkResult result = wait_for(serial, kWaitNanoseconds);
    held.lock();
    is_lost_ = is_lost_ || result < VK_SUCCESS;
    retire();
    check_health();
  }
}

void Queue::synchronize() {
  Lock held = lock();
  const Serial last = opened_;
  held.unlock();
  wait(last);
}

void Queue::keep(std::shared_ptr<const void> resource) {
  const Lock held(mutex_);
  retire();
  if (retired_ < opened_) batch(opened_).kept.push_back(std::move(resource));
}

Queue::Lock Queue::lock() {
  context_.check_process();
  Lock held(mutex_);
  check_health();
  return held;
}

Queue::Lock Queue::reserve(const Load& load) {
  if (load.table_bytes > kTableBytes) {
    throw DeviceError("a kernel has more arguments than the limit of " +
                      std::to_string(kTableBytes / 8) + "; realize a part first");
  }
  Lock held = lock();
  while (true) {
    if (opened_ > submitted_) {
      const Load& so_far = batch(opened_).load;
      if (so_far.commands < kMostCommands && so_far.work + load.work <= most_work_ &&
          so_far.table_bytes + load.table_bytes <= kTableBytes &&
          so_far.staged_bytes + load.staged_bytes <= kStagedBytes) {
        return held;
      }
      submit();
    }
    retire();
    if (opened_ < retired_ + kBatches) break;
    const Serial oldest = retired_ + 1;
    held.unlock();
    wait(oldest);
    held.lock();
  }
  batch(++opened_).load = {.commands = 0};
  begin(commands());
  check_health();
  return held;
}

void Queue::add(const Load& load, bool waits) {
  Load& so_far = batch(opened_).load;
  // The copy of the tables ends with a barrier.
  if (waits && so_far.commands > 0) barrier(commands());
  so_far = {so_far.commands + load.commands, so_far.work + load.work,
            so_far.table_bytes + load.table_bytes, so_far.staged_bytes + load.staged_bytes};
}

size_t Queue::next_staged() {
  return (opened_ % kBatches * kBatchBytes) + kTableBytes + batch(opened_).load.staged_bytes;
}

// Tensors count as computed once their commands are queued, so a batch that cannot be recorded or
// submitted is as bad as a lost device.
void Queue::begin(VkCommandBuffer buffer) {
  const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  is_lost_ = is_lost_ || vk_.BeginCommandBuffer(buffer, &once) != VK_SUCCESS;
}

void Queue::barrier(VkCommandBuffer buffer) const {
  const VkMemoryBarrier all{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                            .srcAccessMask = kWrites,
                            .dstAccessMask = kReads | kWrites};
  vk_.CmdPipelineBarrier(buffer, kStages, kStages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

void Queue::submit() {
  if (opened_ == submitted_) return;
  const Batch& open = batch(opened_);
  const auto& [first, second] = open.commands;
  begin(first);
  check_health();
  barrier(first);
  if (open.load.table_bytes > 0) {
    const VkBufferCopy tables{opened_ % kBatches * kBatchBytes, 0, open.load.table_bytes};
    vk_.CmdCopyBuffer(first, staging_.buffer, tables_.buffer, 1, &tables);
    barrier(first);
  }
  // The semaphore alone would not make the writes visible to the host.
  const VkMemoryBarrier to_host{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = kWrites,
                                .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
  vk_.CmdPipelineBarrier(second, kStages, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, nullptr, 0,
                         nullptr);
  const VkTimelineSemaphoreSubmitInfo count{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &opened_};
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &count,
                          .commandBufferCount = 2,
                          .pCommandBuffers = open.commands.data(),
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &finished_};
  is_lost_ = vk_.EndCommandBuffer(first) != VK_SUCCESS ||
             vk_.EndCommandBuffer(second) != VK_SUCCESS ||
             vk_.QueueSubmit(queue_, 1, &work, VK_NULL_HANDLE) != VK_SUCCESS;
  submitted_ = opened_;
  check_health();
}

void Queue::retire() {
  while (retired_ < submitted_ && !is_lost_) {
    const VkResult result = wait_for(retired_ + 1, 0);
    is_lost_ = result < VK_SUCCESS;
    if (result != VK_SUCCESS) return;
    Batch& done = batch(++retired_);
    for (const Read& read : done.reads) {
      std::copy_n(staging_.mapped + read.offset, read.to.size(), read.to.begin());
    }
    done.reads.clear();
    done.kept.clear();
  }
}

void Queue::check_health() {
  if (is_lost_) {
    throw DeviceError(context_.name() +
                      " was lost, and its tensors with it: the driver has reset it, or a "
                      "kernel ran past the driver's time limit. Restart the process");
  }
  context_.instance().check_findings();
}

VkResult Queue::wait_for(Serial serial, uint64_t nanoseconds) const {
  const VkSemaphoreWaitInfo wanted{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .semaphoreCount = 1,
                                   .pSemaphores = &finished_,
                                   .pValues = &serial};
  return vk_.WaitSemaphores(context_.device(), &wanted, nanoseconds);
}

}  // namespace quorem::backends::vulkan
