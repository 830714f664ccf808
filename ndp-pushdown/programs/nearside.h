/* Version 1 of the interface between Nearside and a module, for C with no library. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Arrow's buffers. `validity` is NULL if no value is; only text and bytea have `offsets`. */
typedef struct {
    const uint8_t *validity;
    const int32_t *offsets;
    const void *values;
} ns_column;

typedef struct {
    uint32_t rows;
    ns_column columns[];
} ns_batch;

/* Goes before a `void f(uint32_t size)`, whose arguments are a batch of `size` bytes. */
#define NS_EXPORT(declaration) __attribute__((export_name("nearside/1 " declaration)))
#define NS_IMPORT(name) __attribute__((import_module("nearside/1"), import_name(name)))

NS_IMPORT("take") void ns_take(ns_batch *place);
NS_IMPORT("emit") void ns_emit(uint32_t port, uint32_t rows, const ns_column *columns);
NS_IMPORT("fail") _Noreturn void ns_fail(const char *message, uint32_t length);

/* For tasks only. */
NS_IMPORT("receive") uint32_t ns_receive(void);
NS_IMPORT("copy") uint32_t ns_copy(void);
NS_IMPORT("copies") uint32_t ns_copies(void);
NS_IMPORT("ports") uint32_t ns_ports(void);
NS_IMPORT("objects") uint32_t ns_objects(void);
NS_IMPORT("object_size") uint64_t ns_object_size(uint32_t object);
NS_IMPORT("object_name") uint32_t ns_object_name(uint32_t object, char *place, uint32_t room);
NS_IMPORT("open") int32_t ns_open(const char *name, uint32_t length);
NS_IMPORT("read") uint32_t ns_read(uint32_t object, uint64_t offset, void *place, uint32_t room);

/* The rest is for convenience. */

#define NS_FAIL(literal) ns_fail(literal, sizeof(literal) - 1)

typedef struct {
    const uint8_t *bytes;
    uint32_t length;
} ns_text;

/* A place that grows, and keeps its contents. Start from zeros. Nothing is ever freed. */
typedef struct {
    uint8_t *bytes;
    uint32_t room;
} ns_buffer;

/* New bytes are zero. */
static inline void *ns_reserve(ns_buffer *buffer, uint64_t size) {
    const uint32_t page = 1 << 16;
    if (size > buffer->room) {
        uint64_t pages = (size > 2ull * buffer->room ? size : 2ull * buffer->room) / page + 1;
        size_t first = pages < page ? __builtin_wasm_memory_grow(0, pages) : SIZE_MAX;
        if (first == SIZE_MAX) NS_FAIL("out of memory");
        buffer->bytes = __builtin_memcpy((void *)(first * page), buffer->bytes, buffer->room);
        buffer->room = pages * page;
    }
    return buffer->bytes;
}

/* The arguments, or what `ns_receive` has announced. */
static inline const ns_batch *ns_take_into(ns_buffer *buffer, uint32_t size) {
    ns_batch *batch = ns_reserve(buffer, size);
    ns_take(batch);
    return batch;
}

static inline bool ns_is_null(const ns_column *column, uint32_t row) {
    return column->validity && !(column->validity[row / 8] >> row % 8 & 1);
}

static inline int64_t ns_bigint_at(const ns_column *column, uint32_t row) {
    return ((const int64_t *)column->values)[row];
}

static inline ns_text ns_text_at(const ns_column *column, uint32_t row) {
    const int32_t *offsets = column->offsets + row;
    return (ns_text){(const uint8_t *)column->values + offsets[0], offsets[1] - offsets[0]};
}

static inline bool ns_same_bytes(const uint8_t *a, const uint8_t *b, uint32_t length) {
    while (length && *a == *b) a++, b++, length--;
    return !length;
}
