// An answer is compiled with -fsanitize=thread,bounds, which makes it call these functions at each access.
// It is linked with this file in the place of the sanitizers' own libraries.
#include <fmt/format.h>

#include <filesystem>

#include "exercises/checker/traced.cuh"
#include "exercises/checker/tracer.hpp"
#include "exercises/checker/verdict.hpp"

#define NNL_TRACE(address, bytes, writes) \
  checker::on_access(address, bytes, writes, __builtin_return_address(0))

float4::float4(const float4& other) : x(other.x), y(other.y), z(other.z), w(other.w) {
  NNL_TRACE(&other, sizeof(float4), false);
  NNL_TRACE(this, sizeof(float4), true);
}

float4& float4::operator=(const float4& other) {
  NNL_TRACE(&other, sizeof(float4), false);
  NNL_TRACE(this, sizeof(float4), true);
  std::tie(x, y, z, w) = std::tuple(other.x, other.y, other.z, other.w);
  return *this;
}

extern "C" {

#define NNL_HOOKS(bytes)                                                       \
  void __tsan_read##bytes(void* address) { NNL_TRACE(address, bytes, false); } \
  void __tsan_write##bytes(void* address) { NNL_TRACE(address, bytes, true); }
NNL_HOOKS(1)
NNL_HOOKS(2)
NNL_HOOKS(4)
NNL_HOOKS(8)
NNL_HOOKS(16)

void __tsan_read_range(void* address, std::size_t bytes) { NNL_TRACE(address, bytes, false); }
void __tsan_write_range(void* address, std::size_t bytes) { NNL_TRACE(address, bytes, true); }
void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void** /*place*/, void* /*table*/) {}
char __tsan_atomic8_load(const volatile char* address, int /*order*/) { return *address; }

// The compiler's description of a subscript.
struct Subscript {
  const char* file;
  std::uint32_t line;
  std::uint32_t column;
  const char* array_type;  // four bytes, and then its name
};

void __ubsan_handle_out_of_bounds(const Subscript* where, std::uintptr_t index) {
  checker::reject(fmt::format("{}:{} uses index {} in an array of type {}.",
                              std::filesystem::path(where->file).filename().string(), where->line,
                              static_cast<int>(index), where->array_type + 4));
}
}
