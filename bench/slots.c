/* Times every slot that a tier fills beside the one that it overrides, on a run in the first-level
 * cache. A fast path that the tier below lacks is timed beside its fallback. */
#include "slots.h"

#include <stdio.h>
#include <stdlib.h>

#include "driver/decode_lut.h"
#include "harness.h"
#include "sample.h"

enum { COLUMN_ROWS = 8, SMALL = 128, RANK = 32 };

/* The arrays that every case shares. */
static struct {
    _Alignas(64) uint8_t wide[COLUMN_ROWS * MAX_RUN * sizeof(float)];
    uint8_t codes[MAX_RUN], output[MAX_RUN * sizeof(float)], scales[MAX_RUN + SLACK];
    uint8_t first_scales[MAX_RUN_BLOCKS];
    uint32_t maxima[MAX_RUN + SLACK], noise[MAX_RUN];
    float factors[MAX_RUN + SLACK], first_factors[MAX_RUN_BLOCKS], inverses[MAX_RUN + SLACK];
    DivisorTable divisor;
    const void *divisor_owner;
    Luts luts;
    Band band;
} a;

typedef struct Variant {
    const char *name;
    mxcvt_type element, scale;
    unsigned block_shift;
} Variant;

static const Variant mxfp4 = {"mxfp4", MXCVT_E2M1, MXCVT_E8M0, MX_BLOCK_SHIFT},
                     mxfp6 = {"mxfp6", MXCVT_E2M3, MXCVT_E8M0, MX_BLOCK_SHIFT},
                     mxfp8 = {"mxfp8", MXCVT_E4M3, MXCVT_E8M0, MX_BLOCK_SHIFT},
                     nvfp4 = {"nvfp4", MXCVT_E2M1, MXCVT_E4M3, NVFP4_BLOCK_SHIFT},
                     fp8 = {"fp8_channel", MXCVT_E4M3, MXCVT_F32, ONE_BLOCK},
                     fp8_tensor = {"fp8_tensor,outlier", MXCVT_E4M3, MXCVT_F32, ONE_BLOCK},
                     plain = {"e4m3", MXCVT_E4M3, MXCVT_NONE, ONE_BLOCK},
                     pk8 = {"packed-8", MXCVT_E4M3, MXCVT_E8M0, PK8_BLOCK_SHIFT},
                     by_16 = {"mxfp8,block=1x16", MXCVT_E4M3, MXCVT_E8M0, 4},
                     columns = {"mxfp4,block=8x1", MXCVT_E2M1, MXCVT_E8M0, 0};

typedef struct Case {
    Kernels table;
    const WideKernels *slots;
    Walk walk; /* its setup and its types */
    LutSetup luts;
    FastKernel *decode_by_luts;
    const Variant *variant;
    mxcvt_rounding rounding;
    size_t blocks;
    const mxcvt_calibration *calibration;
} Case;

#define STEP(name, ...)                                                                            \
    static void name(const void *argument) {                                                       \
        const Case *c = argument;                                                                  \
        const Setup *setup = &c->walk.setup;                                                       \
        (void)setup;                                                                               \
        __VA_ARGS__;                                                                               \
    }

/* ---- General kernels ---- */

static void measure(const Case *c, size_t count) {
    const unsigned shift = c->walk.setup.codec.block_shift;
    memset(a.maxima, 0, (((count - 1) >> shift) + 1) * sizeof *a.maxima);
    c->slots->maxima(a.maxima, a.wide, count, shift);
}

STEP(maxima, measure(c, MAX_RUN))
STEP(scales, scales_kernel (&c->walk)(a.scales, a.factors, a.maxima, c->blocks, &setup->rule))
STEP(encode,
     c->slots->encode[c->rounding](a.codes, a.wide, MAX_RUN, a.factors, a.noise, &setup->codec))
STEP(encode_with_words,
     c->slots->encode_with_words(a.codes, a.wide, MAX_RUN, a.factors, a.noise, &setup->codec))
