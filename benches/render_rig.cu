// The ray tracer and sensor model of render_rig.py. It compiles both as CUDA and as plain C++ with OpenMP.

#ifdef __CUDACC__
#define FN __device__ inline
#define KERNEL extern "C" __global__ void
#define EACH_PIXEL(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < (n))
#else
#include <math.h>
#define FN static inline
#define KERNEL extern "C" void
#define EACH_PIXEL(i, n) _Pragma("omp parallel for schedule(dynamic, 512)") for (int i = 0; i < (n); i++)
#endif
typedef unsigned u32;
struct Box { float c[3], half[3], cos_yaw, sin_yaw; };
struct Node { float lo[3], hi[3], skip, box; };  // depth-first order; box < 0 on inner nodes
struct Hit { float t, u, v, facing; int box, face; };

FN u32 mix(u32 x) { x ^= x >> 16; x *= 0x7feb352du; x ^= x >> 15; x *= 0x846ca68bu; return x ^ (x >> 16); }
FN u32 cell(int x, int y, u32 key) { return mix((u32)x * 0x9e3779b1u + mix((u32)y + key)); }
FN float unit(u32 h) { return (h >> 8) * (1.f / 16777216.f); }
FN float draw(u32& h) { h = mix(h + 0x9e3779b9u); return unit(h); }
FN float sat(float x) { return fminf(fmaxf(x, 0.f), 1.f); }
FN float blend(float a, float b, float t) { return a + (b - a) * t; }

FN float value_noise(float u, float v, u32 key) {
  int x = (int)floorf(u), y = (int)floorf(v);
  float a = u - x, b = v - y;
  a = a * a * (3 - 2 * a), b = b * b * (3 - 2 * b);
  return blend(blend(unit(cell(x, y, key)), unit(cell(x + 1, y, key)), a),
               blend(unit(cell(x, y + 1, key)), unit(cell(x + 1, y + 1, key)), a), b) - .5f;
}

// Each photo is 512 x 512, with its smaller mip levels to the right of it in a 1024-wide strip.
FN float photo_level(const float* strip, int level, float u, float v) {
  int n = 512 >> level;
  float x = fminf(fmaxf(u * n - .5f, 0.f), n - 1.001f), y = fminf(fmaxf(v * n - .5f, 0.f), n - 1.001f);
  const float* p = strip + (int)y * 1024 + 1024 - 2 * n + (int)x;
  float a = x - (int)x;
  return blend(blend(p[0], p[1], a), blend(p[1024], p[1025], a), y - (int)y);
}

// Reflectance at (u, v) metres on the face named by `key`, filtered to a footprint of `px` metres.
FN float albedo(float u, float v, float px, u32 key, const float* photos, int n_photos) {
  u32 h = key;
  float value = .25f + .5f * draw(h);
  float busy = draw(h) < .2f ? .15f : 1.f;  // a fifth of the faces are nearly plain
  u += 50 * draw(h), v += 50 * draw(h);
  float size = 1.7f + draw(h);
  for (int layer = 0; layer < 4; layer++, size *= .31f) {  // posters, labels, marks
    float fade = sat(size / px * .25f - .5f);
    int x = (int)floorf(u / size), y = (int)floorf(v / size);
    u32 g = cell(x, y, key + layer);
    if (fade == 0 || draw(g) > (layer ? .16f : .55f) * busy) continue;
    float w = size * (.1f + .25f * draw(g)), t = size * (.1f + .25f * draw(g));
    float a = u - (x + .42f + .16f * draw(g)) * size, b = v - (y + .42f + .16f * draw(g)) * size;
    float shear = .4f * (draw(g) - .5f), a2 = a + shear * b, b2 = b - shear * a;
    float cover = sat((w - fabsf(a2)) / px + .5f) * sat((t - fabsf(b2)) / px + .5f) * fade;
    if (cover == 0) continue;
    float ink = .05f + .9f * draw(g);
    if (layer < 2) {  // a random crop of a real photograph
      const float* strip = photos + (int)(draw(g) * n_photos) * 512 * 1024;
      float zoom = (.25f + .25f * draw(g)) / fmaxf(w, t);
      float lod = fminf(fmaxf(log2f(px * zoom * 512), 0.f), 6.99f);
      float pu = .4f + .2f * draw(g) + a2 * zoom * (draw(g) < .5f ? 1 : -1), pv = .5f - b2 * zoom;
      ink = blend(photo_level(strip, (int)lod, pu, pv), photo_level(strip, (int)lod + 1, pu, pv), lod - (int)lod);
    }
    value = blend(value, ink, cover);
  }
  float grain = 0, amplitude = (.1f + .25f * draw(h)) * busy;
  size = 1.3f;
  for (int octave = 0; octave < 7 && size > px; octave++, size *= .41f, amplitude *= .85f) {
    grain += amplitude * sat(size / px - 1) * value_noise(u / size, v / size, key + 16 + octave);
    float turned = .8f * u + .6f * v;
    v = .8f * v - .6f * u, u = turned;
  }
  return value * (1 + 2 * grain);
}

