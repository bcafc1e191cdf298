// Gauss-Newton alignment of a template on one level, by one warp. src/frontend/cpu/refine.rs has the derivation.
#pragma once
#include "patch.cuh"

constexpr int FINE_SIDE = 16;
constexpr float SHEAR_PRIOR = 25, DAMPING = 1;

struct Fit {
  float position[2], shear[2], covariance[3], score;
};

struct Limits {
  int iterations;
  float converged_px, reach_px;
};

__device__ __forceinline__ float squared(float x, float y) { return x * x + y * y; }

// A lane's share of an image over the window: pixels lane, lane + 32 and so on.
template <int COUNT>
struct Pixels {
  float values[COUNT];

  __device__ float& operator[](int index) { return values[index]; }

  __device__ Pixels operator*(const Pixels& other) const {
    Pixels product;
#pragma unroll
    for (int index = 0; index < COUNT; index++) product[index] = values[index] * other.values[index];
    return product;
  }

  __device__ void operator-=(float offset) {
#pragma unroll
    for (int index = 0; index < COUNT; index++) values[index] -= offset;
  }

  // Over the whole window.
  __device__ float sum() const {
    float partial = 0;
#pragma unroll
    for (int index = 0; index < COUNT; index++) partial += values[index];
    return warp_sum(partial);
  }
};

template <int N>
__device__ __forceinline__ void invert(float (&matrix)[N][N]) {
#pragma unroll
  for (int pivot = 0; pivot < N; pivot++) {
    const float scale = 1 / matrix[pivot][pivot];
    matrix[pivot][pivot] = 1;
#pragma unroll
    for (int column = 0; column < N; column++) matrix[pivot][column] *= scale;
#pragma unroll
    for (int row = 0; row < N; row++) {
      if (row == pivot) continue;
      const float factor = matrix[row][pivot];
      matrix[row][pivot] = 0;
#pragma unroll
      for (int column = 0; column < N; column++) matrix[row][column] -= factor * matrix[pivot][column];
    }
  }
}

