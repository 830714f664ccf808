/* Finds a string. The task gives each place where it begins, also where two overlap. */

#include <wasm_simd128.h>

#include "pairs.h"

enum { READ_BYTES = 1 << 20, LANES = 16 };

static ns_buffer arguments;

/* The first place from `at` where `needle` begins, or -1. It compares 16 places at once by their first and last bytes. */
static int64_t find(ns_text text, uint32_t at, ns_text needle) {
    if (needle.length > text.length) return -1;
    if (!needle.length) return at;
    uint32_t places = text.length - needle.length + 1, last = needle.length - 1;
    v128_t first_byte = wasm_u8x16_splat(needle.bytes[0]), last_byte = wasm_u8x16_splat(needle.bytes[last]);
    for (; at + LANES <= places; at += LANES) {
        v128_t starts = wasm_i8x16_eq(first_byte, wasm_v128_load(text.bytes + at));
        v128_t ends = wasm_i8x16_eq(last_byte, wasm_v128_load(text.bytes + at + last));
        for (uint32_t both = wasm_i8x16_bitmask(wasm_v128_and(starts, ends)); both; both &= both - 1) {
            uint32_t place = at + __builtin_ctz(both);
            if (ns_same_bytes(text.bytes + place, needle.bytes, needle.length)) return place;
        }
    }
    for (; at < places; at++)
        if (ns_same_bytes(text.bytes + at, needle.bytes, needle.length)) return at;
    return -1;
}

NS_EXPORT("task main(text) -> (object text, position bigint)") void search(uint32_t size) {
    static ns_buffer input, names;
    static pairs out;
    const ns_column *argument = ns_take_into(&arguments, size)->columns;
    ns_text needle = ns_text_at(argument, 0);
    if (ns_is_null(argument, 0) || !needle.length) NS_FAIL("there is nothing to search for");

    /* Reads overlap, so that a match may cross from one into the next. */
    uint32_t room = READ_BYTES + needle.length - 1;
    uint8_t *bytes = ns_reserve(&input, room);
    for (uint32_t object = ns_copy(); object < ns_objects(); object += ns_copies()) {
        uint32_t length = ns_object_name(object, NULL, 0);
        char *name = ns_reserve(&names, length);
        ns_object_name(object, name, length);
        for (uint64_t offset = 0; offset < ns_object_size(object); offset += READ_BYTES) {
            ns_text text = {bytes, ns_read(object, offset, bytes, room)};
            for (int64_t at = -1; (at = find(text, at + 1, needle)) >= 0;)
                add_pair(&out, (ns_text){(const uint8_t *)name, length}, offset + at);
        }
    }
    flush_pairs(&out);
}

NS_EXPORT("function occurs(text, text) -> boolean") void occurs(uint32_t size) {
    const ns_batch *batch = ns_take_into(&arguments, size);
    const ns_column *texts = &batch->columns[0], *needles = &batch->columns[1];
    uint32_t bitmap_bytes = (batch->rows + 7) / 8;
    uint8_t *validity = ns_reserve(&(ns_buffer){0}, 2 * bitmap_bytes), *values = validity + bitmap_bytes;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (ns_is_null(texts, row) || ns_is_null(needles, row)) continue;
        validity[row / 8] |= 1 << row % 8;
        values[row / 8] |= (find(ns_text_at(texts, row), 0, ns_text_at(needles, row)) >= 0) << row % 8;
    }
    ns_emit(0, batch->rows, &(ns_column){validity, NULL, values});
}