STEP(decode, c->slots->decode(a.output, a.codes, MAX_RUN, a.inverses, &setup->codec))
STEP(narrow, c->table.narrow_to_odd(a.output, a.wide, MAX_RUN / 4))
STEP(expand_e8m0, c->table.expand_e8m0(a.inverses, a.scales, MAX_RUN_BLOCKS))
STEP(pick_codes, c->table.pick_codes(a.output, a.wide, MAX_RUN_BLOCKS, 23))
STEP(reciprocals, c->table.reciprocals(a.factors, MAX_RUN_BLOCKS, 1))
STEP(noise, c->table.noise((uint16_t *)a.noise, MAX_RUN / 2, 0, 1))
STEP(nvfp4_tables, Nvfp4Tables tables; c->slots->nvfp4_tables(&tables, setup->rule.tensor_scale))

static void cast(const void *argument) {
    const Case *c = argument;
    const Codec codec = {.element =
                             &mxcvt_types[c->walk.wide == MXCVT_BF16 ? MXCVT_F16 : MXCVT_BF16]};
    c->slots->cast[c->rounding](a.output, a.wide, MAX_RUN, NULL, a.noise, &codec);
}

static void feedback(const void *argument) {
    const Case *c = argument;
    Feedback f = {c->walk.wide,    MX_BLOCK,         RANK,           &mxcvt_types[MXCVT_E2M1],
                  .e8m0 = true,    .first_step = -1, .last_step = 1, .least_code = 1,
                  .most_code = 160};
    memset(a.band.drift, 0, RANK * sizeof *a.band.drift);
    c->table.feedback(&a.band, a.wide, MX_BLOCK * wide_size(f.wide), c->calibration->models, &f);
}

/* With NVFP4's fast path and its rechecks, unless the table lacks that. */
static void search(const void *argument) {
    const Case *c = argument;
    memcpy(a.scales, a.first_scales, c->blocks);
    memcpy(a.factors, a.first_factors, c->blocks * sizeof(float));
    mxcvt_search(&c->walk, &(Run){.src = a.wide, MAX_RUN, a.scales}, a.factors, a.maxima);
}

/* ---- Fast paths, or the general kernels that do their work ---- */

static bool took(const Case *c, FastKernel *kernel, Run run) {
    if (kernel && !kernel(&run, &c->walk.setup)) {
        fputs("a fast path has declined the benchmark's run\n", stderr);
        exit(EXIT_FAILURE);
    }
    return kernel;
}

static void encode_fast(const Case *c, FastKernel *kernel, size_t count) {
    const Setup *setup = &c->walk.setup;
    const size_t blocks = ((count - 1) >> setup->codec.block_shift) + 1;
    if (took(c, kernel,
             (Run){a.codes, a.wide, count, a.scales, a.factors, .divisors = &a.divisor,
                   .noise = a.noise}))
        return;
    if (setup->chooses_scales) {
        measure(c, count);
        scales_kernel (&c->walk)(a.scales, a.factors, a.maxima, blocks, &setup->rule);
    } else if (!setup->codec.divide) {
        given_factors(&c->walk, a.factors, a.scales, blocks);
    }
    /* The driver tries this before the general kernel. */
    if (!(setup->codec.divide || c->walk.scale == MXCVT_E4M3) ||
        !took(c, c->slots->encode_scaled, (Run){a.codes, a.wide, count, .factors = a.factors}))
        c->slots->encode[c->rounding](a.codes, a.wide, count, a.factors, a.noise, &setup->codec);
}

STEP(encode_mx, encode_fast(c, c->slots->encode_mx, MAX_RUN))
STEP(encode_mx_stochastic, encode_fast(c, c->slots->encode_mx_stochastic, MAX_RUN))
STEP(encode_nvfp4, encode_fast(c, c->slots->encode_nvfp4, MAX_RUN))
STEP(encode_scaled, encode_fast(c, c->slots->encode_scaled, MAX_RUN))
STEP(encode_small, encode_fast(c, c->slots->encode_small, SMALL))

/* Each row has a table of its own, or one serves the whole tensor. */
static void encode_fp8(const void *argument) {
    const Case *c = argument;
    if (c->slots->encode_fp8 && (c->variant == &fp8 || a.divisor_owner != c))
        c->slots->divisor_table(&a.divisor, a.factors[0], c->walk.setup.codec.element);
    a.divisor_owner = c;
    encode_fast(c, c->slots->encode_fp8, MAX_RUN);
}

