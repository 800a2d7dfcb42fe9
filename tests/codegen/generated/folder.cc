#include "tests/codegen/generated/folder.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace quorem::codegen::folder {
namespace {

namespace fs = std::filesystem;

const fs::path& path() {
  static const struct Folder {
    Folder() { fs::create_directories(path); }
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("quorem-kernels-" + std::to_string(getpid()));
  } kFolder;
  return kFolder.path;
}

}  // namespace

bool has(const std::string& name) { return fs::exists(path() / name); }

void write(const std::string& name, const std::string& contents) {
  std::ofstream(path() / name, std::ios::binary) << contents;
}

std::string read(const std::string& name) {
  std::ostringstream contents;
  contents << std::ifstream(path() / name, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

void shell(const std::string& command) {
  const std::string line = "cd '" + path().string() + "' && { " + command + "; } >log 2>&1";
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe,bugprone-command-processor)
  if (std::system(line.c_str()) != 0) {
    throw std::runtime_error(command + " failed:\n" + read("log").substr(0, 4000));
  }
}

}  // namespace quorem::codegen::folder
