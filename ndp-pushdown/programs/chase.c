/* Walks through a graph in one file, where each read tells the place of the next.
 *
 * A vertex is named by its position in the file. There stand, as little-endian 64-bit integers, its value, its number of
 * edges, and the position that each leads to. Step n leaves by edge n modulo their number, and a vertex with none ends
 * the walk. The arguments are the first vertex and the most vertices to visit. */

#include "nearside.h"

enum { ROWS = 4096, EDGES_READ_AT_ONCE = 30 };

typedef struct {
    int64_t value;
    uint64_t edge_count, edges[EDGES_READ_AT_ONCE];
} vertex;

static uint64_t edge_of(const vertex *from, uint64_t position, uint32_t bytes_read, uint64_t edge) {
    uint64_t target, start = offsetof(vertex, edges) + edge * sizeof target;
    if (from->edge_count > ns_object_size(0) / sizeof target) NS_FAIL("a vertex has more edges than the file holds");
    if (start + sizeof target <= bytes_read) return from->edges[edge];
    if (ns_read(0, position + start, &target, sizeof target) < sizeof target) NS_FAIL("an edge is outside the file");
    return target;
}

NS_EXPORT("task main(bigint, bigint) -> (step bigint, vertex bigint, value bigint)") void chase(uint32_t size) {
    static int64_t steps[ROWS], vertices[ROWS], values[ROWS];
    const ns_column output[] = {{.values = steps}, {.values = vertices}, {.values = values}};
    const ns_column *arguments = ns_take_into(&(ns_buffer){0}, size)->columns;
    if (ns_is_null(arguments, 0) || ns_is_null(arguments + 1, 0)) NS_FAIL("an argument is NULL");
    if (ns_objects() != 1) NS_FAIL("the path must be one file");

    uint64_t position = ns_bigint_at(arguments, 0);
    uint32_t rows = 0;
    for (int64_t step = 0; step < ns_bigint_at(arguments + 1, 0); step++) {
        vertex here;
        uint32_t length = ns_read(0, position, &here, sizeof here);
        if (length < offsetof(vertex, edges)) NS_FAIL("a vertex is outside the file");
        steps[rows] = step, vertices[rows] = position, values[rows] = here.value;
        if (++rows == ROWS) ns_emit(0, rows, output), rows = 0;
        if (!here.edge_count) break;
        position = edge_of(&here, position, length, step % here.edge_count);
    }
    ns_emit(0, rows, output);
}
