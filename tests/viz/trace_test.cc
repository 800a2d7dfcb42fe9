#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

#include "quorem/quorem.h"
#include "quorem/viz.h"

namespace quorem::viz {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string saved(const Trace& trace, const std::string& name) {
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / name;
  trace.save(path);
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  std::filesystem::remove(path);
  return text.str();
}

TEST(Trace, RecordsUntilStoppedAndSavesEitherFormat) {
  const Tensor x = arange(24).reshape({2, 3, 4}).realize();
  Trace trace;
  x.permute({1, 0, 2}).reshape({3, 8}).realize();
  trace.stop();
  x.flip({0}).realize();

  EXPECT_THAT(trace.json(), AllOf(HasSubstr("permute(1, 0, 2)"), Not(HasSubstr("flip(0"))));
  EXPECT_THAT(saved(trace, "quorem-test.json"), AllOf(StartsWith("{"), HasSubstr("\"version\":1")));
  EXPECT_THAT(saved(trace, "quorem-test.html"),
              AllOf(StartsWith("<!doctype html>"), HasSubstr("permute(1, 0, 2)")));
  EXPECT_THROW(trace.save("/no such folder/trace.html"), std::system_error);
  EXPECT_THROW(Trace(0), std::invalid_argument);
}

}  // namespace
}  // namespace quorem::viz
