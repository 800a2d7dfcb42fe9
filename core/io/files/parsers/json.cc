#include "core/io/files/parsers/json.h"

#include <nlohmann/json.hpp>
#include <unordered_set>
#include <vector>

#include "core/io/files/parsers/header.h"

namespace quorem::files {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t kMostJsonNesting = 32;

class Walker final : public nlohmann::json::json_sax_t {
 public:
  Walker(std::string_view subject, const std::function<void(const JsonValue&)>& visit)
      : subject_(subject), visit_(visit) {}

  bool null() override { return report({Kind::Null}); }
  bool boolean(bool /*value*/) override { return report({Kind::Other}); }
  bool number_integer(int64_t /*value*/) override { return report({Kind::Other}); }
  bool number_unsigned(uint64_t value) override {
    return report({.kind = Kind::Count, .count = value});
  }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return report({Kind::Other});
  }
  bool binary(binary_t& /*value*/) override { return report({Kind::Other}); }
  bool string(std::string& value) override {
    return report({.kind = Kind::String, .string = value});
  }

  bool start_object(size_t /*count*/) override { return open(Kind::Object); }
  bool start_array(size_t /*count*/) override { return open(Kind::Array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) refuse(subject_, " has the key ", quote(name), " twice");
    path_.back() = name;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view reason = error.what();
    refuse(subject_, " is truncated or is not JSON: ",
           printable(reason.substr(reason.find(' ') + 1)));  // After the exception's id.
  }

 private:
  bool report(JsonValue value) {
    value.path = path_;
    visit_(value);
    return true;
  }

  bool open(Kind kind) {
    if (path_.size() == kMostJsonNesting)
      refuse(subject_, " nests over ", kMostJsonNesting, " deep");
    report({kind});
    path_.emplace_back();
    keys_.emplace_back();
    return true;
  }

  bool close() {
    path_.pop_back();
    keys_.pop_back();
    return true;
  }

  std::string_view subject_;
  const std::function<void(const JsonValue&)>& visit_;
  std::vector<std::string> path_;
  std::vector<std::unordered_set<std::string>> keys_;
};

}  // namespace

void walk_json(std::string_view subject, std::string_view text,
               const std::function<void(const JsonValue&)>& visit) {
  Walker walker(subject, visit);
  nlohmann::json::sax_parse(text, &walker);
}

std::string json_string(const std::string& text) try {
  return nlohmann::json(text).dump();
} catch (const nlohmann::json::type_error&) {
  refuse("the text ", quote(text), " is not UTF-8");
}

}  // namespace quorem::files
