// The GEMM of v1.openmp. A core does two vector multiply-adds a cycle but only about as many
// loads, so a tile of c stays in registers while each loaded value is used several times.
#include "v1_cpu_sequential/parallel/gemm.hpp"

#include <algorithm>

#include "v1_cpu_sequential/parallel/simd.hpp"

namespace nnladder::v1 {
namespace {

constexpr int kPanelBytes = 16 * 1024;  // a strip of b, in half of the L1 cache
constexpr int kBlockRows = 192;         // the rows of a that are reused from the L2 cache

// A tile of c that is kVectors registers wide. Twelve accumulators hide the latency of two multiply-add units
// and leave four of AVX2's sixteen registers for the operands. AVX-512 has room for more, and eight rows
// divide the usual batches.
template <class T, int kBytes, int kVectors>
struct Tile {
  using Vector = typename VectorOf<T, kBytes>::Type;
  static constexpr int kLanes = kBytes / sizeof(T);
  static constexpr int kColumns = kVectors * kLanes;
  static constexpr int kRows = kBytes == 64 ? 8 : (kVectors == 3 ? 4 : 6);

  // panel[depth][kColumns] = b[first_k...][first_column...], zero beyond the edge.
  static void pack(const Strided<T>& b, int first_k, int depth, int first_column, int columns, T* panel) {
    const T* corner = b.data + first_k * b.row_step + first_column * b.column_step;
    if (b.column_step == 1 && columns == kColumns) {
      for (int k = 0; k < depth; ++k) {
        __builtin_prefetch(corner + k * b.row_step + 2 * kColumns - 1, 0, 2);  // the next strip, into L2
        for (int v = 0; v < kVectors; ++v) {
          reinterpret_cast<Vector*>(panel)[k * kVectors + v] =
              reinterpret_cast<const Vector*>(corner + k * b.row_step)[v];
        }
      }
      return;
    }
    if (columns < kColumns) std::fill_n(panel, depth * kColumns, T{0});
    for (int j = 0; j < columns; ++j) {
      for (int k = 0; k < depth; ++k) panel[k * kColumns + j] = corner[k * b.row_step + j * b.column_step];
    }
  }

  // out[kRows][kColumns] = a * panel + base, where a null base is zero. Rows beyond the edge repeat the last
  // one. This is a function of its own because, inlined among the outer loops, it loses its registers to
  // them.
  static void compute(const Strided<T> a, const T* panel, int depth, int rows, const T* base,
                      std::ptrdiff_t base_step, T* out, std::ptrdiff_t out_step) {
    run_with(VectorBytes<kBytes>{}, [=](auto) {
      std::ptrdiff_t a_rows[kRows];
      for (int i = 0; i < kRows; ++i) a_rows[i] = std::min(i, rows - 1) * a.row_step;
      Vector accumulators[kRows][kVectors] = {};
      const T* a_column = a.data;
      const auto* b = reinterpret_cast<const Vector*>(panel);

#pragma GCC unroll 4
      for (int k = 0; k < depth; ++k, a_column += a.column_step, b += kVectors) {
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 3
          for (int v = 0; v < kVectors; ++v) accumulators[i][v] += a_column[a_rows[i]] * b[v];
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 3
        for (int v = 0; v < kVectors; ++v) {
          if (base != nullptr) accumulators[i][v] += reinterpret_cast<const Vector*>(base + i * base_step)[v];
          reinterpret_cast<Vector*>(out + i * out_step)[v] = accumulators[i][v];
        }
      }
    });
  }

  // c = accumulators + base, for a tile that reaches beyond the edge.
  static void store(const T* accumulators, const T* base, std::ptrdiff_t base_step, int rows, int columns,
                    T* c, std::ptrdiff_t c_step) {
    for (int i = 0; i < rows; ++i, accumulators += kColumns, c += c_step) {
      int j = 0;
      for (; j + kLanes <= columns; j += kLanes) {
        Vector result = *reinterpret_cast<const Vector*>(accumulators + j);
        if (base != nullptr) result += *reinterpret_cast<const Vector*>(base + i * base_step + j);
        *reinterpret_cast<Vector*>(c + j) = result;
      }
      for (; j < columns; ++j) c[j] = accumulators[j] + (base != nullptr ? base[i * base_step + j] : 0);
    }
  }

