#include "codegen/emit/c/c_prelude.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/ir/tables.h"

namespace quorem::codegen {
namespace {

using absl::StrCat;
using absl::Substitute;

constexpr std::string_view kClang = "defined(__clang__)";
constexpr const char* kInline = "static inline __attribute__((always_inline))";

size_t size_rank(DType dtype) { return std::countr_zero(static_cast<unsigned>(itemsize(dtype))); }

const char* c_spelling(DType dtype) {
  static constexpr std::array kSigned{"signed char", "short", "int", "long long"};
  static constexpr std::array kUnsigned{"unsigned char", "unsigned short", "unsigned int",
                                        "unsigned long long"};
  if (is_native_float(dtype)) return dtype == DType::Float32 ? "float" : "double";
  if (!is_integer(dtype))
    throw std::logic_error(StrCat("C has no type for ", std::string(to_string(dtype))));
  return (is_signed_integer(dtype) ? kSigned : kUnsigned).at(size_rank(dtype));
}

/// x86's letter for an integer of this size.
std::string size_letter(DType dtype) { return {std::string_view("bwdq").at(size_rank(dtype))}; }

/// How x86's builtins end: `ps`, `pd256`, `ps512`.
std::string builtin_suffix(Type vector) {
  const int bits = 8 * size_in_bytes(vector);
  return StrCat(vector.dtype == DType::Float32 ? "ps" : "pd", bits == 128 ? "" : StrCat(bits));
}

/// How AVX-512's masked moves end: `dqusi512_mask`.
std::string avx512_move_suffix(Type vector) {
  static constexpr std::array kModes{"qi", "hi", "si", "di"};
  return StrCat("dqu", kModes.at(size_rank(vector.dtype)), 8 * size_in_bytes(vector), "_mask");
}

std::string avx2_move_suffix(Type vector) {
  return size_letter(vector.dtype) + (size_in_bytes(vector) == 32 ? "256" : "");
}

const char* neon_mode(Type vector) { return vector.dtype == DType::Float32 ? "v4sf" : "v2df"; }
const char* neon_shape(Type vector) { return vector.dtype == DType::Float32 ? "4s" : "2d"; }

}  // namespace

Prelude::Prelude(const Target& target) : target_(target) {
  type({DType::Int64});
  type({DType::UInt64});
}

std::string Prelude::define(const std::string& name, const std::string& definition) {
  if (defined_.insert(name).second) text_ += definition + "\n";
  return name;
}

std::string Prelude::macro(const std::string& name, std::string_view parameters,
                           const std::string& body) {
  return define(name, StrCat("#define ", name, "(", std::string(parameters), ") ", body));
}

std::string Prelude::macro(const std::string& name, std::string_view parameters,
                           std::string_view condition, const std::string& body,
                           const std::string& fallback) {
  return define(name,
                Substitute("#if $0\n#define $1($2) $3\n#else\n#define $1($2) $4\n#endif",
                           std::string(condition), name, std::string(parameters), body, fallback));
}

std::string Prelude::assembly(Type result, const std::string& instruction,
                              std::string_view source) {
  return Substitute(R"(({ $0 y; __asm__("$1" : "=$2"(y) : "$2$3"(x)); y; }))", type(result),
                    instruction, is_x86() ? "v" : "w", std::string(source));
}

std::string Prelude::type(Type type) {
  if (type.dtype == DType::Bool || is_half(type.dtype)) {
    type.dtype = unsigned_integer(itemsize(type.dtype));
  }
  std::string name = to_string(type);
  if (defined_.contains(name)) return name;
  if (type.lanes == 1)
    return define(name, Substitute("typedef $0 $1;", c_spelling(type.dtype), name));
  return define(name, Substitute("typedef $0 $1 __attribute__((vector_size($2)));",
                                 this->type({type.dtype}), name, size_in_bytes(type)));
}

std::string Prelude::builtin_integers(Type vector) {
  const int bytes = itemsize(vector.dtype);
  if (bytes > 1) return type({signed_integer(bytes), vector.lanes});
  const std::string name = StrCat("charx", vector.lanes);
  return define(
      name, Substitute("typedef char $0 __attribute__((vector_size($1)));", name, vector.lanes));
}

std::string Prelude::unaligned(Type vector) {
  const std::string aligned = type(vector);
  const std::string name = "unaligned_" + aligned;
  return define(name,
                Substitute("typedef $0 $1 __attribute__((aligned(1), may_alias));", aligned, name));
}

std::string Prelude::minimum() { return macro("min", "a, b", "((a) < (b) ? (a) : (b))"); }
std::string Prelude::maximum() { return macro("max", "a, b", "((a) > (b) ? (a) : (b))"); }

std::string Prelude::floor_divide() {
  return macro("floor_divide", "n, d", "((n) / (d) - ((n) % (d) < 0))");
}

std::string Prelude::bitcast(DType from, DType to) {
  const std::string source = type({from});
  const std::string result = type({to});
  return macro(StrCat(result, "_from_bits_of_", source), "x",
               Substitute("((union { $0 from; $1 to; }){x}).to", source, result));
}

std::string Prelude::splat(Type vector) {
  const std::string name = type(vector);
  const std::vector<std::string> lanes(vector.lanes, "x");
  return macro("splat_" + name, "x", Substitute("(($0){$1})", name, absl::StrJoin(lanes, ", ")));
}

// GCC would load `b` and then shuffle, though an insert from memory needs no shuffle unit.
std::string Prelude::join(Type half) {
  const std::string result = type({half.dtype, 2 * half.lanes});
  std::vector<int> lanes(size_t{2} * half.lanes);
  std::iota(lanes.begin(), lanes.end(), 0);
  const char* ending = size_in_bytes(half) > kWholeBytes ? "64x4 $1, %2, %g1"
                       : is_avx512()                     ? "32x4 $1, %2, %t1"
                                                         : "128 $1, %2, %t1";
  return macro(
      "join_" + type(half), "a, b", kClang,
      Substitute("__builtin_shufflevector(a, b, $0)", absl::StrJoin(lanes, ", ")),
      Substitute(R"(({ $0 y; __asm__("vinsertf$1, %0" : "=v"(y) : "v"(a), "vm"(b)); y; }))", result,
                 ending));
}

// GCC and Clang both turn this bitwise select into a blend, or use a mask register, when a
// comparison made `m`.
std::string Prelude::select(Type vector) {
  const std::string name = type(vector);
  const std::string mask = type({signed_integer(itemsize(vector.dtype)), vector.lanes});
  return macro("select_" + name, "m, a, b",
               Substitute("(($0)(((m) & ($1)(a)) | (~(m) & ($1)(b))))", name, mask));
}

std::string Prelude::any(Type mask) {
  const int bytes = size_in_bytes(mask);
  std::string bits;
  if (bytes < kWholeBytes) {
    bits = Substitute("($0)x", type({unsigned_integer(bytes)}));
  } else if (!is_x86()) {
    bits = Substitute("((($0)x)[0] | (($0)x)[1])", type({DType::UInt64, 2}));
  } else if (bytes == 64) {
    bits = Substitute("__builtin_ia32_cvt$02mask512(($1)x)", size_letter(mask.dtype),
                      builtin_integers(mask));
  } else {
    bits = Substitute("__builtin_ia32_pmovmskb$0(($1)x)", 8 * bytes,
                      builtin_integers({DType::Int8, bytes}));
  }
  return macro("any_" + type(mask), "x", StrCat("(", bits, " != 0)"));
}

std::string Prelude::extremum(Opcode opcode, Type vector) {
  const bool lesser = opcode == Opcode::Min;
  const std::string name = StrCat(lesser ? "lesser_" : "greater_", type(vector));
  const std::string portable = Substitute("$0(($1)(a $2 b), a, b)", select(vector),
                                          builtin_integers(vector), lesser ? "<" : ">");
  if (!is_x86()) return macro(name, "a, b", portable);
  return macro(name, "a, b", kClang, portable,
               StrCat("__builtin_ia32_", lesser ? "min" : "max", builtin_suffix(vector),
                      size_in_bytes(vector) == 64 ? "_mask(a, b, a, -1, 4)" : "(a, b)"));
}

std::string Prelude::fused_multiply_add(Type vector) {
  const std::string name = "fma_" + type(vector);
  if (is_x86()) {
    const std::string builtin =
        StrCat("__builtin_ia32_vfmadd", builtin_suffix(vector),
               size_in_bytes(vector) == 64 ? "_mask(a, b, c, -1, 4)" : "(a, b, c)");
    return macro(name, "a, b, c", "__has_builtin(__builtin_elementwise_fma)",
                 "__builtin_elementwise_fma(a, b, c)", builtin);
  }
  // Clang's NEON builtins take bytes, and then a code for the real type.
  return macro(name, "a, b, c", kClang,
               Substitute("(($0)__builtin_neon_vfmaq_v(($1)c, ($1)a, ($1)b, $2))", type(vector),
                          type({DType::Int8, 16}), vector.dtype == DType::Float32 ? 41 : 42),
               Substitute("__builtin_aarch64_fma$0(a, b, c)", neon_mode(vector)));
}

// Inline assembly fixes the form of the FMA. Left to choose among 132, 213 and 231, GCC moves an
// unrolled tile's accumulators between registers, and with only 16 of those it spills some.
std::string Prelude::accumulate(Type vector) {
  std::string usual = fused_multiply_add(vector);
  if (!is_x86() || is_avx512()) return usual;
  return macro(
      "accumulate_" + type(vector), "a, b, c", kClang, usual + "(a, b, c)",
      Substitute(
          R"(({ $0 r = c; __asm__("vfmadd231p$1 %2, %1, %0" : "+x"(r) : "x"(a), "x"(b)); r; }))",
          type(vector), vector.dtype == DType::Float32 ? "s" : "d"));
}

// No builtin for vectors has kept one name across the compilers' versions, and the one for scalars
// calls libm to set errno unless a flag forbids it.
std::string Prelude::square_root(Type operand) {
  const bool is_single = operand.dtype == DType::Float32;
  const bool is_scalar = operand.lanes == 1;
  std::string instruction;
  if (is_x86()) {
    instruction = StrCat(has_avx() ? "v" : "", "sqrt", is_scalar ? "s" : "p", is_single ? "s" : "d",
                         is_scalar && has_avx() ? " %1, %1, %0" : " %1, %0");
  } else {
    instruction = is_scalar ? Substitute("fsqrt %$00, %$01", is_single ? "s" : "d")
                            : Substitute("fsqrt %0.$0, %1.$0", neon_shape(operand));
  }
  return macro("sqrt_" + type(operand), "x", assembly(operand, instruction));
}

std::string Prelude::dot(DType left, Type sum) {
  const std::string result = type(sum);
  const std::string name = StrCat("dot_", type({left}), "_", result);
  const int bytes = size_in_bytes(sum);
  const auto accumulate_by = [&](std::string_view instruction) {
    return macro(name, "a, b, c",
                 Substitute(R"(({ $0 y = c; __asm__("$1" : "+$2"(y) : "$2"(a), "$2"(b)); y; }))",
                            result, std::string(instruction), is_x86() ? "v" : "w"));
  };
  if (itemsize(sum.dtype) == 4 * itemsize(left)) {
    return accumulate_by(is_x86() ? "vpdpbusd %2, %1, %0" : "sdot %0.4s, %1.16b, %2.16b");
  }
  if (is_floating(sum.dtype)) return accumulate_by("vdpbf16ps %2, %1, %0");
  if (itemsize(left) == 2 && is_x86() && target_.dots_bytes) {
    return accumulate_by("vpdpwssd %2, %1, %0");
  }
  const bool of_bytes = left == DType::UInt8;
  if (has_avx() || (is_x86() && !of_bytes)) {
    // The builtins for 512 bits differ between compilers.
    const std::string integers = builtin_integers({left, bytes / itemsize(left)});
    const std::string products =
        bytes == 64
            ? Substitute(
                  R"(({ $0 y; __asm__("vpmadd$1 %2, %1, %0" : "=v"(y) : "v"(a), "v"(b)); y; }))",
                  result, of_bytes ? "ubsw" : "wd")
            : Substitute("__builtin_ia32_pmadd$0$1(($2)a, ($2)b)", of_bytes ? "ubsw" : "wd",
                         8 * bytes, integers);
    return macro(name, "a, b, c", StrCat("(c + ", products, ")"));
  }
  // The low halves of the lanes, and then the high ones. Shifting right extends each as it should.
  const std::string wide = of_bytes ? type({DType::UInt16, sum.lanes}) : result;
  return macro(name, "a, b, c",
               Substitute("(c + ($0)(($1)a << $2 >> $2) * (($0)b << $2 >> $2) + "
                          "($0)(($1)a >> $2) * (($0)b >> $2))",
                          result, wide, 8 * itemsize(left)));
}

std::string Prelude::lookup(Type vector) {
  const std::string bytes = type(vector);
  return macro(
      "lookup_" + bytes, "a, b",
      Substitute(R"(({ $0 y; __asm__("vpshufb %2, %1, %0" : "=v"(y) : "v"(a), "v"(b)); y; }))",
                 bytes));
}

std::string Prelude::gather(Table table, Type entry) {
  const std::string words(to_string(table));
  if (!defined_.contains(words)) {
    define(words, Substitute("static const $0 $1[] = {$2};", type({entry.dtype}), words,
                             absl::StrJoin(words_of(table), ", ")));
  }
  const std::string name = StrCat(words, "_", type(entry));
  if (entry.lanes == 1) return macro(name, "x", words + "[x]");
  return define(name, Substitute(R"($0 $1 $2($1 x) {
  for (int k = 0; k < $3; ++k) x[k] = $4[x[k]];
  return x;
})",
                                 kInline, type(entry), name, entry.lanes, words));
}

