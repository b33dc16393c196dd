#pragma once

#include <glib.h>
#include <stdint.h>
#include <zlib.h>

/* The last four bytes of gzip say how many it holds. */
static inline GBytes *gunzip(GBytes *packed)
{
    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(packed, &size);
    uint32_t length = 0;
    memcpy(&length, bytes + size - sizeof length, sizeof length);
    uint8_t *plain = g_malloc(length);
    z_stream stream = {(uint8_t *)bytes, (unsigned)size, .next_out = plain, .avail_out = length};
    if (inflateInit2(&stream, 16 + MAX_WBITS) || inflate(&stream, Z_FINISH) != Z_STREAM_END)
        g_error("the profile is not gzip");
    inflateEnd(&stream);
    return g_bytes_new_take(plain, length);
}
