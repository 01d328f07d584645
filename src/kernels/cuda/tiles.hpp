// The tile sizes on which a kernel and its launch must agree. The kernels include this file too.
#pragma once

namespace shapelane::kernels {

constexpr int divide_up(int total, int part) { return (total + part - 1) / part; }

/// The tile of `thin_product`.
struct ThinTile {
  static constexpr int threads = 256;
  static constexpr int rows = 16;
};

/// The tile of `tiled_product`. It fits the 99 KiB of shared memory of the smallest GPUs.
template <int size>
struct SquareTile {
  static constexpr int threads = 128;
  static constexpr int depth = size == 64 ? 64 : 32;
  static constexpr int stages = size == 64 ? 4 : 3;
  static constexpr int shared_bytes = stages * 2 * size * depth * 2;
};

/// The tile of Hopper's products, which is `parts` times the width of one `wgmma` instruction.
template <int parts>
struct HopperTile {
  static constexpr int threads = 384;
  static constexpr int rows = 128;
  static constexpr int part_columns = 192;
  static constexpr int columns = parts * part_columns;
  static constexpr int depth = 64;
  static constexpr int stages = parts == 1 ? 5 : 3;
  static constexpr int stage_bytes = (rows + columns) * depth * 2;
  /// The ring starts at a multiple of 1,024 bytes, as its swizzle requires.
  static constexpr int shared_bytes = stages * stage_bytes + 1024;
};

/// Has the layout of CUtensorMap, which describes a matrix to Hopper's copy engine (TMA).
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

/// The tile of `attention`.
struct AttentionTile {
  static constexpr int threads = 128;
  static constexpr int tokens = 64;  ///< The queries of a block, and the keys of a stage.
  /// A head's channels are rounded up to the depth of one instruction.
  static constexpr int padded(int head_size) { return divide_up(head_size, 16) * 16; }
  /// The extra 16 bytes put eight rows in different banks.
  static constexpr int stride(int head_size) { return padded(head_size) + 8; }
  /// The queries, and two stages of keys and values.
  static constexpr int shared_bytes(int head_size) { return 5 * tokens * stride(head_size) * 2; }
};

/// The tile of `hopper_attention`. Two blocks fit in a multiprocessor.
struct HopperAttentionTile {
  static constexpr int threads = 256;
  static constexpr int head_size = 64;
  static constexpr int tokens = 64;  ///< The queries of a warpgroup, and the keys of a stage.
  static constexpr int queries = 2 * tokens;
  static constexpr int stages = 5;
  static constexpr int box_bytes = tokens * head_size * 2;
  /// The queries, the stages of keys and values, and room to start at a multiple of 1,024 bytes.
  static constexpr int shared_bytes = (2 + 2 * stages) * box_bytes + 1024;
};

/// The block of `cached_attention`.
struct CachedAttentionBlock {
  static constexpr int min_threads = 32;
  static constexpr int max_threads = 256;
  static constexpr int heads = 8;
  static constexpr int resident_threads = 512;  ///< The most that one multiprocessor holds.
};

constexpr int sample_threads = 1024;

/// The block of the kernels that work row by row.
constexpr int row_kernel_threads = 128;

}  // namespace shapelane::kernels