std::string Prelude::conversion_instruction(Type from, DType to) const {
  const int from_size = itemsize(from.dtype);
  if (from.lanes * std::max(from_size, itemsize(to)) < kWholeBytes) return "";
  if (from.dtype == DType::Float32 && to == DType::Float64) {
    if (!is_x86()) return "fcvtl %0.2d, %1.2s";
    return has_avx() ? "vcvtps2pd %1, %0" : "cvtps2pd %1, %0";
  }
  if (!has_avx()) return "";
  if (from.dtype == DType::Int32 && to == DType::Float64) return "vcvtdq2pd %1, %0";
  if (!is_integer(from.dtype) || !is_integer(to) || itemsize(to) == from_size) return "";
  const std::string ending = size_letter(from.dtype) + size_letter(to) + " %1, %0";
  if (itemsize(to) < from_size) return is_avx512() ? "vpmov" + ending : "";
  return (is_signed_integer(from.dtype) ? "vpmovsx" : "vpmovzx") + ending;
}

// Each step doubles the lanes' size by interleaving them with their zero or sign extension, as
// punpckl does.
std::string Prelude::widen_by_interleaving(Type from, DType to) {
  const int bytes = size_in_bytes(from);
  std::string text = Substitute("($0){($1)x}", type({unsigned_integer(bytes), kWholeBytes / bytes}),
                                type({unsigned_integer(bytes)}));
  for (int size = itemsize(from.dtype); size < itemsize(to); size *= 2) {
    const int lanes = kWholeBytes / size;
    const std::string step = type({signed_integer(size), lanes});
    std::vector<int> picks(lanes);
    for (int k = 0; k < lanes; ++k) picks[k] = (k / 2) + (k % 2 * lanes);
    text =
        Substitute("({ $0 y$1 = ($0)$2; __builtin_shufflevector(y$1, ($0)$3, $4); })", step, size,
                   text, is_signed_integer(from.dtype) ? StrCat("(y", size, " < 0)") : "{0}",
                   absl::StrJoin(picks, ", "));
  }
  return Substitute("(($0)$1)", type({to, from.lanes}), text);
}

