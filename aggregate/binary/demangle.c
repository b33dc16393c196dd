#include "aggregate/binary/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "aggregate/binary/plt_names.h"

struct output {
    GString *text;
    jmp_buf full;
};

/* Back-references let a short symbol expand without end, and the callback cannot refuse more. The
 * callback forms of the demanglers keep their state on the stack, so jumping out is safe. */
static void append(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    size_t room = MAX_DEMANGLED_BYTES - sizeof "..." + 1 - output->text->len;
    g_string_append_len(output->text, piece, (gssize)MIN(length, room));
    if (length > room) {
        g_string_append(output->text, "...");
        longjmp(output->full, 1);
    }
}

static int run_demanglers(const char *symbol, struct output *output)
{
    if (setjmp(output->full))
        return 1;
    /* Rust first: its older symbols are valid C++ too. */
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, output))
        return 1;
    g_string_truncate(output->text, 0);
    /* The limit would refuse any symbol over 1,024 bytes; ours are at most four times that. */
    return cplus_demangle_v3_callback(symbol, DMGL_NO_RECURSE_LIMIT, append, output);
}

char *demangle(const char *symbol)
{
    if (!g_str_has_prefix(symbol, "_Z") && !g_str_has_prefix(symbol, "_R"))
        return NULL;
    struct output output = {.text = g_string_new(NULL)};
    bool is_stub = g_str_has_suffix(symbol, PLT_SUFFIX);
    g_autofree char *bare = g_strndup(symbol, strlen(symbol) - (is_stub ? strlen(PLT_SUFFIX) : 0));
    int demangled = run_demanglers(bare, &output);
    if (is_stub && output.text->len + strlen(PLT_SUFFIX) <= MAX_DEMANGLED_BYTES)
        g_string_append(output.text, PLT_SUFFIX);
    return g_string_free(output.text, !demangled);
}
