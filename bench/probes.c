// The plainest loops that reach one core's arithmetic peak and its share of memory bandwidth.

#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 24 };
#elif defined(__AVX__)
enum { kLanes = 8, kChains = 12 };
#else
enum { kLanes = 4, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(4 * kLanes)));

volatile Vector sink;

// Returns how many floating-point operations it did.
long multiply_add(long steps) {
  const Vector factor = sink;
  Vector chains[kChains];
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = sink;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain) chains[chain] = chains[chain] * factor + factor;
  }
  for (int chain = 0; chain < kChains; ++chain) sink = chains[chain];
  return 2 * steps * kChains * kLanes;
}

// Reads all of `input` and writes all of `output`. Both are aligned to 64 bytes.
void stream(const volatile Vector* input, long input_bytes, volatile Vector* output,
            long output_bytes, long repeats) {
  const long reads = input_bytes / sizeof(Vector);
  const long writes = output_bytes / sizeof(Vector);
  const long copies = reads < writes ? reads : writes;
  // Several streams at once keep more loads in flight than one does.
  const long part = (reads - copies) / 4;
  for (long repeat = 0; repeat < repeats; ++repeat) {
    for (long i = 0; i < copies; ++i) output[i] = input[i];
    for (long i = copies; i < writes; ++i) output[i] = (Vector){0};
    for (long i = copies; i < copies + part; ++i) {
      (void)(input[i] + input[i + part] + input[i + 2 * part] + input[i + 3 * part]);
    }
  }
}
