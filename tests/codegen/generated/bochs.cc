#include "tests/codegen/generated/bochs.h"

#include <cstring>
#include <vector>

#include "absl/strings/substitute.h"
#include "tests/codegen/generated/folder.h"

namespace quorem::codegen::bochs {
namespace {

// Below kBase lie the firmware, the page tables, the list of calls and the stack.
constexpr uint64_t kPage = 4096;
constexpr uint64_t kUnguardedTables = 1 << 20;
constexpr uint64_t kTables = 2 << 20;
constexpr uint64_t kCalls = 3 << 20;

/// Goes from reset straight to long mode, enables AVX-512's state, and makes the calls. The
/// exchange at its end is Bochs's breakpoint. With no handlers, a fault ends the emulator.
constexpr const char* kFirmware = R"(
.intel_syntax noprefix
.code16
start:
  lgdt cs:[descriptor]
  mov eax, 0x40620     # PAE, OSFXSR, OSXMMEXCPT and OSXSAVE
  mov cr4, eax
  mov eax, $3
  mov cr3, eax
  mov ecx, 0xc0000080  # EFER
  mov eax, 0x100       # Long mode
  xor edx, edx
  wrmsr
  mov eax, 0x80000033  # Paging and protection
  mov cr0, eax
  .byte 0x66, 0xea     # A far jump
  .long 0xf0000 + long_mode - start
  .word 8
.code64
long_mode:
  xor ecx, ecx
  mov eax, 0xe7
  xsetbv
  mov eax, $3          # Bochs finds a loaded image only if its blocks are first read in order.
touch:
  mov cl, [rax]
  add eax, 4096
  cmp eax, $4
  jb touch
  mov eax, $0
  mov cr3, rax
  mov ebx, $1
  mov esp, $2
next:
  mov rdi, [rbx + 8]
  mov rsi, [rbx + 16]
  mov rdx, [rbx + 24]
  mov rcx, [rbx + 32]
  mov r8, [rbx + 40]
  call [rbx]
  add rbx, 48
  cmp qword ptr [rbx], 0
  jne next
  mov eax, $3          # The debugger cannot read past a guard.
  mov cr3, rax
  xchg bx, bx
.balign 8
table: .quad 0, 0x00af9b000000ffff
descriptor:
  .word 15
  .long 0xf0000 + table - start
.org 0xfff0
.code16
  ljmp 0xf000, 0
.org 0x10000
)";

constexpr const char* kSettings = R"(
megs: $0
cpu: model=tigerlake, reset_on_triple_fault=0
romimage: file=firmware
vgaromimage: file=firmware
optramimage1: file=memory, address=$1
display_library: term
sound: driver=dummy
magic_break: enabled=1
info: action=ignore
panic: action=fatal
)";

/// Four levels that map each page below `end` to itself: one table at each of the first three, and
/// then all those of the last in a row.
std::vector<uint64_t> page_tables(uint64_t at, uint64_t end, std::span<const size_t> guards) {
  constexpr uint64_t kEntries = 512;
  constexpr uint64_t kPresentAndWritable = 3;
  const uint64_t pages = (end + kPage - 1) / kPage;
  std::vector<uint64_t> entries((3 * kEntries) + pages);
  entries[0] = (at + kPage) | kPresentAndWritable;
  entries[kEntries] = (at + (2 * kPage)) | kPresentAndWritable;
  for (uint64_t page = 0; page < pages; ++page) {
    entries[(2 * kEntries) + (page / kEntries)] =
        (at + ((3 + (page / kEntries)) * kPage)) | kPresentAndWritable;
    entries[(3 * kEntries) + page] = (page * kPage) | kPresentAndWritable;
  }
  for (const size_t guard : guards) entries[(3 * kEntries) + ((kBase + guard) / kPage)] = 0;
  return entries;
}

}  // namespace

void run(std::span<const Call> calls, std::span<const size_t> guards, std::string& memory) {
  const uint64_t end = kBase + memory.size();
  folder::write("firmware.s",
                absl::Substitute(kFirmware, kTables, kCalls, kBase, kUnguardedTables, end));
  folder::shell(
      "as firmware.s -o firmware.o && ld -Ttext=0 -e 0 --oformat binary firmware.o -o firmware");
  const std::vector<uint64_t> tables = page_tables(kTables, end, guards);
  std::string image(kBase - kUnguardedTables, '\0');
  const std::vector<uint64_t> unguarded = page_tables(kUnguardedTables, end, {});
  std::memcpy(image.data(), unguarded.data(), std::span(unguarded).size_bytes());
  std::memcpy(&image[kTables - kUnguardedTables], tables.data(), std::span(tables).size_bytes());
  std::memcpy(&image[kCalls - kUnguardedTables], calls.data(), calls.size_bytes());
  folder::write("memory", image + memory);
  folder::write("settings", absl::Substitute(kSettings, (end >> 20) + 2, kUnguardedTables));
  folder::write("commands",
                absl::Substitute("c\nwritemem \"result\" $0 $1\nq\n", kBase, memory.size()));
  folder::shell(
      "rm -f result; TERM=dumb bochs -f settings -rc commands </dev/null | tee trace; "
      "grep -q 'Magic breakpoint' trace");
  memory = folder::read("result");
}

}  // namespace quorem::codegen::bochs
