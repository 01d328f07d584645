// The random numbers of sampling, which are hashes of the seed, the token's index in the answer and
// the candidate token. The CUDA kernels include this file too, so it uses no standard header.
#pragma once

namespace shapelane::kernels {

/// The output function of SplitMix64, which hashes a counter.
constexpr unsigned long long split_mix(unsigned long long x) {
  x += 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

constexpr unsigned long long noise_key(unsigned long long seed, unsigned long long index) {
  return split_mix(split_mix(seed) + index);
}

/// A number between 0 and 1 that is neither.
constexpr double uniform_noise(unsigned long long key, unsigned long long token) {
  return (static_cast<double>(split_mix(key + token) >> 12U) + 0.5) * 0x1p-52;
}

}  // namespace shapelane::kernels