template <int SIDE, int UNKNOWNS>
__device__ __forceinline__ Fit refine(const Plane& plane, const Template& wanted, float2 parallax, float2 start, Limits limits) {
  constexpr int COUNT = SIDE * SIDE / LANES, ROWS_APART = LANES / SIDE;
  constexpr bool IS_FINE = UNKNOWNS == 4;
  const int column = threadIdx.x % SIDE, first_row = threadIdx.x / SIDE;
  const int wanted_x = int(floorf(start.x)) - (SIDE / 2 - 1), wanted_y = int(floorf(start.y)) - (SIDE / 2 - 1);
  const int last_x = plane.width - SIDE - 1, last_y = plane.height - SIDE - 1;
  const int left = max(min(wanted_x, last_x), 1), top = max(min(wanted_y, last_y), 1);
  if (last_x < 1 || last_y < 1 || (IS_FINE && (left != wanted_x || top != wanted_y))) return {};

  Pixels<COUNT> image, weights, basis[UNKNOWNS];
#pragma unroll
  for (int index = 0; index < COUNT; index++) {
    const int row = first_row + index * ROWS_APART, x = left + column, y = top + row;
    image[index] = plane.at(x, y);
    basis[0][index] = .5f * (plane.at(x + 1, y) - plane.at(x - 1, y));
    basis[1][index] = .5f * (plane.at(x, y + 1) - plane.at(x, y - 1));
    weights[index] = 1;
    if constexpr (IS_FINE) {
      const float u = left - start.x + column, v = top - start.y + row;
      weights[index] = fmaxf(1 - squared(u, v) * (4.f / (SIDE * SIDE)), 0.f);
      const float along = basis[0][index] * parallax.x + basis[1][index] * parallax.y;
      basis[2][index] = along * u, basis[3][index] = along * v;
    }
  }
  const float total_weight = weights.sum(), image_mean = (weights * image).sum() / total_weight;
  image -= image_mean;
  const float image_energy = (weights * image * image).sum();

  float basis_sums[UNKNOWNS], basis_by_image[UNKNOWNS], inverse[UNKNOWNS][UNKNOWNS];
#pragma unroll
  for (int k = 0; k < UNKNOWNS; k++) {
    const Pixels<COUNT> weighted = weights * basis[k];
    basis_sums[k] = weighted.sum(), basis_by_image[k] = (weighted * image).sum();
#pragma unroll
    for (int l = 0; l <= k; l++) inverse[k][l] = (weighted * basis[l]).sum();
  }
  if (image_energy < 1) return {};
  const float per_weight = 1 / total_weight, per_energy = 1 / image_energy;
#pragma unroll
  for (int k = 0; k < UNKNOWNS; k++) {
#pragma unroll
    for (int l = 0; l <= k; l++) {
      inverse[k][l] -= basis_sums[k] * basis_sums[l] * per_weight + basis_by_image[k] * basis_by_image[l] * per_energy;
      inverse[l][k] = inverse[k][l];
    }
    inverse[k][k] += k < 2 ? DAMPING : SHEAR_PRIOR;
  }
  invert(inverse);

  Fit fit = {{start.x, start.y}};
#pragma unroll 1
  for (int iteration = 0; iteration < limits.iterations; iteration++) {
    Template sheared = wanted;
#pragma unroll
    for (int row = 0; row < 4; row += 2) {
      const float along = wanted.warp[row] * parallax.x + wanted.warp[row + 1] * parallax.y;
      sheared.warp[row] -= along * fit.shear[0], sheared.warp[row + 1] -= along * fit.shear[1];
    }
    Pixels<COUNT> samples;
#pragma unroll
    for (int index = 0; index < COUNT; index++) {
      samples[index] = sheared.sample(left - fit.position[0] + column, top - fit.position[1] + (first_row + index * ROWS_APART));
    }
    samples -= image_mean;
    // All sums come before the first division, so that their shuffles overlap.
    const Pixels<COUNT> weighted = weights * samples;
    const float sum = weighted.sum(), squares = (weighted * samples).sum(), by_image = (weighted * image).sum();
    float by_basis[UNKNOWNS];
#pragma unroll
    for (int k = 0; k < UNKNOWNS; k++) by_basis[k] = (weighted * basis[k]).sum();
    const float mean = sum * per_weight, energy = squares - sum * mean;
    if (energy < 1) return {};
    const float gain = sqrtf(image_energy / energy);
    fit.score = gain * by_image * per_energy;

    float step[4] = {};
#pragma unroll
    for (int k = 0; k < UNKNOWNS; k++) {
      float gradient = gain * (by_basis[k] - mean * basis_sums[k]) - basis_by_image[k];
      if (k >= 2) gradient -= SHEAR_PRIOR * fit.shear[k % 2];
#pragma unroll
      for (int l = 0; l < UNKNOWNS; l++) step[l] += inverse[l][k] * gradient;
    }
    fit.position[0] += step[0], fit.position[1] += step[1], fit.shear[0] += step[2], fit.shear[1] += step[3];
    if (!(squared(fit.position[0] - start.x, fit.position[1] - start.y) <= limits.reach_px * limits.reach_px)) return {};
    const float sheared_by = squared(step[2], step[3]) * squared(parallax.x, parallax.y);
    if (squared(step[0], step[1]) + sheared_by < limits.converged_px * limits.converged_px) break;
  }
  const float noise = 2 * image_energy * fmaxf(1 - fit.score, 0.f) * per_weight;
  fit.covariance[0] = noise * inverse[0][0], fit.covariance[1] = noise * inverse[0][1], fit.covariance[2] = noise * inverse[1][1];
  return fit;
}

__device__ __forceinline__ Fit coarse(const Plane& plane, const Template& wanted, float2 start) {
  return refine<8, 2>(plane, wanted, {}, start, {5, .1f, 4});
}

__device__ __forceinline__ Fit fine(const Plane& plane, const Template& wanted, float2 parallax, float2 start) {
  return refine<FINE_SIDE, 4>(plane, wanted, parallax, start, {8, .01f, 2.5f});
}
