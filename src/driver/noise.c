/* The keys and counters from which kernels make the noise of stochastic rounding. */
#include "walk.h"

/* One step of SplitMix64. */
static uint64_t scramble(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

void mxcvt_fill_noise(const Kernels *kernels, uint16_t *noise, size_t count, uint64_t seed,
                      uint64_t index) {
    const size_t odd = index & 1;
    uint16_t *const before = noise - 1;
    const uint16_t kept = *before; /* another row's, perhaps */
    noise -= odd;
    index -= odd;
    /* The kernels count pairs in 32 bits. The index's higher bits go into the key. */
    for (size_t pairs = (count + odd + 1) / 2; pairs > 0;) {
        const uint32_t first_pair = (uint32_t)(index >> 1);
        const size_t run = (size_t)MIN(pairs, (1ULL << 32) - first_pair);
        kernels->noise(noise, run, first_pair, scramble(scramble(seed) + (index >> 33)));
        noise += 2 * run;
        index += 2 * run;
        pairs -= run;
    }
    *before = kept;
}
