#include "quorem/export.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "quorem/quorem.h"

// The Python tests build and run what is exported.

namespace quorem {
namespace {

class Export : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string header() const {
    std::ifstream stream(folder / "model.h");
    return {std::istreambuf_iterator<char>(stream), {}};
  }

  const std::filesystem::path folder = testing::TempDir() + "export-" + std::to_string(getpid());
  const std::filesystem::path path = folder / "model.c";
  const Tensor x = asarray<float>({1, 2, 3, 4, 5, 6}, Shape{2, 3});
};

TEST_F(Export, TakesAFunctionOfTensors) {
  const auto add = jit([](const Tensor& left, const Tensor& right) { return left + right; },
                       {Shape{Dim("n", 1, 8), 3}, std::nullopt});
  export_(path, add, {x, x[0]}, {.name = "add", .inputs = {"a", "b"}, .outputs = {"c"}});
  EXPECT_THAT(header(), testing::HasSubstr(
                            "add_run(\n    int64_t n,\n    const float* a,\n    const float* b"));
  EXPECT_THAT(header(), testing::HasSubstr("c  output   float32 (n, 3)"));
  EXPECT_THROW(export_(path, add, {x, x[0]}, {.inputs = {"a"}}), std::invalid_argument);
}

TEST_F(Export, TakesAFunctionOfAVector) {
  const auto both =
      jit([](const std::vector<Tensor>& xs) { return std::vector{-xs[0], sum(xs[0])}; });
  export_(path, both, {x});
  const std::string first = header();
  EXPECT_THAT(first, testing::HasSubstr("output_1  output   float32 ()"));
  export_(path, both, std::vector{x});
  EXPECT_EQ(header(), first);
}

TEST_F(Export, TakesAPlan) {
  export_(path, plan(x > 2), {x}, {.target = "neon"});
  EXPECT_THAT(header(), testing::HasSubstr("model_run(const float* input, bool* output, void*"));
}

}  // namespace
}  // namespace quorem
