#include "core/ops/fourier/tables.h"

#include <algorithm>
#include <list>
#include <utility>

#include "symbolic/process/locks.h"

namespace quorem::fft {
namespace {

constexpr size_t kMostTables = 128;
constexpr int64_t kMostTableBytes = int64_t{256} << 20;
/// One transform takes up to four, and those stay whatever their size.
constexpr size_t kFewestTables = 4;

using Tables = std::list<std::pair<TableKey, Tensor>>;

}  // namespace

Tensor find_table(const TableKey& key, const std::function<Tensor()>& make) {
  // The latest comes first. They need Lock::Plans, and none is destroyed under it.
  Tables& tables = process::made_once([] { return new Tables; });
  {
    const auto lock = process::lock(process::Lock::Plans);
    const auto found = std::ranges::find(tables, key, &Tables::value_type::first);
    if (found != tables.end()) {
      tables.splice(tables.begin(), tables, found);
      return found->second;
    }
  }
  Tensor table = make();
  Tables evicted;
  const auto lock = process::lock(process::Lock::Plans);
  tables.emplace_front(key, table);
  int64_t bytes = 0;
  size_t count = 0;
  const auto excess = std::ranges::find_if(tables, [&](const Tables::value_type& entry) {
    bytes += entry.second.size() * itemsize(entry.second.dtype());
    ++count;
    return count > kMostTables || (count > kFewestTables && bytes > kMostTableBytes);
  });
  evicted.splice(evicted.end(), tables, excess, tables.end());
  return table;
}

}  // namespace quorem::fft
