/* Counts the words of UTF-8 text, which ASCII white space separates.
 * `main` does it alone. `map`, `shuffle` and `reduce` do it as a chain, with any numbers of copies. */

#include "pairs.h"

#define COUNTS "(word text, count bigint)"

enum { READ_BYTES = 1 << 20, FIRST_SLOTS = 1 << 12 };

typedef struct {
    uint32_t hash, start, length;
    int64_t count; /* 0 in a free slot */
} slot;

static slot *slots;
static uint32_t slot_count, word_count, word_bytes;
static ns_buffer words, input;

static bool is_space(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

static uint32_t hash_of(ns_text word) {
    uint32_t hash = 2166136261u;
    for (uint32_t at = 0; at < word.length; at++) hash = (hash ^ word.bytes[at]) * 16777619u;
    return hash ^ hash >> 15;
}

static void double_slots(void) {
    uint32_t count = slot_count ? 2 * slot_count : FIRST_SLOTS;
    slot *larger = ns_reserve(&(ns_buffer){0}, (uint64_t)count * sizeof(slot));
    for (slot *old = slots; old < slots + slot_count; old++) {
        if (!old->count) continue;
        uint32_t at = old->hash & (count - 1);
        while (larger[at].count) at = (at + 1) & (count - 1);
        larger[at] = *old;
    }
    slots = larger, slot_count = count;
}

static void count_word(ns_text word, int64_t times) {
    if (word_count >= slot_count / 2) double_slots();
    uint32_t hash = hash_of(word), at = hash & (slot_count - 1);
    for (; slots[at].count; at = (at + 1) & (slot_count - 1)) {
        slot *known = slots + at;
        if (known->hash == hash && known->length == word.length &&
            ns_same_bytes(words.bytes + known->start, word.bytes, word.length)) {
            known->count += times;
            return;
        }
    }
    uint8_t *all = ns_reserve(&words, (uint64_t)word_bytes + word.length);
    __builtin_memcpy(all + word_bytes, word.bytes, word.length);
    slots[at] = (slot){hash, word_bytes, word.length, times};
    word_bytes += word.length, word_count++;
}

static void emit_counts(void) {
    static pairs out;
    out.port = ns_copy() % ns_ports();
    for (slot *known = slots; known < slots + slot_count; known++)
        if (known->count) add_pair(&out, (ns_text){words.bytes + known->start, known->length}, known->count);
    flush_pairs(&out);
}

static uint64_t after_byte_order_mark(uint32_t object) {
    uint8_t start[3];
    return ns_read(object, 0, start, 3) == 3 && ns_same_bytes(start, (const uint8_t *)"\xef\xbb\xbf", 3) ? 3 : 0;
}

/* Counts the words that begin from `first` up to `limit`. */
static void count_range(uint32_t object, uint64_t first, uint64_t limit) {
    uint64_t begin = after_byte_order_mark(object), size = ns_object_size(object);
    /* From one byte early, to see whether a word runs into the range. */
    uint64_t offset = first > begin ? first - 1 : begin;
    for (uint32_t room = READ_BYTES; offset < limit;) {
        uint8_t *text = ns_reserve(&input, room);
        uint32_t length = ns_read(object, offset, text, room), start = 0;
        bool is_last = offset + length == size;
        for (uint32_t end; start < length && offset + start < limit; start = end + 1) {
            for (end = start; end < length && !is_space(text[end]);) end++;
            if (end == length && !is_last) break;
            if (end > start && offset + start >= first) count_word((ns_text){text + start, end - start}, 1);
        }
        if (!start) room *= 2; /* One word fills it. */
        offset += start;
    }
}

static void count_own_share(void) {
    for (uint32_t object = 0; object < ns_objects(); object++) {
        uint64_t size = ns_object_size(object);
        count_range(object, size * ns_copy() / ns_copies(), size * (ns_copy() + 1) / ns_copies());
    }
    emit_counts();
}

NS_EXPORT("task main() -> " COUNTS) void whole(uint32_t size) { (void)size, count_own_share(); }

NS_EXPORT("task map() -> " COUNTS) void map(uint32_t size) { (void)size, count_own_share(); }

/* Sends all the counts of a word to the same reducer. */
NS_EXPORT("task shuffle() from " COUNTS " -> " COUNTS) void shuffle(uint32_t size) {
    uint32_t ports = ns_ports();
    pairs *outs = ns_reserve(&(ns_buffer){0}, ports * sizeof(pairs));
    for (uint32_t port = 0; port < ports; port++) outs[port].port = port;
    while ((size = ns_receive())) {
        const ns_batch *batch = ns_take_into(&input, size);
        for (uint32_t row = 0; row < batch->rows; row++) {
            ns_text word = ns_text_at(&batch->columns[0], row);
            /* By the high bits, because the low ones place it in the reducer's table. */
            add_pair(outs + ((uint64_t)hash_of(word) * ports >> 32), word, ns_bigint_at(&batch->columns[1], row));
        }
    }
    for (uint32_t port = 0; port < ports; port++) flush_pairs(outs + port);
}

NS_EXPORT("task reduce() from " COUNTS " -> " COUNTS) void reduce(uint32_t size) {
    while ((size = ns_receive())) {
        const ns_batch *batch = ns_take_into(&input, size);
        for (uint32_t row = 0; row < batch->rows; row++)
            count_word(ns_text_at(&batch->columns[0], row), ns_bigint_at(&batch->columns[1], row));
    }
    emit_counts();
}
