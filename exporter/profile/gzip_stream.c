#include "exporter/profile/gzip_stream.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

void gzip_stream_init(struct gzip_stream *stream)
{
    *stream = (struct gzip_stream){.output = g_byte_array_new()};
    if (deflateInit2(&stream->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
}

static void compress_stage(struct gzip_stream *stream, int flush)
{
    z_stream *deflater = &stream->deflater;
    deflater->next_in = stream->stage;
    deflater->avail_in = (unsigned)stream->staged;
    stream->staged = 0;
    do {
        uint8_t piece[16384];
        deflater->next_out = piece;
        deflater->avail_out = sizeof piece;
        deflate(deflater, flush);
        g_byte_array_append(stream->output, piece, sizeof piece - deflater->avail_out);
    } while (!deflater->avail_out);
}

GBytes *gzip_stream_finish(struct gzip_stream *stream)
{
    compress_stage(stream, Z_FINISH);
    deflateEnd(&stream->deflater);
    g_free(stream->stage);
    return g_byte_array_free_to_bytes(stream->output);
}

void gzip_stream_compress(struct gzip_stream *stream)
{
    compress_stage(stream, Z_NO_FLUSH);
}