static void decode_lut(const void *argument) {
    const Case *c = argument;
    if (c->decode_by_luts && a.luts.setup != &c->luts) {
        open_luts(&a.luts, &c->luts);
        mxcvt_luts_for_factors(&a.luts, a.inverses, 1); /* all that a plain cast needs */
    }
    if (c->decode_by_luts && c->walk.scale != MXCVT_NONE)
        mxcvt_luts_for_codes(&a.luts, a.scales, c->blocks);
    if (took(c, c->decode_by_luts,
             (Run){a.output, a.codes, MAX_RUN, .luts = a.luts.tables, a.luts.offsets}))
        return;
    if (c->walk.scale != MXCVT_NONE)
        mxcvt_scale_values(a.inverses, &c->table, a.scales, c->blocks, c->walk.scale,
                           c->walk.setup.rule.tensor_scale);
    decode(c);
}

/* Alone it only waits for memory. So it follows a decoder, as in use, and writes where no cache
 * holds the lines. */
static void stream(const void *argument) {
    enum { SIZE = 256 << 20, BYTES = 2 * MAX_RUN, MISALIGNED = 2 };
    static uint8_t *large;
    static size_t offset;
    large = large ? large : new_buffer(SIZE);
    offset = (offset + BYTES) % SIZE;
    decode_lut(argument);
    ((const Case *)argument)->table.stream(large + offset, a.output + MISALIGNED, BYTES);
}

static void decode_columns(const void *argument) {
    const Case *c = argument;
    if (!took(c, c->slots->decode_columns, (Run){a.output, a.codes, MAX_RUN, .scales = a.scales}))
        decode(c);
}

static void decode_scaled(const void *argument) {
    const Case *c = argument;
    if (!took(c, c->slots->decode_scaled, (Run){a.output, a.codes, MAX_RUN, .factors = a.inverses}))
        decode(c);
}

enum { COLUMNS = MAX_RUN / COLUMN_ROWS };

static void column_maxima(const void *argument) {
    const Case *c = argument;
    const size_t row_bytes = COLUMNS * wide_size(c->walk.wide);
    memset(a.maxima, 0, COLUMNS * sizeof *a.maxima);
    if (c->slots->column_maxima) {
        memset(a.output, 0, row_bytes);
        c->slots->column_maxima(a.output, a.wide, row_bytes, COLUMN_ROWS, COLUMNS);
        c->slots->maxima(a.maxima, a.output, COLUMNS, 0);
        return;
    }
    for (size_t row = 0; row < COLUMN_ROWS; row++)
        c->slots->maxima(a.maxima, a.wide + row * row_bytes, COLUMNS, 0);
}

static void column_scales(const void *argument) {
    const Case *c = argument;
    const ScaleRule *rule = &c->walk.setup.rule;
    if (c->slots->column_scales) {
        c->slots->column_scales(a.scales, a.wide, COLUMNS * wide_size(c->walk.wide), COLUMN_ROWS,
                                COLUMNS, rule);
        return;
    }
    column_maxima(c);
    c->table.e8m0_scales(a.scales, a.factors, a.maxima, COLUMNS, rule);
}

/* ---- The cases ---- */

typedef struct Slot {
    const char *name;
    size_t offset; /* in WideKernels, or if there is no wide type, in Kernels */
    bool by_wide_type;
    BenchStep *run;
    const Variant *variants[4];
    mxcvt_rounding rounding;
} Slot;

