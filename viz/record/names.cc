#include "viz/record/names.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace quorem::viz {
namespace {

/// Calls `visit` with every text that may name a loop. A view has coordinates of its own.
void for_each_text(record::Stage& stage, const auto& visit) {
  const auto visit_pairs = [&](record::Bindings& pairs) {
    for (auto& [name, value] : pairs) {
      visit(name);
      visit(value);
    }
  };
  for (record::Load& load : stage.loads) {
    visit_pairs(load.loops);
    for (record::Division& division : load.divisions) visit(division.expression);
    for (record::Step& step : load.steps) {
      std::ranges::for_each(step.coordinates, visit);
      visit(step.valid);
      if (!step.rewrite) continue;
      record::Rewrite& rewrite = *step.rewrite;
      for (std::string* text : {&rewrite.before, &rewrite.after, &rewrite.facts}) visit(*text);
      for (auto& [letter, value] : rewrite.bindings) visit(value);
      for (record::Bound& bound : rewrite.bounds) visit(bound.expression);
    }
  }
  for (record::LoopStep& step : stage.loop_steps) {
    visit_pairs(step.substitution);
    for (record::Nest* nest : {&step.before, &step.after}) {
      visit_pairs(nest->loops);
      visit(nest->guard);
      for (record::Access& access : nest->accesses) {
        visit(access.address);
        visit(access.valid);
      }
    }
  }
}

/// `text`, with each word replaced by what `change` gives for it.
std::string with_words(std::string_view text, const auto& change) {
  const auto is_letter = [](unsigned char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || !absl::ascii_isascii(letter);
  };
  std::string changed;
  while (!text.empty()) {
    const auto length = std::ranges::find_if_not(text, is_letter) - text.begin();
    changed += length > 0 ? change(std::string(text.substr(0, length))) : std::string(1, text[0]);
    text.remove_prefix(length > 0 ? length : 1);
  }
  return changed;
}

}  // namespace

void rename_loops(record::Stage& stage, std::span<const symbolic::Index> sizes) {
  const auto is_size = [&](const std::string& name) {
    return std::ranges::count(sizes, name, &symbolic::Index::name) != 0;
  };
  std::map<char, std::set<int>> numbers;
  for_each_text(stage, [&](const std::string& text) {
    with_words(text, [&](const std::string& word) {
      int number = 0;
      if (absl::ascii_isalpha(word[0]) && absl::SimpleAtoi(word.substr(1), &number) &&
          !is_size(word)) {
        numbers[word[0]].insert(number);
      }
      return word;
    });
  });
  std::map<std::string, std::string> names;
  for (const auto& [prefix, used] : numbers) {
    int next = 0;
    for (const int number : used) {
      while (is_size(prefix + std::to_string(next))) ++next;
      names[prefix + std::to_string(number)] = prefix + std::to_string(next++);
    }
  }
  for_each_text(stage, [&](std::string& text) {
    text = with_words(text, [&](const std::string& word) {
      const auto found = names.find(word);
      return found != names.end() ? found->second : word;
    });
  });
}

}  // namespace quorem::viz
