#include "aggregate/repeats.h"

/* Far longer than a CPU takes to show others that it has begun a sample. */
#define GRACE_NS (100 * MILLISECOND_NS)

struct shadow {
    struct sample *sample; /* NULL: not in use */
    uint32_t generation, reported;
    uint32_t epoch;
};

struct repeats {
    const volatile struct cpu_counts *cpus;
    unsigned cpu_count;
    repeats_fn *report;
    void *context;
    struct cpu_shadows {
        unsigned in_use;
        struct shadow slots[COUNT_SLOTS];
    } shadows[];
};

struct repeats *repeats_new(const volatile struct cpu_counts *cpus, unsigned cpu_count,
                            repeats_fn *report, void *context)
{
    struct repeats *repeats = g_malloc0(sizeof *repeats + cpu_count * sizeof *repeats->shadows);
    *repeats = (struct repeats){cpus, cpu_count, report, context};
    return repeats;
}

void repeats_free(struct repeats *repeats)
{
    for (unsigned cpu = 0; repeats && cpu < repeats->cpu_count; cpu++)
        for (unsigned slot = 0; slot < COUNT_SLOTS; slot++)
            sample_unref(repeats->shadows[cpu].slots[slot].sample);
    g_free(repeats);
}

static void catch_up(struct repeats *repeats, struct shadow *shadow, uint32_t count)
{
    if (count != shadow->reported)
        repeats->report(repeats->context, shadow->sample, count - shadow->reported);
    shadow->reported = count;
}

static void release(struct cpu_shadows *shadows, struct shadow *shadow)
{
    sample_unref(shadow->sample);
    *shadow = (struct shadow){0};
    shadows->in_use--;
}

void repeats_claim(struct repeats *repeats, struct sample *sample)
{
    const struct sample_record *record = &sample->record;
    struct cpu_shadows *shadows = &repeats->shadows[record->header.cpu];
    struct shadow *shadow = &shadows->slots[record->slot];
    if (shadow->sample) {
        catch_up(repeats, shadow, record->evicted_repeats);
        release(shadows, shadow);
    }
    *shadow = (struct shadow){.sample = sample_ref(sample),
                              .generation = record->slot_generation,
                              .epoch = (uint32_t)(record->time_ns >> COUNT_EPOCH_SHIFT)};
    shadows->in_use++;
}

static void collect_cpu(struct repeats *repeats, unsigned cpu, uint32_t open_epoch)
{
    const volatile struct cpu_counts *counts = &repeats->cpus[cpu];
    struct cpu_shadows *shadows = &repeats->shadows[cpu];
    /* A sample that is under way may have read the clock long ago, on a CPU that was paused. */
    uint64_t finished = __atomic_load_n(&counts->finished, __ATOMIC_ACQUIRE);
    bool is_between_samples = __atomic_load_n(&counts->taken, __ATOMIC_ACQUIRE) == finished;
    for (unsigned slot = 0; slot < COUNT_SLOTS; slot++) {
        struct shadow *shadow = &shadows->slots[slot];
        if (!shadow->sample)
            continue;
        uint64_t state = counts->slots[slot].state;
        if (state >> 32 != shadow->generation)
            continue; /* a record that is still in the ring has the final count */
        catch_up(repeats, shadow, (uint32_t)state);
        if (is_between_samples && shadow->epoch < open_epoch)
            release(shadows, shadow);
    }
}

void repeats_collect(struct repeats *repeats, int64_t now)
{
    for (unsigned cpu = 0; cpu < repeats->cpu_count; cpu++)
        if (repeats->shadows[cpu].in_use)
            collect_cpu(repeats, cpu, (uint32_t)((now - GRACE_NS) >> COUNT_EPOCH_SHIFT));
}