// GCC scalarises a vector conversion unless each step at most halves or doubles the lanes' size.
std::string Prelude::convert_by_steps(Type from, DType to) {
  std::string text = "x";
  if (is_integer(from.dtype) && is_integer(to)) {
    const int goal = itemsize(to);
    for (int size = itemsize(from.dtype); size > 2 * goal || 2 * size < goal;) {
      size = size > goal ? size / 2 : size * 2;
      const DType step =
          is_signed_integer(from.dtype) ? signed_integer(size) : unsigned_integer(size);
      text = Substitute("__builtin_convertvector($0, $1)", text, type({step, from.lanes}));
    }
  }
  return Substitute("__builtin_convertvector($0, $1)", text, type({to, from.lanes}));
}

std::string Prelude::convert(Type from, DType to) {
  const Type result{to, from.lanes};
  const std::string name = StrCat(type(result), "_from_", type({from.dtype}));
  const bool widens = itemsize(to) > itemsize(from.dtype);
  const std::string instruction = conversion_instruction(from, to);
  std::string for_gcc;
  if (!instruction.empty()) {
    for_gcc = assembly(result, instruction, widens && is_x86() ? "m" : "");
  } else if (widens && is_integer(from.dtype) && is_integer(to) &&
             size_in_bytes(result) == kWholeBytes) {
    for_gcc = widen_by_interleaving(from, to);
  } else {
    return macro(name, "x", convert_by_steps(from, to));
  }
  return macro(name, "x", kClang, Substitute("__builtin_convertvector(x, $0)", type(result)),
               for_gcc);
}