#define WIDE(slot) #slot, offsetof(WideKernels, slot), true
#define LONE(slot) #slot, offsetof(Kernels, slot), false
#define ROUNDED(slot, name, mode, ...)                                                             \
    {#slot "_" #name, offsetof(WideKernels, slot[mode]), true, slot, {__VA_ARGS__}, mode}
#define ROUNDINGS(slot, ...)                                                                       \
    ROUNDED(slot, nearest, MXCVT_ROUND_NEAREST, __VA_ARGS__),                                      \
        ROUNDED(slot, zero, MXCVT_ROUND_ZERO, __VA_ARGS__),                                        \
        ROUNDED(slot, stochastic, MXCVT_ROUND_STOCHASTIC, __VA_ARGS__)

static const Slot slots[] = {
    {WIDE(maxima), maxima, .variants = {&mxfp4, &fp8}},
    {WIDE(search), search, .variants = {&mxfp4}},
    ROUNDINGS(encode, &mxfp4, &fp8),
    ROUNDINGS(cast, &plain),
    {WIDE(encode_with_words), encode_with_words, .variants = {&pk8}},
    {WIDE(decode), decode, .variants = {&mxfp4, &fp8}},
    {WIDE(encode_mx), encode_mx, .variants = {&mxfp4, &mxfp6, &mxfp8, &pk8}},
    {WIDE(encode_mx_stochastic), encode_mx_stochastic, {&mxfp4, &mxfp8}, MXCVT_ROUND_STOCHASTIC},
    {WIDE(encode_nvfp4), encode_nvfp4, .variants = {&nvfp4}},
    {WIDE(encode_fp8), encode_fp8, .variants = {&fp8, &fp8_tensor}}, /* with divisor_table */
    {WIDE(encode_scaled), encode_scaled, .variants = {&fp8}},
    {WIDE(encode_small), encode_small, .variants = {&mxfp4, &mxfp8}},
    {WIDE(decode_fp4_lut), decode_lut, .variants = {&mxfp4, &nvfp4}},
    {WIDE(decode_fp8_lut), decode_lut, .variants = {&mxfp8, &by_16}},
    {WIDE(decode_long_lut), decode_lut, .variants = {&mxfp6, &mxfp8, &plain}},
    {WIDE(decode_scaled), decode_scaled, .variants = {&nvfp4, &fp8}},
    {WIDE(decode_columns), decode_columns, .variants = {&columns}},
    {WIDE(nvfp4_search), search, .variants = {&nvfp4}},
    {WIDE(column_scales), column_scales, .variants = {&columns}},
    {WIDE(column_maxima), column_maxima, .variants = {&columns}},
    {WIDE(nvfp4_tables), nvfp4_tables, .variants = {&nvfp4}},
    {LONE(e8m0_scales), scales, .variants = {&mxfp4}},
    {LONE(float_scales), scales, .variants = {&nvfp4}},
    {LONE(feedback), feedback, .variants = {&mxfp4}},
    {LONE(narrow_to_odd), narrow, .variants = {&plain}},
    {LONE(expand_e8m0), expand_e8m0, .variants = {&pk8}},
    {LONE(pick_codes), pick_codes, .variants = {&pk8}},
    {LONE(reciprocals), reciprocals, .variants = {&pk8}},
    {LONE(stream), stream, .variants = {&mxfp4, &mxfp8}},
    {LONE(noise), noise, .variants = {&plain}},
};

_Static_assert((COUNT_OF(slots) + 1) * sizeof(void *) ==
                   sizeof(Kernels) - offsetof(Kernels, e8m0_scales) + sizeof(WideKernels),
               "every slot needs a row, but for divisor_table");

static void fill_arrays(const void *argument) {
    const Case *c = argument;
    fill_sample(a.wide, c->walk.type, c->walk.type == MXCVT_F64 ? MAX_RUN : COLUMN_ROWS * MAX_RUN);
    for (size_t b = 0; b < COUNT_OF(a.factors); b++)
        a.factors[b] = a.inverses[b] = 1;
    if (c->walk.scale != MXCVT_NONE) {
        maxima(c);
        if (c->variant == &fp8_tensor) /* some 60 deviations, as real weights have */
            a.maxima[0] += 4 << 23;
        scales(c);
        mxcvt_scale_values(a.inverses, &c->table, a.scales, round_up(c->blocks, RUN_MULTIPLE),
                           c->walk.scale, c->walk.setup.rule.tensor_scale);
    }
    memcpy(a.first_scales, a.scales, sizeof a.first_scales);
    memcpy(a.first_factors, a.factors, sizeof a.first_factors);
    Codec saturating = c->walk.setup.codec;
    saturating.saturate = true;
    c->slots->encode[MXCVT_ROUND_NEAREST](a.codes, a.wide, MAX_RUN, a.factors, NULL, &saturating);
    noise(c);
}

static const mxcvt_calibration *make_calibration(void) {
    static float mean_squares[MX_BLOCK], factors[MX_BLOCK * RANK];
    mxcvt_calibration *calibration;
    fill_sample(factors, MXCVT_F32, COUNT_OF(factors));
    for (size_t j = 0; j < MX_BLOCK; j++)
        mean_squares[j] = 1;
    require(mxcvt_calibration_create(&calibration, &(mxcvt_format){MXCVT_E2M1, .scale = MXCVT_E8M0},
                                     MX_BLOCK, mean_squares, factors, RANK));
    return calibration;
}

static Case *make_case(const Kernels *table, const Slot *slot, const Variant *v, mxcvt_type wide) {
    Case *c = memset(new_buffer(sizeof *c), 0, sizeof *c);
    const TypeInfo *element = &mxcvt_types[v->element];
    c->table = *table;
    c->slots = kernels_for(&c->table, wide);
    c->variant = v;
    c->rounding = slot->rounding;
    c->blocks = ((MAX_RUN - 1) >> v->block_shift) + 1;
    c->calibration = slot->run == feedback ? make_calibration() : NULL;
    c->walk = (Walk){.call.kernels = &c->table,
                     .type = slot->run == narrow ? MXCVT_F64 : wide,
                     .wide = wide,
                     .scale = v->scale,
                     .tiling = {1, 1 << 20, .block_shift = v->block_shift}};
    const bool decodes = slot->run == decode || slot->run == stream || slot->run == decode_lut ||
                         slot->run == decode_scaled || slot->run == decode_columns;
    c->walk.setup = (Setup){.codec = {element, element->bits, v->block_shift, .saturate = !decodes,
                                      .divide = is_wide(v->scale), .scaled = v != &plain},
                            .rule = {element, &mxcvt_types[v->scale],
                                     .tensor_scale = v == &nvfp4 ? 0x1.234p-14F : 1,
                                     .divide = is_wide(v->scale)},
                            .chooses_scales = v != &pk8 && !is_wide(v->scale),
                            .lookahead = NEXT_RUN};
    if (c->slots->nvfp4_tables)
        c->slots->nvfp4_tables(&c->walk.setup.nvfp4, c->walk.setup.rule.tensor_scale);
    c->decode_by_luts = mxcvt_plan_luts(&c->luts, &c->walk);
    return c;
}

static void add_slot(const Slot *slot, mxcvt_type wide, const Kernels *tier, const Kernels *below) {
    static const Kernels empty;
    const size_t size = sizeof(FastKernel *),
                 offset =
                     slot->offset +
                     (slot->by_wide_type
                          ? (size_t)((const char *)kernels_for(tier, wide) - (const char *)tier)
                          : 0);
    const char *overridden = (const char *)below + offset;
    const bool is_new = memcmp(overridden, (const char *)&empty + offset, size) == 0;
    if (memcmp(overridden, (const char *)tier + offset, size) == 0 ||
        (is_new && slot->run == nvfp4_tables))
        return;
    Kernels without = *tier;
    memcpy((char *)&without + offset, overridden, size);
    if (slot->run == encode_fp8)
        without.wide[wide - MXCVT_F32].divisor_table = kernels_for(below, wide)->divisor_table;

    for (size_t i = 0; i < COUNT_OF(slot->variants) && slot->variants[i]; i++) {
        const Case *ours = make_case(tier, slot, slot->variants[i], wide),
                   *theirs = make_case(&without, slot, slot->variants[i], wide);
        if (slot->run == decode_lut && ours->decode_by_luts == theirs->decode_by_luts)
            continue; /* the library would not take this slot */
        char name[128];
        snprintf(name, sizeof name, "slot/%s/%s/%s/%s/%s", slot->name,
                 mxcvt_type_name(ours->walk.type), slot->variants[i]->name,
                 mxcvt_isa_name(tier->isa), is_new ? "fallback" : mxcvt_isa_name(below->isa));
        bench_add_pair(name, fill_arrays, slot->run, ours, theirs);
    }
}

void add_slots(void) {
    const Kernels *below = mxcvt_machine()->usable[MXCVT_ISA_SCALAR];
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR + 1; mxcvt_isa_name(isa); isa++) {
        const Kernels *tier = mxcvt_machine()->usable[isa];
        for (size_t i = 0; tier && i < COUNT_OF(slots); i++) {
            for (mxcvt_type wide = slots[i].by_wide_type ? MXCVT_F32 : MXCVT_BF16; is_wide(wide);
                 wide++)
                add_slot(&slots[i], wide, tier, below);
        }
        below = tier ? tier : below;
    }
}
