/* Linked into the daemon, this gives it an hour of a simulated host's history, and then goes on
 * feeding it in real time. SIMULATED_SERVICES sets the size: 200 are 128 busy CPUs. */
#include "aggregate/collector.h"
#include "aggregate/outcomes.h"
#include "tests/unit/simulated_host.h"

/* The linker's --wrap sends the daemon's calls of each function here. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
    type wrapped_##name(__VA_ARGS__)

static struct {
    struct simulated_host host;
    struct store *store;
    int64_t fed_until_ns;
    GThread *thread;
    atomic_bool stopping;
} simulation;

static void catch_up(void)
{
    for (; simulation.fed_until_ns + SECOND_NS <= now_ns(); simulation.fed_until_ns += SECOND_NS) {
        simulated_host_run(&simulation.host, simulation.store, simulation.fed_until_ns);
        if (!simulation.thread)
            store_maintain(simulation.store, simulation.fed_until_ns, STORE_UNLIMITED);
    }
}

WRAP(struct store *, store_new, int64_t start_ns, int64_t retention_ns)
{
    if (start_ns <= retention_ns)
        g_error("the machine has been up for less than --history.retention");
    unsigned services = (unsigned)g_ascii_strtoull(g_getenv("SIMULATED_SERVICES"), NULL, 10);
    simulated_host_init(&simulation.host, simulated_shape(services), g_rand_new_with_seed(1));
    simulation.fed_until_ns = start_ns - retention_ns;
    simulation.store = real_store_new(simulation.fed_until_ns, retention_ns);
    catch_up();
    return simulation.store;
}

static void list_processes(struct outcomes *outcomes)
{
    const struct host_shape *shape = &simulation.host.shape;
    for (uint32_t pid = 0; pid < shape->services * shape->processes_per_service; pid++) {
        g_autofree char *path = g_strdup_printf("/opt/app%u", pid / shape->processes_per_service);
        const char *name = path + strlen("/opt/");
        struct label_value labels[LABEL_COUNT] = {
            [LABEL_SERVICE].text = name, [LABEL_COMM].text = name, [LABEL_EXE].text = path};
        struct sample_record record = {.process_key = pid + 1, .pid = pid};
        outcomes_add(outcomes, &(struct sample_outcome){&record, 1, labels}, now_ns());
    }
}

static void *feed(void *unused)
{
    for (; !simulation.stopping; g_usleep(G_USEC_PER_SEC / 200))
        catch_up();
    return unused;
}

WRAP(void, collector_start, struct collector *collector)
{
    list_processes(collector_outcomes(collector));
    real_collector_start(collector);
    simulation.thread = g_thread_new("simulation", feed, NULL);
}

WRAP(void, collector_free, struct collector *collector)
{
    simulation.stopping = true;
    if (simulation.thread)
        g_thread_join(simulation.thread);
    real_collector_free(collector);
}
