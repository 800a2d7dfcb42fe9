#include <cmath>
#include <cstdio>
#include <numbers>

#include "codegen/ir/reference.h"
#include "codegen/math/arithmetic.h"
#include "tests/codegen/generated/numerics.h"

namespace quorem::codegen {
namespace {

using enum Operation;

class Sampler {
 public:
  Sampler(DType dtype, uint64_t seed) : dtype_(dtype), random_(seed) {}

  /// Half of the samples are anywhere, and half are where the function is hardest.
  std::pair<double, double> draw(Operation operation) {
    if (random_() % 2 == 0) return {anywhere(), anywhere()};
    const double log_of_largest = dtype_ == DType::Float32 ? 88.73 : 709.79;
    const double exponent = uniform(-1.18, 1.001) * log_of_largest;
    const double near_one =
        1 + std::ldexp(uniform(-1, 1), -static_cast<int>(random_() % 3 * (random_() % 12)));
    const bool heads = random_() % 2 == 0;
    switch (operation) {
      case Exp:
      case Expm1:
      case Sinh:
      case Cosh:
        return {heads ? exponent : uniform(-2, 2), 0};
      case Log:
      case Log2:
      case Log10:
      case Acosh:
        return {near_one, 0};
      case Asin:
      case Acos:
      case Atanh:
        return {heads ? uniform(-1, 1) : near_one, 0};
      case Atan2:
      case Hypot: {
        const double x = heads ? anywhere() : uniform(-2, 2);
        return {x * uniform(-4, 4), x};
      }
      case LogAddExp: {
        const double x = std::ldexp(uniform(-2, 2), -static_cast<int>(random_() % 30));
        return {x, heads ? std::log(std::abs(x)) + uniform(-2, 2) : uniform(-20, 20)};
      }
      case Log1p:
        return {heads ? uniform(-1, 2) : near_one - 2, 0};
      case Sin:
      case Cos:
      case Tan: {
        const double multiple = std::exp2(uniform(-2, 30));
        return {(heads ? multiple : std::round(multiple)) * std::numbers::pi / 2, 0};
      }
      case Power: {
        const double base =
            Literal::from_double(dtype_, heads ? near_one : std::abs(anywhere())).to_double();
        const double power = exponent / std::log(base);
        return random_() % 4 == 0 ? std::pair(-base, std::round(power)) : std::pair(base, power);
      }
      default:
        return {heads ? uniform(-20, 20) : uniform(-2, 2), 0};
    }
  }

 private:
  double uniform(double lower, double upper) {
    return std::uniform_real_distribution(lower, upper)(random_);
  }
  double anywhere() { return Literal{dtype_, random_value(dtype_, random_)}.to_double(); }

  DType dtype_;
  std::mt19937_64 random_;
};

struct Samples {
  Samples(Operation operation, DType dtype, size_t count, uint64_t seed)
      : operation(operation), x{dtype}, y{dtype} {
    Sampler sampler(dtype, seed);
    // The float32 and the float64 that lie nearest to a multiple of π/2.
    add({0x1.f37c8ap+95, 1});
    add({std::ldexp(6381956970095103, 797), 1});
    while (truth.size() < count) add(sampler.draw(operation));
  }

  void add(std::pair<double, double> point) {
    const Literal first = Literal::from_double(x.dtype, point.first);
    const Literal second = Literal::from_double(x.dtype, point.second);
    x.elements.push_back(first.bits);
    y.elements.push_back(second.bits);
    truth.push_back(reference_value(operation, first.to_double(), second.to_double()));
  }

  Operation operation;
  Elements x;
  Elements y;
  std::vector<long double> truth;
};

std::vector<Samples> sample_all(size_t count, uint64_t seed) {
  std::vector<Samples> all;
  for (const Operation operation : kOperations) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      if (is_approximate(operation, dtype)) all.emplace_back(operation, dtype, count, seed);
    }
  }
  return all;
}

