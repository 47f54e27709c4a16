/* What the library's tests share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "mxcvt.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define assert_ok(call) assert_string_equal(mxcvt_status_text(call), "success")
#define TEST(name) static void name(void **state __attribute__((unused)))

#define FOR_EACH_TIER(isa)                                                                         \
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR; (isa) != MXCVT_ISA_AUTO; (isa) = next_tier(isa))

/* The next tier that can run, or AUTO. */
mxcvt_isa next_tier(mxcvt_isa isa);

/* A group setup: names the tiers that run and those skipped, and fails unless the ones that run are
 * those in $MXCVT_TEST_TIERS, if that is set. */
int report_tiers(void **state);

uint32_t bits_of(float value);
float float_of(uint32_t bits);

/* One seeded sequence for each test program. */
uint64_t random_bits(void);
size_t random_below(size_t limit);
float random_normal(void);
/* For a bound that needs the same values everywhere: earlier tests draw more where more tiers run.
 */
void restart_random(void);

mxcvt_format named_format(const char *name);

/* With buffers, filled with FF. */
mxcvt_tensor new_tensor(mxcvt_format format, size_t rows, size_t cols);
mxcvt_tensor quantized(mxcvt_format format, const float *values, size_t rows, size_t cols,
                       mxcvt_options options);
mxcvt_tensor copy_of(const mxcvt_tensor *tensor);
void free_tensor(mxcvt_tensor *tensor);

void assert_bytes(const void *actual, const char *hex);

#endif
