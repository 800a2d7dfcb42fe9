// The index expressions alone, with no tensor, compiler or device.

#include <quorem/symbolic/index.h>
#include <quorem/symbolic/simplify.h>

#include <iostream>

int main() {
  using quorem::symbolic::Index;
  const Index row = Index::variable("row", 0, 2);
  const Index column = Index::variable("column", 0, 7);
  const Index address = (8 * row) + column;

  std::cout << "quotient: " << to_string(simplify(floor_divide(address, 8))) << '\n';
  std::cout << "remainder: " << to_string(simplify(remainder(address, 8))) << '\n';
  std::cout << "largest: " << bounds(address).upper << '\n';
}
