// Which instructions this CPU has, and the system lets us use.
#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

Simd best_simd() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    if (!__builtin_cpu_supports("avx512bf16")) return Simd::kAvx512;
    // AMX's registers take 8 KB to save, so Linux lends them only on request. It refuses if there are none.
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    static const bool kHasAmx = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
    return kHasAmx ? Simd::kAmx : Simd::kAvx512Bf16;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Simd::kAvx2;
#endif
  return Simd::kPortable;
}

}  // namespace nnladder::v1
