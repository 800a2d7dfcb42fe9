#include <algorithm>
#include <numeric>
#include <span>

#include "core/io/files/disk.h"
#include "core/io/files/parsers/safetensors.h"
#include "core/io/files/parts.h"
#include "core/tensor/reads.h"
#include "quorem/checkpoint.h"

namespace quorem {
namespace {

void write_safetensors(const std::filesystem::path& path, const NamedTensors& named,
                       const std::vector<std::pair<std::string, std::string>>& metadata) {
  if (path.extension() == ".gguf") {
    files::refuse("save writes safetensors, not GGUF; end the name in .safetensors");
  }
  std::vector<Tensor> tensors;
  std::vector<files::PlacedTensor> placed;
  for (const auto& [name, tensor] : named) {
    tensors.push_back(tensor);
    placed.push_back({.name = name, .dtype = tensor.dtype()});
    for (const Size& size : tensor.shape()) placed.back().shape.push_back(size.offset());
  }

  // The format allows no gaps, so only with the widest elements first is every tensor aligned.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t k) { return std::pair(-itemsize(placed[k].dtype), k); });
  int64_t offset = 0;
  for (const size_t k : order) {
    placed[k].start = offset;
    offset += tensors[k].size() * itemsize(placed[k].dtype);
    placed[k].stop = offset;
  }

  files::ReplacementFile file(path);
  file.write(files::write_safetensors_header(placed, metadata));
  reads::compute(tensors);
  std::string bytes;
  for (const size_t k : order) {
    bytes.resize(placed[k].stop - placed[k].start);
    tensors[k].read(std::as_writable_bytes(std::span(bytes)));
    file.write(bytes);
  }
  file.commit();
}

}  // namespace

void save(const std::filesystem::path& path, const NamedTensors& tensors,
          const std::vector<std::pair<std::string, std::string>>& metadata) {
  files::naming_file(path, [&] { write_safetensors(path, tensors, metadata); });
}

}  // namespace quorem
