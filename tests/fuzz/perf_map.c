#include "tests/fuzz/growing_log.h"

bool fuzz(struct cursor input)
{
    return read_growing_log(input, false);
}
