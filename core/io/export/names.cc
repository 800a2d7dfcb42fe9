#include "core/io/export/names.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/ir/message.h"

namespace quorem::exporting {
namespace {

/// Keywords, the macros in lower case that compilers and standard headers define, and what the
/// exported header itself names.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t"
    " char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template"
    " this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
    " using virtual void volatile wchar_t while xor xor_eq"
    " complex errno imaginary linux noreturn stderr stdin stdout unix"
    " int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t"
    " workspace workspace_bytes ";

/// The runs of ASCII letters and digits in `text`, joined by underscores.
std::string plain_words(std::string_view text) {
  std::string words;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter)) {
      words += letter;
    } else if (!words.empty() && words.back() != '_') {
      words += '_';
    }
  }
  if (words.ends_with('_')) words.pop_back();
  return words;
}

bool starts_c_names(const std::string& name) {
  const auto is_plain = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; };
  return !name.empty() && absl::ascii_isalpha(name[0]) && std::ranges::all_of(name, is_plain);
}

}  // namespace

std::string export_name(const std::string& given, const std::filesystem::path& path) {
  std::string name = given.empty() ? path.stem().native() : given;
  if (starts_c_names(name)) return name;
  if (!given.empty()) {
    throw std::invalid_argument(
        message("export: the name '", absl::CHexEscape(given), "' cannot start those of C ",
                "functions; give an ASCII letter followed by letters, digits and underscores"));
  }
  name = plain_words(name);
  return starts_c_names(name) ? name : plain_words("model_" + name);
}

std::string Identifiers::add(std::string_view text) {
  // In lower case, since any header that is included first may have made a macro of `I` or `B0`.
  std::string stem = absl::AsciiStrToLower(plain_words(text));
  if (stem.empty() || absl::ascii_isdigit(stem[0])) stem.insert(0, "argument");
  const bool is_reserved = kReserved.find(" " + stem + " ") != std::string_view::npos;
  std::string identifier = is_reserved ? stem + "_" : stem;
  for (int number = 2; !taken_.insert(identifier).second; ++number) {
    identifier = message(stem, "_", number);
  }
  return identifier;
}

}  // namespace quorem::exporting
