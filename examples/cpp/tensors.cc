// Views, fused kernels, jit and errors through the C++ API.

#include <quorem/quorem.h>

#include <iostream>
#include <string_view>

namespace qm = quorem;

namespace {

void print(std::string_view label, const qm::Tensor& tensor) {
  std::cout << label << ":";
  for (const float value : tensor.tolist<float>()) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() {
  // A view is an index expression. It copies nothing, and this one needs no kernel.
  const qm::Tensor x = qm::Tensor::arange(24).reshape({2, 3, 4}).realize();
  const qm::Tensor same = x.reshape({2, 12}).reshape({2, 3, 4});
  std::cout << "address: " << to_string(qm::index_map(same).index()) << '\n';
  std::cout << "kernels: " << qm::plan(same).kernels.size() << '\n';

  // Nothing runs until a value is read. Then views, arithmetic and the sum are one kernel.
  const qm::Tensor sums = qm::sum(x.permute({1, 0, 2}).reshape({3, 8}) * 2 + 1, 1);
  std::cout << "kernels: " << qm::plan(sums).kernels.size() << '\n';
  print("sums", sums);

  // One compilation serves every batch from 1 to 64.
  const auto layer =
      qm::jit([](const qm::Tensor& input,
                 const qm::Tensor& weight) { return qm::nn::relu(qm::matmul(input, weight)); },
              {qm::Shape{qm::Dim("batch", 1, 64), 2}, std::nullopt});
  const qm::Tensor weight = qm::asarray<float>({1, -1, 2, 0.5}, qm::Shape{2, 2});
  print("one row", layer(qm::asarray<float>({1, 4}, qm::Shape{1, 2}), weight));
  print("two rows", layer(qm::asarray<float>({1, 4, 3, 2}, qm::Shape{2, 2}), weight));

  // A mistake throws at the line that makes it.
  try {
    x.reshape({5, 5});
  } catch (const qm::ShapeError& error) {
    std::cerr << error.what() << '\n';
    std::cout << "refused: ShapeError\n";
  }
}
