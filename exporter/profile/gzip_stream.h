/* Bytes on their way through gzip. They are staged first, where they can still be taken back. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <zlib.h>

struct gzip_stream {
    uint8_t *stage;
    size_t staged, stage_capacity;
    z_stream deflater;
    GByteArray *output;
};

void gzip_stream_init(struct gzip_stream *stream);

/* Clears the stream. */
GBytes *gzip_stream_finish(struct gzip_stream *stream);

void gzip_stream_compress(struct gzip_stream *stream);

/* Where the next bytes go. There is room for `size` of them; the caller adds to `staged`. */
static inline uint8_t *gzip_stream_reserve(struct gzip_stream *stream, size_t size)
{
    if (stream->staged + size > stream->stage_capacity) {
        stream->stage_capacity = 2 * (stream->staged + size);
        stream->stage = g_realloc(stream->stage, stream->stage_capacity);
    }
    return stream->stage + stream->staged;
}
