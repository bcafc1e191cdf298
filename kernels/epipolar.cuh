// The search along an epipolar curve, by one warp: each lane scores every 32nd position.
#pragma once
#include "patch.cuh"

// False unless the template fits somewhere. The best position is then in `found`, and `is_unique` if it is clearly the best.
__device__ __forceinline__ bool epipolar_search(const Plane& plane, const Template& patch, const Query& query, int level, float2& found,
                                                bool& is_unique) {
  constexpr int SIDE = 8, AREA = SIDE * SIDE, BEFORE = SIDE / 2 - 1;
  constexpr float MIN_SCORE = .6f, MAX_MISMATCH_RATIO = .6f, BETWEEN_STEPS = .25f;
  __shared__ int wanted[AREA];
  __shared__ float scores[MAX_EPIPOLAR_STEPS];
  const int steps = min(int(query.epipolar_steps), MAX_EPIPOLAR_STEPS);
  const auto phase = [&](int axis) {
    const float start = to_level(query.pixel[axis], level);
    return start - floorf(start);
  };
  const auto pixel_at = [&](int step, int axis) {
    const float t = float(step) / steps, along = query.pixel[axis] + t * (query.epipolar_curve[0][axis] + t * query.epipolar_curve[1][axis]);
    return int(fminf(fmaxf(floorf(to_level(along, level) - phase(axis) + .5f), -1e6f), 1e6f));
  };

  int wanted_sum = 0, wanted_squares = 0;
  for (int at = threadIdx.x; at < AREA; at += LANES) {
    const int value = patch.sample(-BEFORE - phase(0) + at % SIDE, -BEFORE - phase(1) + at / SIDE) + .5f;
    wanted[at] = value, wanted_sum += value, wanted_squares += value * value;
  }
  wanted_sum = warp_sum(wanted_sum);
  const float wanted_energy = AREA * warp_sum(wanted_squares) - wanted_sum * wanted_sum;
  __syncwarp();

  float top_score = 0;
  for (int step = threadIdx.x; step < steps; step += LANES) {
    const int left = pixel_at(step, 0) - BEFORE, top = pixel_at(step, 1) - BEFORE;
    float score = 0;
    if (left >= 0 && top >= 0 && left + SIDE <= plane.width && top + SIDE <= plane.height) {
      int sum = 0, squares = 0, cross = 0;
#pragma unroll
      for (int at = 0; at < AREA; at++) {
        const int pixel = plane.at(left + at % SIDE, top + at / SIDE);
        sum += pixel, squares += pixel * pixel, cross += pixel * wanted[at];
      }
      score = float(AREA * cross - sum * wanted_sum) / sqrtf(float(AREA * squares - sum * sum) * wanted_energy + 1);
    }
    scores[step] = score, top_score = fmaxf(top_score, score);
  }
  top_score = warp_max(top_score);
  __syncwarp();
  if (top_score <= MIN_SCORE) return false;

  int best = steps;
  for (int step = threadIdx.x; step < steps; step += LANES) best = scores[step] == top_score ? min(best, step) : best;
  best = -warp_max(-best);
  float rival = 0;
  for (int step = threadIdx.x; step < steps; step += LANES) {
    const float before = scores[max(step - 1, 0)], after = scores[min(step + 1, steps - 1)];
    const bool is_peak = scores[step] >= fmaxf(before, after);
    if (abs(step - best) > 2 && is_peak) rival = fmaxf(rival, scores[step] + BETWEEN_STEPS * fabsf(before - after));
  }
  found = make_float2(pixel_at(best, 0) + phase(0), pixel_at(best, 1) + phase(1));
  is_unique = 1 - top_score < MAX_MISMATCH_RATIO * (1 - warp_max(rival));
  return true;
}