std::string Prelude::convert_float16(Type from) {
  if (from.dtype == DType::Float32) {
    return macro(StrCat("float16x", from.lanes, "_from_float32"), "x",
                 assembly({DType::UInt16, from.lanes},
                          is_x86() ? "vcvtps2ph $0, %1, %0" : "fcvtn %0.4h, %1.4s"));
  }
  return macro(
      StrCat("float32x", from.lanes, "_from_float16"), "x",
      assembly({DType::Float32, from.lanes}, is_x86() ? "vcvtph2ps %1, %0" : "fcvtl %0.4s, %1.4h"));
}

std::string Prelude::load(Type vector) {
  return macro("load_" + type(vector), "p", Substitute("(*(const $0*)(p))", unaligned(vector)));
}

std::string Prelude::store(Type vector) {
  return macro("store_" + type(vector), "p, x", Substitute("(*($0*)(p) = x)", unaligned(vector)));
}

std::string Prelude::lane_mask(Type vector) {
  const std::string clamp =
      macro("clamp", "k, n", Substitute("$0($1(k, 0), n)", minimum(), maximum()));
  if (is_avx512()) {
    const std::string below =
        macro("lanes_below", "k, n",
              StrCat("(n == 64 && k >= 64 ? ~0ULL : (1ULL << ", clamp, "(k, n)) - 1)"));
    return Substitute("$0(last, $1) & ~$0(first, $1)", below, vector.lanes);
  }
  std::vector<int> lanes(vector.lanes);
  std::iota(lanes.begin(), lanes.end(), 0);
  const std::string integers = builtin_integers(vector);
  return Substitute("($0)((($0){$1} >= ($2)$3(first, $4)) & (($0){$1} < ($2)$3(last, $4)))",
                    integers, absl::StrJoin(lanes, ", "),
                    type({signed_integer(itemsize(vector.dtype))}), clamp, vector.lanes);
}

