#include "aggregate/runtime/jit/code_log.h"

#include <unistd.h>
#include <xxhash.h>

#include "aggregate/binary/cursor.h"

#define PIECE_BYTES 65536
#define MAX_PIECES_PER_CALL 512
#define TAIL_BYTES 256

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_FLAG_CPU_TIMESTAMPS 1

/* "START SIZE name", in hex, with or without 0x. */
static void add_line(struct code_map *map, char *line)
{
    char *at = line;
    uint64_t start = g_ascii_strtoull(at, &at, 16);
    uint64_t size = g_ascii_isspace(*at) ? g_ascii_strtoull(at, &at, 16) : 0;
    if (g_ascii_isspace(*at))
        code_map_add(map, start, size, g_strstrip(at), MAX_CODE_NAME_BYTES);
}

/* Each returns how many bytes of the file it has dealt with. */
static size_t take_lines(struct code_map *map, char *piece, size_t size)
{
    char *line = piece;
    for (char *end = NULL; (end = memchr(line, '\n', size - (size_t)(line - piece)));
         line = end + 1) {
        *end = 0;
        add_line(map, line);
    }
    return line == piece && size == PIECE_BYTES ? size : (size_t)(line - piece);
}

/* False if too little of the record is there. */
static bool add_record(struct code_map *map, uint32_t kind, struct cursor body)
{
    enum { CODE_LOAD, CODE_MOVE };
    if (kind != CODE_LOAD && kind != CODE_MOVE)
        return true;
    cursor_take(&body, 16); /* PID, TID, and the address once more */
    uint64_t address = cursor_unsigned(&body, 8);
    uint64_t size_or_target = cursor_unsigned(&body, 8);
    cursor_take(&body, 8);
    if (body.failed)
        return false;
    if (kind == CODE_MOVE) {
        const struct jit_code *code = code_map_find(map, address);
        if (code)
            code_map_add(map, size_or_target, code->size, code->name, MAX_CODE_NAME_BYTES);
        return true;
    }
    size_t left = cursor_left(&body);
    bool has_name = left > MAX_CODE_NAME_BYTES || memchr(body.at, 0, left);
    if (has_name)
        code_map_add(map, address, size_or_target, (const char *)body.at, left);
    return has_name;
}

/* A record may reach far beyond the piece, since the code itself follows its name. */
static size_t take_records(struct code_map *map, const char *piece, size_t size, int64_t time_ns)
{
    enum { HEADER_BYTES = 16 };
    size_t taken = 0;
    while (taken + HEADER_BYTES <= size) {
        struct cursor record = cursor_over(piece + taken, size - taken);
        uint32_t kind = (uint32_t)cursor_unsigned(&record, 4);
        size_t length = cursor_unsigned(&record, 4);
        if (length < HEADER_BYTES || cursor_signed(&record, 8) > time_ns)
            break;
        bool is_whole = length - HEADER_BYTES <= cursor_left(&record);
        if (!add_record(map, kind,
                        is_whole ? cursor_take(&record, length - HEADER_BYTES) : record) &&
            !is_whole)
            break;
        taken += length;
    }
    return taken;
}

static uint64_t hash_tail(const struct code_log *log)
{
    char tail[TAIL_BYTES] = {0};
    size_t size = MIN(sizeof tail, log->position);
    return pread(log->fd, tail, size, (off_t)(log->position - size)) > 0 ? XXH3_64bits(tail, size)
                                                                         : 0;
}

static bool read_jitdump_header(struct code_log *log, int64_t *time_ns)
{
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header;
    if (pread(log->fd, &header, sizeof header, 0) != sizeof header || header.magic != JITDUMP_MAGIC)
        return false;
    log->position = MAX(log->position, header.size);
    /* Not every writer uses the monotonic clock. */
    if (header.flags & JITDUMP_FLAG_CPU_TIMESTAMPS || header.time > (uint64_t)*time_ns)
        *time_ns = INT64_MAX;
    return true;
}

bool code_log_read(struct code_log *log, struct code_map *map, int64_t time_ns)
{
    if (log->is_jitdump && !read_jitdump_header(log, &time_ns))
        return true;
    if (!log->is_jitdump && hash_tail(log) != log->tail_hash) { /* jcmd writes it anew each time */
        log->position = 0;
        code_map_clear(map);
        code_map_init(map);
    }
    size_t taken = 1;
    for (unsigned i = 0; taken && i < MAX_PIECES_PER_CALL; i++) {
        char piece[PIECE_BYTES];
        ssize_t size = pread(log->fd, piece, sizeof piece, (off_t)log->position);
        taken = size <= 0         ? 0
                : log->is_jitdump ? take_records(map, piece, (size_t)size, time_ns)
                                  : take_lines(map, piece, (size_t)size);
        log->position += taken;
    }
    log->tail_hash = hash_tail(log);
    return !taken;
}
