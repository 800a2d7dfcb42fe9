// Roles and equations from C++. Their rules are checked against NumPy from Python.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "quorem/quorem.h"

namespace quorem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor source() { return Tensor::arange(48).reshape({2, 3, 2, 4}).named("b feat group slice"); }

TEST(Roles, AnEquationIsItsMovements) {
  const Tensor x = source();
  const Tensor y =
      let("y[b*n + group, feat * slice] = x[b, feat, group, slice]", {{"x", x}, {"n", 2}});
  EXPECT_TRUE(same_map(y, x.permute({0, 2, 1, 3}).reshape({4, 12})));
  EXPECT_EQ(same_map(y, x.rearrange("(group b) (feat slice)")).witness,
            (std::vector<int64_t>{1, 0}));
  EXPECT_EQ(explain(y).equation, "y[b * group, feat * slice] = x[b, feat, group, slice]");
  EXPECT_THAT(sum(y, "b feat slice").tolist<int>(), ElementsAre(516, 612));
  EXPECT_THAT(argmax(y, "group").names(), ElementsAre("b", "(feat slice)"));
  EXPECT_EQ(y[3][9].item<int>(), 45);
}

TEST(Roles, ErrorsAndExplanationsNameTheCallersLine) {
  const Tensor x = source();
  const int line = __LINE__ + 1;
  const Tensor wrong = x.permute({2, 0, 1, 3}).reshape({4, 12});
  EXPECT_THAT([&] { x.rearrange("(b group) (feat slice)") + wrong; },
              ThrowsMessage<RoleError>(HasSubstr(
                  "axis 0: expected (b:2 group:2), got (group:2 b:2), packed at roles_test.cc:" +
                  std::to_string(line))));
  EXPECT_EQ(explain(wrong).steps.front().line, line);
}

TEST(Roles, AContractChecksAJittedFunction) {
  const auto project =
      jit(contract("t m, m (h d) -> h t d", {{"h", 2}}, [](const Tensor& x, const Tensor& w) {
        return matmul(x, w).rearrange("h t d");
      }));
  EXPECT_THAT(project(ones({3, 4}), ones({4, 4})).names(), ElementsAre("h", "t", "d"));
  EXPECT_THROW(project(ones({3, 4}), ones({4, 4}).named("(h d) m", {{"h", 2}})), RoleError);
  EXPECT_THROW(project(ones({3, 4}), ones({5, 4})), ShapeError);
}

TEST(Roles, TextThatIsNotUtf8IsOnlyText) {
  EXPECT_THAT(ones({2}).named("\xff\x80").names(), ElementsAre("\xff\x80"));
  EXPECT_THROW(let("\x80[\xe2\x80", {}), RoleError);
}

}  // namespace
}  // namespace quorem
