/* A checked reader of foreign little-endian bytes. A read past the end yields 0 and sets `failed`
 * for good, so a parser checks once, after a run of reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return *cursor;
    }
    struct cursor part = cursor_over(cursor->at, size);
    cursor->at = part.end;
    return part;
}

/* `size` is 1 to 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    if (!bytes.failed)
        memcpy(&value, bytes.at, size);
    return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_unsigned(cursor, size), (unsigned)size * 8);
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, unsigned *bits)
{
    uint64_t value = 0;
    uint8_t byte = 0x80;
    for (*bits = 0; byte & 0x80 && *bits < 64; *bits += 7) {
        byte = cursor_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << *bits;
    }
    if (byte & 0x80)
        cursor_fail(cursor);
    return value;
}

static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
    unsigned bits = 0;
    return cursor_leb128(cursor, &bits);
}

static inline int64_t cursor_sleb128(struct cursor *cursor)
{
    unsigned bits = 0;
    uint64_t value = cursor_leb128(cursor, &bits);
    return sign_extend(value, bits);
}

/* A NUL-terminated string; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *nul = cursor_left(cursor) ? memchr(cursor->at, 0, cursor_left(cursor)) : NULL;
    if (!nul) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)cursor_take(cursor, (uint64_t)(nul - cursor->at) + 1).at;
}
