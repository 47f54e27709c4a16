#include "rows.h"

static mxcvt_status check_range(const mxcvt_rows *wanted, size_t tensor_rows) {
    if (!is_zero(wanted->reserved, sizeof wanted->reserved))
        return MXCVT_ERROR_RESERVED;
    if (wanted->first > tensor_rows)
        return MXCVT_ERROR_ROW_RANGE;
    const size_t room = tensor_rows - wanted->first;
    if (!wanted->indices)
        return wanted->count <= room ? MXCVT_OK : MXCVT_ERROR_ROW_RANGE;
    if (wanted->count > PTRDIFF_MAX / sizeof *wanted->indices)
        return MXCVT_ERROR_TOO_LARGE;
    for (size_t i = 0; i < wanted->count; i++) {
        uint64_t index;
        memcpy(&index, (const uint8_t *)wanted->indices + i * sizeof index, sizeof index);
        if (index >= room)
            return MXCVT_ERROR_ROW_RANGE;
    }
    return MXCVT_OK;
}

mxcvt_status mxcvt_select_rows(Rows *rows, Geometry *g, const mxcvt_rows *wanted) {
    const size_t tensor_rows = rows->count;
    TRY(check_range(wanted, tensor_rows));
    rows->count = wanted->count;
    rows->map = (RowMap){wanted->first, (const uint8_t *)wanted->indices};
    if (rows->count < 2) /* a band, which is cheaper */
        rows->map = (RowMap){rows->count ? stored_row(rows->map, 0) : 0, NULL};
    g->scattered = rows->map.indices != NULL;
    if (is_one_block(g))
        return MXCVT_OK;

    const size_t within = g->block_rows - 1, end = rows->map.first + rows->count;
    const bool starts_a_block = !rows->map.indices && (rows->map.first & within) == 0;
    rows->cuts_blocks = within && !(starts_a_block && ((end & within) == 0 || end == tensor_rows));
    if (starts_a_block)
        g->blocks_down = (rows->count + within) >> rows->shift;
    else
        take_rows_singly(rows, g);
    return MXCVT_OK;
}
