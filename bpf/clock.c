#include "bpf/clock.h"

#include <stdatomic.h>

/* The two clocks are slewed together, and only a step moves one against the other. They cannot be
 * read at the same instant, so a reading shows no more than a range that the offset is in. */
int64_t wall_offset_ns(void)
{
    static _Atomic int64_t offset_ns;
    for (;;) {
        int64_t known = offset_ns;
        int64_t before = now_ns();
        int64_t wall = clock_ns(CLOCK_REALTIME);
        int64_t after = now_ns();
        if (known >= wall - after - MILLISECOND_NS && known <= wall - before + MILLISECOND_NS)
            return known;
        atomic_compare_exchange_strong(&offset_ns, &known, wall - after);
    }
}
