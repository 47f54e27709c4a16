/* GGUF's Q8_0, which the library has no format for. A block is an f16 scale, and then 32 signed
 * bytes. Windows hold whole blocks. */
#pragma once

#include "encoded.h"
#include "support/tasks.h"

/* The least magnitude whose scale is past f16's range. */
#define Q8_0_OVERFLOW (127 * 65520.0F)

/* Leaves the window's values as f32 in the buffer of data. */
void read_q8_0(const Stored *data, Window window, Buffers *buffers);

/* Takes them as finite f32 in the buffer of values, and writes the bytes that llama.cpp does. */
void write_q8_0(const Stored *data, Window window, Buffers *buffers);