/// Returns the slot of the results.
int add_function(Program& program, Operation operation, const Elements& x, const Elements& y) {
  const int lanes = program.target().vector_bytes / itemsize(x.dtype);
  const int output = program.output(x.dtype, x.elements.size());
  program.add_kernel(std::ssize(x.elements) / lanes, [&](Builder& builder, const Index& task) {
    Values operands;
    for (int k = 0; k < arity(operation); ++k) {
      operands.push_back(
          builder.load(program.at(program.input(k == 0 ? x : y), lanes * task), lanes));
    }
    builder.store(program.at(output, lanes * task), compute(builder, operation, x.dtype, operands));
  });
  return output;
}

/// Checks each function against its bound, and raises `largest` to the errors that it sees.
void measure(const Machine& machine, const std::vector<Samples>& all,
             std::vector<double>& largest) {
  Program program(machine);
  std::vector<int> outputs;
  outputs.reserve(all.size());
  for (const Samples& samples : all)
    outputs.push_back(add_function(program, samples.operation, samples.x, samples.y));
  program.run();
  largest.resize(all.size());
  for (size_t row = 0; row < all.size(); ++row) {
    const auto& [operation, x, y, truth] = all[row];
    std::pair<double, size_t> worst{0, 0};
    for (size_t k = 0; k < truth.size(); ++k) {
      const double error = ulp_error(operation, program[outputs[row]][k], truth[k],
                                     x[k].to_double(), y[k].to_double());
      worst = std::max(worst, {error, k});
    }
    EXPECT_LE(worst.first, traits(operation).ulps)
        << to_string(operation) << " of " << to_string(x.dtype) << " " << to_string(x[worst.second])
        << " and " << to_string(y[worst.second]);
    largest[row] = std::max(largest[row], worst.first);
  }
}

using Accuracy = MachineTest;
QUOREM_ON_EACH_MACHINE(Accuracy);

TEST_P(Accuracy, IsWithinTheDocumentedBounds) {
  static const std::vector<Samples> kSamples = sample_all(1 << 14, GTEST_FLAG_GET(random_seed));
  std::vector<double> largest;
  measure(GetParam(), kSamples, largest);
}

TEST_P(Accuracy, PowersThatAreFloatsComeOutExact) {
  Program program(GetParam());
  std::vector<std::pair<int, Elements>> expectations;
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    Elements bases{dtype};
    Elements exponents{dtype};
    Elements powers{dtype};
    const auto add = [&](double base, double exponent, double power) {
      bases.elements.push_back(Literal::from_double(dtype, base).bits);
      exponents.elements.push_back(Literal::from_double(dtype, exponent).bits);
      powers.elements.push_back(Literal::from_double(dtype, power).bits);
    };
    const int64_t limit = int64_t{1} << (dtype == DType::Float32 ? 24 : 53);
    for (int base = 2; base < 1000; ++base) {
      add(base * base, 0.5, base);
      for (int64_t exponent = 1, power = -base; std::abs(power) < limit;
           ++exponent, power *= -base) {
        add(-base, static_cast<double>(exponent), static_cast<double>(power));
      }
    }
    for (int exponent = -149; exponent < 128; ++exponent) add(2, exponent, std::ldexp(1, exponent));
    while (powers.elements.size() % 16 != 0) add(1, 1, 1);
    expectations.emplace_back(add_function(program, Power, bases, exponents), powers);
  }
  program.run();
  for (const auto& [slot, powers] : expectations)
    EXPECT_EQ(program[slot].elements, powers.elements);
}

// Prints the table of docs/accuracy.md, from too many samples to draw in every run.
TEST(AccuracyTable, DISABLED_Print) {
  std::vector<double> fused;
  std::vector<double> unfused;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const std::vector<Samples> samples = sample_all(1 << 18, seed);
    measure({InstructionSet::Avx2}, samples, fused);
    measure({InstructionSet::Sse2}, samples, unfused);
  }
  size_t k = 0;
  for (const Operation operation : kOperations) {
    if (!is_approximate(operation, DType::Float32)) continue;
    std::printf("| %s | %d | %.2f | %.2f | %.2f | %.2f |\n",
                std::string(to_string(operation)).c_str(), traits(operation).ulps, fused[k],
                unfused[k], fused[k + 1], unfused[k + 1]);
    k += 2;
  }
}

}  // namespace
}  // namespace quorem::codegen
