#pragma once

#include <string>

// A temporary folder for the whole process, in which tests run other programs.

namespace quorem::codegen::folder {

bool has(const std::string& name);
void write(const std::string& name, const std::string& contents);
std::string read(const std::string& name);
/// Throws, with what the command printed, if it fails.
void shell(const std::string& command);

}  // namespace quorem::codegen::folder
