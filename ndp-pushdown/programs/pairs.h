/* Gathers rows of a text and a bigint, and emits them in batches. */

#pragma once

#include "nearside.h"

enum { PAIR_ROWS = 4096, PAIR_TEXT_BYTES = 1 << 20 };

/* Start from zeros. */
typedef struct {
    uint32_t port, rows;
    ns_buffer texts;
    int32_t offsets[PAIR_ROWS + 1];
    int64_t numbers[PAIR_ROWS];
} pairs;

static inline void flush_pairs(pairs *out) {
    ns_column columns[] = {{NULL, out->offsets, out->texts.bytes}, {NULL, NULL, out->numbers}};
    ns_emit(out->port, out->rows, columns);
    out->rows = 0;
}

static inline void add_pair(pairs *out, ns_text text, int64_t number) {
    uint32_t start = out->offsets[out->rows], end = start + text.length;
    __builtin_memcpy((uint8_t *)ns_reserve(&out->texts, end) + start, text.bytes, text.length);
    out->numbers[out->rows++] = number;
    out->offsets[out->rows] = end;
    if (out->rows == PAIR_ROWS || end >= PAIR_TEXT_BYTES) flush_pairs(out);
}
