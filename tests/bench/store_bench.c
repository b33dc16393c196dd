/* store_bench: an hour of a simulated host of 128 busy CPUs, and of one a tenth its size, and what
 * it costs to keep and to read. Times are of the CPU, and the least of several runs. */
#include <stdio.h>
#include <zlib.h>

#include "aggregate/memory_plan.h"
#include "aggregate/process/procfs.h"
#include "exporter/profile/build.h"
#include "tests/unit/gunzip.h"
#include "tests/unit/simulated_host.h"

#define HOUR_SECONDS 3600
#define SCRAPE_SECONDS 15
#define MIB(bytes) ((double)(bytes) / (1 << 20))

struct bench {
    struct host_shape shape;
    struct memory_use use;
    struct profile_source source;
    struct pprof_scratch scratch;
    int64_t end_ns;
};

static double cpu_ms(void)
{
    return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / MILLISECOND_NS;
}

static void fill(struct bench *bench)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct simulated_host host;
    simulated_host_init(&host, bench->shape, random);
    size_t resident = procfs_own_memory().resident_bytes;
    struct store *store = bench->source.store = store_new(SECOND_NS, HOUR_SECONDS * SECOND_NS);
    struct store_status status = {0};
    double began = cpu_ms();
    for (int64_t second = 1; second <= HOUR_SECONDS; second++) {
        simulated_host_run(&host, store, second * SECOND_NS);
        bench->end_ns = (second + 1) * SECOND_NS;
        bench->use.store = store_bytes(store);
        status = store_maintain(store, bench->end_ns, memory_plan_make(&bench->use).store);
    }
    bench->source.spare_bytes = memory_plan_make(&bench->use).replies;
    printf("  an hour: %.1f MiB of catalog, %.1f of windows, %.1f more resident; %" G_GUINT64_FORMAT
           " windows shed; %.2f us a sample, the simulation included\n",
           MIB(status.bytes.catalog_held), MIB(status.bytes.windows),
           MIB(procfs_own_memory().resident_bytes - resident), status.windows_shed,
           (cpu_ms() - began) * 1000 / HOUR_SECONDS / bench->shape.samples_per_second);
    simulated_host_clear(&host);
}

static GBytes *pull(struct bench *bench, const struct query *query, int64_t seconds)
{
    g_autoptr(GPtrArray) comments = g_ptr_array_new_with_free_func(g_free);
    struct time_range range = {bench->end_ns - seconds * SECOND_NS, bench->end_ns};
    return profile_build(bench->source, query, range, comments);
}

static double zlib_ms(GBytes *plain)
{
    unsigned long size = compressBound(g_bytes_get_size(plain));
    g_autofree uint8_t *packed = g_malloc(size);
    double began = cpu_ms();
    compress2(packed, &size, g_bytes_get_data(plain, NULL), g_bytes_get_size(plain), Z_BEST_SPEED);
    return cpu_ms() - began;
}

static double time_whole_host(struct bench *bench, const char *title, int64_t seconds,
                              bool has_budget)
{
    struct query query = {&(struct label_schema){0}, .root = LABEL_COUNT,
                          .budget = has_budget ? BUDGET_ON : BUDGET_OFF};
    double ours = G_MAXDOUBLE;
    double zlib = G_MAXDOUBLE;
    size_t size = 0;
    for (int run = 0; run < (seconds > 300 ? 3 : 9); run++) {
        double began = cpu_ms();
        g_autoptr(GBytes) packed = pull(bench, &query, seconds);
        double took = cpu_ms() - began;
        g_autoptr(GBytes) plain = gunzip(packed);
        double took_zlib = zlib_ms(plain);
        ours = MIN(ours, took);
        zlib = MIN(zlib, took_zlib);
        size = g_bytes_get_size(plain);
    }
    printf("  %-28s %8.1f ms, %5.2f MiB: %.2f times zlib's fastest level\n", title, ours, MIB(size),
           ours / zlib);
    return ours;
}

static double time_each_service(struct bench *bench)
{
    double least = G_MAXDOUBLE;
    for (int run = 0; run < 9; run++) {
        double began = cpu_ms();
        for (unsigned service = 0; service < bench->shape.services; service++) {
            g_autofree char *name = g_strdup_printf("app%u", service);
            struct query query = {&(struct label_schema){0}, .root = LABEL_COUNT,
                                  .budget = BUDGET_ON,
                                  .filter.accepted[LABEL_SERVICE] = (char *[]){name, NULL}};
            g_bytes_unref(pull(bench, &query, SCRAPE_SECONDS));
        }
        double took = cpu_ms() - began;
        least = MIN(least, took);
    }
    return least;
}

static void run(unsigned services, size_t kernel_bytes)
{
    struct bench bench = {simulated_shape(services),
                          {.limit = (size_t)256 << 20, .kernel = kernel_bytes},
                          {.period_ns = SECOND_NS / 19}};
    bench.source.scratch = &bench.scratch;
    printf("%u services, %u samples a second\n", services, bench.shape.samples_per_second);
    fill(&bench);
    double trimmed = time_whole_host(&bench, "15 s, as scrapers get it", SCRAPE_SECONDS, true);
    double whole = time_whole_host(&bench, "15 s, budget=off", SCRAPE_SECONDS, false);
    time_whole_host(&bench, "150 s, budget=off", (int64_t)10 * SCRAPE_SECONDS, false);
    time_whole_host(&bench, "1 h, budget=off", HOUR_SECONDS, false);
    time_whole_host(&bench, "1 h, budget=on", HOUR_SECONDS, true);
    double each = time_each_service(&bench);
    printf("  %-28s %8.1f ms: %.2f times budget=off, %.2f times as scrapers get it\n",
           "15 s, each service", each, each / whole, each / trimmed);
    pprof_scratch_clear(&bench.scratch);
    store_free(bench.source.store);
}

int main(int argc, char **argv)
{
    /* A little more than the sizes in bpf/sampler.c and sideband.c add up to with 128 CPUs. */
    size_t kernel_bytes = (size_t)g_ascii_strtoull(argc > 1 ? argv[1] : "52", NULL, 10) << 20;
    run(200, kernel_bytes);
    run(20, kernel_bytes);
    return 0;
}