std::string Prelude::load_lanes(Type vector) {
  const std::string result = type(vector);
  const std::string name = "load_lanes_" + result;
  const std::string head =
      Substitute("$0 $1(const $2* p, int64 first, int64 last)", result, name, type({vector.dtype}));
  const std::string call =
      is_avx512() ? Substitute("load$0((const void*)p, ($1){0}, ", avx512_move_suffix(vector),
                               builtin_integers(vector))
                  : Substitute("maskload$0((const void*)p, ", avx2_move_suffix(vector));
  return define(name, Substitute("$0 $1 {\n  return ($2)__builtin_ia32_$3$4);\n}", kInline, head,
                                 result, call, lane_mask(vector)));
}

std::string Prelude::store_lanes(Type vector) {
  const std::string name = "store_lanes_" + type(vector);
  const std::string head = Substitute("void $0($1* p, $2 x, int64 first, int64 last)", name,
                                      type({vector.dtype}), type(vector));
  const std::string value = Substitute("($0)x", builtin_integers(vector));
  const std::string mask = lane_mask(vector);
  const std::string call =
      is_avx512()
          ? Substitute("store$0((void*)p, $1, $2)", avx512_move_suffix(vector), value, mask)
          : Substitute("maskstore$0((void*)p, $1, $2)", avx2_move_suffix(vector), mask, value);
  return define(name, Substitute("$0 $1 {\n  __builtin_ia32_$2;\n}", kInline, head, call));
}

bool Prelude::has_streaming_store(Type vector) const {
  return is_x86() && size_in_bytes(vector) >= kWholeBytes;
}

// In assembly, because Clang merges its builtin with the plain store beside it and drops the hint.
std::string Prelude::stream(Type vector) {
  const std::string name = "stream_" + type(vector);
  return define(name, Substitute(R"($0 void $1($2* p, $3 x) {
  if (__builtin_expect((uint64)p % sizeof x != 0, 0)) $4(p, x);
  else __asm__("$5movntps %1, %0" : "=m"(*($6*)p) : "v"(x));
})",
                                 kInline, name, type({vector.dtype}), type(vector), store(vector),
                                 has_avx() ? "v" : "", unaligned(vector)));
}

std::string Prelude::unoptimised() {
  return macro("unoptimised", "", kClang, "__attribute__((optnone))",
               "__attribute__((optimize(0)))");
}

std::string Prelude::free_registers() {
  std::vector<std::string> names;
  names.reserve(vector_registers());
  for (int k = 0; k < vector_registers(); ++k) {
    names.push_back(StrCat(is_x86() ? "\"xmm" : "\"v", k, "\""));
  }
  return macro("free_registers", "", kClang, "",
               StrCat(R"(__asm__ volatile("" ::: )", absl::StrJoin(names, ", "), ")"));
}

std::string Prelude::hide_value() {
  return macro("hide_value", "x", kClang, "",
               StrCat(R"(__asm__ volatile("" : "+)", is_x86() ? "v" : "w", R"("(x)))"));
}

std::string Prelude::fence() {
  return macro("fence", "", R"(__asm__ volatile("sfence" ::: "memory"))");
}

}  // namespace quorem::codegen
