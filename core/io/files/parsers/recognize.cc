#include "core/io/files/parsers/recognize.h"

#include <algorithm>
#include <utility>

#include "core/io/files/parsers/gguf.h"
#include "core/io/files/parsers/header.h"

namespace quorem::files {
namespace {

constexpr std::string_view kOldGgml = "in GGML's format from before GGUF; convert the model again";
constexpr std::string_view kUtf16 = "text in UTF-16; save an index of shards as UTF-8";

/// How other files start that are found in a model's place.
constexpr std::pair<std::string_view, std::string_view> kImpostors[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"},
    {"/annex/objects/", "a git-annex pointer, not the model; run `git annex get`"},
    {"PK\x03\x04", "a zip archive, such as PyTorch's .pt and .bin; convert it to safetensors"},
    {"\x80\x02", "a pickle, such as an old PyTorch checkpoint; convert it to safetensors"},
    {"\x80\x04", "a pickle; convert it to safetensors"},
    {"\x80\x05", "a pickle; convert it to safetensors"},
    {"\x93NUMPY", "a NumPy array; read it with numpy.load"},
    {"\x89HDF", "an HDF5 file; convert it to safetensors"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"FUGG", "a GGUF file whose byte order is swapped; convert the model again"},
    {"lmgg", kOldGgml},
    {"fmgg", kOldGgml},
    {"tjgg", kOldGgml},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
};

bool is_ascii_text(char c) { return (c >= ' ' && c <= '~') || c == '\t' || c == '\r' || c == '\n'; }

std::string_view skip_spacing(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

}  // namespace

FileKind recognize(std::string_view file) {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (file.empty()) refuse("it is empty; fetch it again");
  if (file.starts_with(kGgufMagic)) return FileKind::Gguf;

  // Safetensors has no magic number, and its length may start with any byte. But a length holds a
  // zero, which text does not.
  const std::string_view start = file.substr(0, 4096);
  const bool may_be_text = start.substr(0, kLengthBytes).find('\0') == std::string_view::npos;
  const std::string_view text =
      skip_spacing(start.substr(start.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (may_be_text && text.starts_with('{')) return FileKind::ShardIndex;
  if (may_be_text && text.starts_with('<')) {
    refuse("it is an HTML or XML page, not the model; fetch the file itself, not the page about ",
           "it, and sign in if the site asks for that");
  }
  const bool is_text = std::ranges::all_of(start.substr(0, kLengthBytes), is_ascii_text);
  if (!is_text && start.size() > kLengthBytes &&
      skip_spacing(start.substr(kLengthBytes)).starts_with('{')) {
    return FileKind::Safetensors;
  }
  for (const auto& [magic, what] : kImpostors) {
    if (text.starts_with(magic)) refuse("it is ", what);
  }
  if (file.size() <= kLengthBytes) refuse("it is truncated, with only ", file.size(), " bytes");
  refuse("it has the wrong magic number for GGUF, and no safetensors header: it starts with ",
         quote(start.substr(0, may_be_text ? 40 : 12)),
         is_text ? "; the only text that can be loaded is an index of shards, in plain JSON" : "");
}

}  // namespace quorem::files
