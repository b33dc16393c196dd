/* Plays BPF's side of the count slots, stopping it at every point at which the collector could
 * look, and checks that each stack's samples are reported exactly once. */
#include "aggregate/repeats.h"
#include "tests/unit/unit_test.h"

#define STACKS 12
#define SLOTS_USED 4

struct world {
    GRand *random;
    struct cpu_counts cpu;
    struct repeats *repeats;
    struct process *process;
    GQueue ring;
    int64_t now;
    uint64_t taken[STACKS], reported[STACKS];
};

static void report(void *context, struct sample *sample, uint32_t count)
{
    ((struct world *)context)->reported[sample->record.pid] += count;
}

static void drain(struct world *world)
{
    for (struct sample *sample = NULL; (sample = g_queue_pop_head(&world->ring));) {
        repeats_claim(world->repeats, sample);
        report(world, sample, 1);
        sample_unref(sample);
    }
}

static void let_the_collector_look(struct world *world)
{
    world->now += (int64_t)(random_below(world->random, 50) ? 1 : 5000) * MILLISECOND_NS;
    if (random_below(world->random, 8) == 0)
        drain(world);
    if (random_below(world->random, 8) == 0)
        repeats_collect(world->repeats, world->now);
}

static void take_sample(struct world *world, uint32_t stack)
{
    world->cpu.taken++;
    struct sample_record record = {.pid = stack, .time_ns = (uint64_t)world->now};
    let_the_collector_look(world);
    uint64_t hash = hash_mix(stack + UINT64_C(1000), record.time_ns >> COUNT_EPOCH_SHIFT << 20);
    record.slot = hash % SLOTS_USED;
    struct count_slot *slot = &world->cpu.slots[record.slot];
    if (slot->stack_hash == hash) {
        slot->state++;
        world->taken[stack]++;
    } else if (random_below(world->random, 10)) { /* or the ring is full */
        record.slot_generation = (uint32_t)(slot->state >> 32) + 1;
        record.evicted_repeats = (uint32_t)slot->state;
        g_queue_push_tail(&world->ring, sample_new(&record, sizeof record, world->process, NULL));
        world->taken[stack]++;
        let_the_collector_look(world);
        *slot = (struct count_slot){hash, (uint64_t)record.slot_generation << 32};
    }
    world->cpu.finished++;
    let_the_collector_look(world);
}

UNIT_TEST(no_sample_is_lost_or_doubled)
{
    struct world world = {.random = seeded_random(), .now = SECOND_NS};
    world.process = process_new((struct lineage){{1}}, false);
    world.repeats = repeats_new(&world.cpu, 1, report, &world);
    for (unsigned round = 0; round < 200000; round++)
        take_sample(&world, random_below(world.random, 1 + round / 100 % STACKS));
    drain(&world);
    repeats_collect(world.repeats, world.now);
    assert_memory_equal(world.reported, world.taken, sizeof world.taken);
    repeats_free(world.repeats);
    process_unref(world.process);
    g_rand_free(world.random);
}

RUN_UNIT_TESTS(cmocka_unit_test(no_sample_is_lost_or_doubled))
