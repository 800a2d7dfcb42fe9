# Makes a test of each `cpp` block of these pages, which must print the `text` block that follows.
set(tests "")
foreach(name cpp extending simplifier)
  set(page ${PROJECT_SOURCE_DIR}/docs/${name}.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} rest)

  set(number 0)
  while(rest MATCHES "```cpp\n([^`]*)```\n\n```text\n([^`]*)```(.*)")
    math(EXPR number "${number} + 1")
    string(APPEND tests "TEST(CppDocs, ${name}${number}) {\n"
      "testing::internal::CaptureStdout();\n${CMAKE_MATCH_1}"
      "EXPECT_EQ(testing::internal::GetCapturedStdout(), R\"text(${CMAKE_MATCH_2})text\");\n}\n")
    set(rest "${CMAKE_MATCH_3}")
  endwhile()

  file(STRINGS ${page} blocks REGEX "^```cpp")
  list(LENGTH blocks expected)
  if(NOT number EQUAL expected)
    message(FATAL_ERROR "Each cpp block of ${page} needs a text block of what it prints.")
  endif()
endforeach()

file(CONFIGURE OUTPUT cpp_docs_test.cc @ONLY CONTENT [[
#include <gtest/gtest.h>
#include <quorem/quorem.h>
#include <quorem/symbolic/formula.h>
#include <iostream>
namespace qm = quorem;
@tests@]])
target_sources(core_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cpp_docs_test.cc)