  // One strip of columns, for a block of rows and of the summed index.
  static void strip(const Gemm<T> p, int first_row, int end_row, int first_column, int first_k, int depth) {
    alignas(64) T panel[2 * kPanelBytes / sizeof(T)];
    const int columns = std::min(kColumns, p.n - first_column);
    const T* biases = p.biases != nullptr ? p.biases + first_column : nullptr;
    pack(p.b, first_k, depth, first_column, columns, panel);
    for (int row = first_row; row < end_row; row += kRows) {
      const Strided<T> a{p.a.data + row * p.a.row_step + first_k * p.a.column_step, p.a.row_step,
                         p.a.column_step};
      const int rows = std::min(kRows, end_row - row);
      T* c = p.c + static_cast<std::ptrdiff_t>(row) * p.n + first_column;
      const bool adds = p.accumulate || first_k > 0;
      if (rows == kRows && columns == kColumns) {
        compute(a, panel, depth, rows, adds ? c : biases, adds ? p.n : 0, c, p.n);
      } else {
        alignas(64) T accumulators[kRows * kColumns];
        compute(a, panel, depth, rows, nullptr, 0, accumulators, kColumns);
        store(accumulators, adds ? c : biases, adds ? p.n : 0, rows, columns, c, p.n);
      }
    }
  }
};

// With one row, no value of b is used twice, so packing it would only add to the work. This takes as many
// whole strips of kVectors as there are, straight from b, and returns the first column that it left. It adds
// in the same order as a tile does, so a sample's result does not depend on its batch.
template <class T, int kBytes, int kVectors>
int multiply_row(const Gemm<T>& p, int column, int first_k, int depth) {
  using Vector = typename VectorOf<T, kBytes>::Type;
  constexpr int kColumns = kVectors * kBytes / sizeof(T);
  for (; column + kColumns <= p.n; column += kColumns) {
    Vector accumulators[kVectors] = {};
    for (int k = first_k; k < first_k + depth; ++k) {
      // NOLINTNEXTLINE(modernize-use-auto): with `auto`, GCC would take the address for aligned
      const Vector* b = reinterpret_cast<const Vector*>(p.b.data + k * p.b.row_step + column);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) accumulators[v] += p.a.data[k * p.a.column_step] * b[v];
    }
    const T* base = p.accumulate || first_k > 0 ? p.c : p.biases;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      if (base != nullptr) accumulators[v] += reinterpret_cast<const Vector*>(base + column)[v];
      reinterpret_cast<Vector*>(p.c + column)[v] = accumulators[v];
    }
  }
  return column;
}

template <class T, int kBytes>
void multiply_with(const Gemm<T>& p) {
  constexpr int kLanes = kBytes / sizeof(T);
  const int most_depth = ceil_div(p.k, ceil_div(p.k, kPanelBytes / (2 * kBytes)));
  for (int first_k = 0; first_k < p.k; first_k += most_depth) {
    const int depth = std::min(most_depth, p.k - first_k);
    int first_column = 0;
    if (p.m == 1 && p.b.column_step == 1) {
      first_column = multiply_row<T, kBytes, 8>(p, 0, first_k, depth);
      first_column = multiply_row<T, kBytes, 2>(p, first_column, first_k, depth);
    }
    for (int row = 0; row < p.m; row += kBlockRows) {
      const int end_row = std::min(p.m, row + kBlockRows);
      for (int column = first_column; column < p.n; column += 2 * kLanes) {
        const int vectors_left = ceil_div(p.n - column, kLanes);
        if (vectors_left == 3) {
          Tile<T, kBytes, 3>::strip(p, row, end_row, column, first_k, depth);
          break;
        }
        Tile<T, kBytes, 2>::strip(p, row, end_row, column, first_k, depth);
      }
    }
  }
}

}  // namespace

template <class T>
void multiply(Simd simd, const Gemm<T>& gemm) {
  vectorized(simd, [&](auto bytes) { multiply_with<T, decltype(bytes)::value>(gemm); });
}

template void multiply(Simd, const Gemm<float>&);
template void multiply(Simd, const Gemm<double>&);

Simd best_simd() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return Simd::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Simd::kAvx2;
#endif
  return Simd::kPortable;
}

}  // namespace nnladder::v1
