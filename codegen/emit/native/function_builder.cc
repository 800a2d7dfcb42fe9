#include "codegen/emit/native/function_builder.h"

#include <algorithm>
#include <utility>

namespace quorem::codegen::native {

using Kind = Node::Kind;

constexpr size_t kUsualNodes = 200;

FunctionBuilder::FunctionBuilder(size_t memories)
    : versions_(memories), numbered_(kUsualNodes, {&function_.nodes}, {&function_.nodes}) {
  function_.nodes.reserve(kUsualNodes);
  homes_.reserve(kUsualNodes);
}

size_t FunctionBuilder::ByNode::operator()(Id id) const {
  const Node& node = (*nodes)[id];
  uint64_t hash = (static_cast<uint64_t>(node.op) << 8) | node.width;
  const auto mix = [&](int64_t part) {
    hash = (hash ^ (hash >> 32) ^ static_cast<uint64_t>(part)) * 0x9e3779b97f4a7c15;
  };
  for (const Id input : node.inputs) mix(input);
  for (const int32_t part : {node.address.base, node.address.index, node.address.offset}) mix(part);
  mix(node.immediate);
  return hash ^ (hash >> 32);
}

Id FunctionBuilder::create(const Node& node, int depth) {
  function_.nodes.push_back(node);
  homes_.push_back({depth, scopes_[depth].serial});
  return static_cast<Id>(function_.nodes.size()) - 1;
}

int FunctionBuilder::place_for(const Node& node) const {
  const int current = static_cast<int>(scopes_.size()) - 1;
  if (node.kind == Kind::Constant) return 0;
  if (node.kind == Kind::Effect) return current;
  int place = 0;
  function_.for_each_use(node, [&](Id value, bool) { place = std::max(place, depth(value)); });
  if (node.kind == Kind::Guarded) {
    const auto can_leave = [&](const Scope& scope) {
      return scope.is_loop && (node.memory < 0 || !scope.stored[node.memory]);
    };
    int outermost = current;
    while (outermost > place && can_leave(scopes_[outermost])) --outermost;
    return outermost;
  }
  // Leaving a branch saves nothing unless a loop is left too.
  while (place < current && !scopes_[place + 1].is_loop) ++place;
  return place;
}

Id FunctionBuilder::add(Node node) {
  if (node.memory >= 0) {
    node.version = node.kind == Kind::Effect ? ++versions_[node.memory] : versions_[node.memory];
  }
  const int place = place_for(node);
  // Loading again is cheaper than keeping the first load's value in a register.
  const bool is_repeated = node.memory >= 0 && place + 1 == std::ssize(scopes_);
  const Id id = create(node, place);
  if (node.kind != Kind::Effect && !is_repeated) {
    if (const auto [known, is_new] = numbered_.insert(id); !is_new) {
      const Home home = homes_[*known];
      if (home.depth < std::ssize(scopes_) && scopes_[home.depth].serial == home.serial) {
        function_.nodes.pop_back();
        homes_.pop_back();
        return *known;
      }
      numbered_.erase(known);
      numbered_.insert(id);
    }
  }
  if (node.kind != Kind::Constant) scopes_[place].list.push_back(id);
  return id;
}

Id FunctionBuilder::integer(int64_t value) {
  const auto [entry, is_new] = integers_.try_emplace(value);
  if (is_new) {
    entry->second =
        create({.kind = Kind::Constant, .bank = Bank::General, .width = 8, .immediate = value}, 0);
  }
  return entry->second;
}

Id FunctionBuilder::vector(const Bytes& bytes, int width) {
  const auto [entry, is_new] = constants_.try_emplace(bytes, function_.constants.size());
  if (is_new) function_.constants.push_back(bytes);
  return add({.kind = Kind::Constant,
              .bank = Bank::Vector,
              .width = static_cast<uint8_t>(width),
              .immediate = entry->second});
}

std::optional<int64_t> FunctionBuilder::known_integer(Id id) const {
  const Node& node = function_.nodes[id];
  if (node.kind != Kind::Constant || node.bank != Bank::General) return std::nullopt;
  return node.immediate;
}

std::optional<Bytes> FunctionBuilder::known_vector(Id id) const {
  const Node& node = function_.nodes[id];
  if (node.kind != Kind::Constant || node.bank != Bank::Vector) return std::nullopt;
  return function_.constants[node.immediate];
}

bool FunctionBuilder::can_load_again(Id id) const {
  const Node& node = function_.nodes[id];
  return node.is_plain_load && homes_[id].serial == scopes_.back().serial &&
         (node.memory < 0 || node.version == versions_[node.memory]);
}

Id FunctionBuilder::phi(Bank bank, int width, int depth) {
  return create({.kind = Kind::Phi, .bank = bank, .width = static_cast<uint8_t>(width)}, depth);
}

Id FunctionBuilder::marker(Kind kind, int construct) {
  return create({.kind = kind, .immediate = construct}, 0);
}

void FunctionBuilder::open(Kind kind) {
  const auto construct = static_cast<int>(function_.constructs.size());
  function_.constructs.emplace_back();
  scopes_.push_back({++serial_, kind == Kind::Loop, construct, {}, {marker(kind, construct)}});
}

Construct& FunctionBuilder::close(Kind kind) {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  std::vector<Id>& list = scopes_.back().list;
  list.insert(list.end(), scope.list.begin(), scope.list.end());
  list.push_back(marker(kind, scope.construct));
  return function_.constructs[scope.construct];
}

void FunctionBuilder::open_loop(std::vector<bool> stored) {
  open(Kind::Loop);
  // A load in the body may follow a store of the iteration before.
  for (size_t memory = 0; memory < stored.size(); ++memory) versions_[memory] += stored[memory];
  scopes_.back().stored = std::move(stored);
}

int FunctionBuilder::loop_depth() const {
  int depth = static_cast<int>(scopes_.size()) - 1;
  while (depth > 0 && !scopes_[depth].is_loop) --depth;
  return depth;
}

Id FunctionBuilder::carry(Id initial, Bank bank, int width) {
  const int depth = loop_depth();
  Construct& loop = function_.constructs[scopes_[depth].construct];
  loop.initial.push_back(initial);
  return loop.carried.emplace_back(phi(bank, width, depth));
}

std::vector<Id> FunctionBuilder::close_loop(std::vector<Id> yields, const Test& repeats) {
  Construct& loop = close(Kind::EndLoop);
  loop.yields[0] = std::move(yields);
  loop.tests = {repeats};
  for (const Id carried : loop.carried) {
    const Node model = function_.nodes[carried];
    loop.results.push_back(phi(model.bank, model.width, static_cast<int>(scopes_.size()) - 1));
  }
  return loop.results;
}

void FunctionBuilder::open_branch(std::vector<Test> tests) {
  open(Kind::If);
  function_.constructs.back().tests = std::move(tests);
}

void FunctionBuilder::otherwise(std::vector<Id> yields) {
  Scope& scope = scopes_.back();
  function_.constructs[scope.construct].yields[0] = std::move(yields);
  scope.list.push_back(marker(Kind::Else, scope.construct));
  scope.serial = ++serial_;
}

std::vector<Id> FunctionBuilder::close_branch(std::vector<Id> yields,
                                              std::span<const Node> models) {
  Construct& branch = close(Kind::EndIf);
  branch.yields[1] = std::move(yields);
  for (const Node& model : models) {
    branch.results.push_back(phi(model.bank, model.width, static_cast<int>(scopes_.size()) - 1));
  }
  return branch.results;
}

Function FunctionBuilder::finish() && {
  function_.list = std::move(scopes_.front().list);
  return std::move(function_);
}

}  // namespace quorem::codegen::native