FN void hit_box(const Box& b, int index, const float* o, const float* d, Hit& hit) {
  float x = o[0] - b.c[0], y = o[1] - b.c[1];
  float p[3] = {b.cos_yaw * x + b.sin_yaw * y, b.cos_yaw * y - b.sin_yaw * x, o[2] - b.c[2]};
  float r[3] = {b.cos_yaw * d[0] + b.sin_yaw * d[1], b.cos_yaw * d[1] - b.sin_yaw * d[0], d[2]};
  float enter = -1e30f, leave = 1e30f;
  int axis = 0;
  for (int k = 0; k < 3; k++) {
    float inv = 1 / (fabsf(r[k]) < 1e-9f ? 1e-9f : r[k]), mid = -p[k] * inv, span = b.half[k] * fabsf(inv);
    if (mid - span > enter) enter = mid - span, axis = k;
    leave = fminf(leave, mid + span);
  }
  if (enter > leave || enter < .02f || enter >= hit.t) return;
  float along = axis == 0 ? r[0] : axis == 1 ? r[1] : r[2];
  hit.t = enter, hit.box = index, hit.face = 2 * axis + (along > 0), hit.facing = fabsf(along);
  hit.u = axis == 0 ? p[1] + enter * r[1] : p[0] + enter * r[0];
  hit.v = axis == 2 ? p[1] + enter * r[1] : p[2] + enter * r[2];
}

// `rays` holds the direction at each pixel corner. `shots` holds, per camera and sample, the
// world-from-camera rotation (9), position (3), sub-pixel offset (2) and the moving box (8).
KERNEL trace(float* out, const float* rays, const float* shots, const Node* nodes, const Box* boxes,
             const float* photos, int n_photos, int n_nodes, int w, int h, int cams, int samples, int seed) {
  EACH_PIXEL(i, w * h * cams) {
    const float* q = rays + 3 * (i / w % h * (w + 1) + i % w);
    const float* q2 = q + 3 * (w + 1);
    float spread = 0, sum = 0;
    for (int k = 0; k < 3; k++) spread += (q2[3 + k] - q[k]) * (q2[3 + k] - q[k]);
    spread = sqrtf(spread * .5f);
    for (int s = 0; s < samples; s++) {
      const float* m = shots + 22 * (i / (w * h) * samples + s);
      const float* o = m + 9;
      float c[3], d[3], inv[3];
      for (int k = 0; k < 3; k++) c[k] = blend(blend(q[k], q[3 + k], m[12]), blend(q2[k], q2[3 + k], m[12]), m[13]);
      for (int k = 0; k < 3; k++) {
        d[k] = m[3 * k] * c[0] + m[3 * k + 1] * c[1] + m[3 * k + 2] * c[2];
        inv[k] = 1 / (fabsf(d[k]) < 1e-9f ? 1e-9f : d[k]);
      }
      Hit hit = {1e3f, 0, 0, 1, 0, 0};
      if (m[17] > 0) hit_box(*(const Box*)(m + 14), -1, o, d, hit);
      for (int n = 0; n < n_nodes;) {
        const Node& node = nodes[n];
        float enter = 0, leave = hit.t;
        for (int k = 0; k < 3; k++) {
          float a = (node.lo[k] - o[k]) * inv[k], b = (node.hi[k] - o[k]) * inv[k];
          enter = fmaxf(enter, fminf(a, b)), leave = fminf(leave, fmaxf(a, b));
        }
        if (enter > leave) { n = (int)node.skip; continue; }
        if (node.box >= 0) hit_box(boxes[(int)node.box], (int)node.box, o, d, hit);
        n++;
      }
      float px = .7f * spread * hit.t / sqrtf(fmaxf(hit.facing, .02f));
      float x = o[0] + hit.t * d[0], y = o[1] + hit.t * d[1];
      float light = (.62f + .08f * hit.face) * (1 + .7f * value_noise(x * .2f, y * .2f, seed));
      sum += light * albedo(hit.u, hit.v, px, cell(hit.box, hit.face, seed), photos, n_photos);
    }
    out[i] = sum / samples;
  }
}

// Optics and sensor: Gaussian point spread, vignetting, gain, shot and read noise, 8 bits.
KERNEL expose(unsigned char* out, const float* in, const float* gains, int w, int h, int cams, int key,
              float sigma, float noise) {
  EACH_PIXEL(i, w * h * cams) {
    int x = i % w, y = i / w % h, cam = i / (w * h), reach = (int)ceilf(2.5f * sigma);
    float sum = 0, total = 0;
    for (int b = y - reach; b <= y + reach; b++)
      for (int a = x - reach; a <= x + reach; a++) {
        if (a < 0 || b < 0 || a >= w || b >= h) continue;
        float weight = expf(-((a - x) * (a - x) + (b - y) * (b - y)) / (2 * sigma * sigma + 1e-9f));
        sum += weight * in[(cam * h + b) * w + a], total += weight;
      }
    float a = 2.f * x / w - 1, b = (2.f * y - h) / w;
    float level = 255 * gains[cam] * (1 - .18f * (a * a + b * b)) * fmaxf(sum / total, 0.f);
    u32 g = cell(i, key, 77);
    float radius = sqrtf(-2 * logf(1 - draw(g)));
    level += 3 + noise * sqrtf(.25f + .75f * level / 128) * radius * cosf(6.2831853f * draw(g));
    out[i] = (unsigned char)fminf(fmaxf(level + .5f, 0.f), 255.f);
  }
}
