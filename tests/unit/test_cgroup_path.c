#include "aggregate/process/cgroup_path.h"
#include "tests/unit/unit_test.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER "ffff456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "0b5c2f1e-77aa-4c1d-9e0f-5d6c7b8a9f00"
#define SLICE "kubepods-burstable-pod0b5c2f1e_77aa_4c1d_9e0f_5d6c7b8a9f00.slice"
#define STATIC_UID "9e0f5d6c7b8a9f000b5c2f1e77aa4c1d"
#define USER "/user.slice/user-1000.slice"

static const struct row {
    const char *list;
    struct cgroup_facts facts;
} rows[] = {
    {"0::/\n", {0}},
    {"0::/init.scope\n", {"init.scope"}},
    {"0::/system.slice/nginx.service\n", {"nginx.service", "nginx"}},
    {"0::/system.slice/_cpu.service/worker\n", {"cpu.service", "cpu"}},
    {"0::/system.slice/system-postgresql.slice/postgresql@15-main.service\n",
     {"postgresql@15-main.service", "postgresql"}},
    {"0::" USER "/session-3.scope\n", {"session-3.scope", .is_login = true}},
    {"0::" USER "/user@1000.service/init.scope\n", {"init.scope", .is_login = true}},
    {"0::" USER "/user@1000.service/app.slice/pipewire.service\n",
     {"pipewire.service", "pipewire", .is_login = true}},
    /* Docker */
    {"0::/system.slice/docker-" ID ".scope\n", {"docker-" ID ".scope", NULL, ID}},
    {"4:cpu,cpuacct:/docker/" ID "\n1:name=systemd:/docker/" ID "\n", {NULL, NULL, ID}},
    {"4:memory:/docker/" ID "\n0::/system.slice/containerd.service\n",
     {"containerd.service", "containerd", ID}},
    {"4:cpu:/system.slice/a.service\n1:name=systemd:/system.slice/a.service/b.service\n",
     {"b.service", "b"}},
    {"0::/docker/" OUTER "/docker/" ID "\n", {NULL, NULL, ID}},
    /* containerd */
    {"0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/cri-containerd-" ID ".scope\n",
     {"cri-containerd-" ID ".scope", NULL, ID, UID}},
    {"0::/../../" SLICE "/cri-containerd-" ID ".scope\n",
     {"cri-containerd-" ID ".scope", NULL, ID, UID}},
    {"3:pids:/kubepods/besteffort/pod" UID "/" ID "\n", {NULL, NULL, ID, UID}},
    {"0::/kubepods/pod" STATIC_UID "/" ID "\n", {NULL, NULL, ID, STATIC_UID}},
    {"3:pids:/system.slice/containerd.service/" SLICE ":cri-containerd:" ID "\n",
     {"containerd.service", "containerd", ID, UID}},
    /* CRI-O */
    {"0::/kubepods.slice/" SLICE "/crio-" ID ".scope/container\n",
     {"crio-" ID ".scope", NULL, ID, UID}},
    {"2:cpu:/kubepods/pod" UID "/crio-" ID "\n", {NULL, NULL, ID, UID}},
    {"0::/kubepods.slice/" SLICE "/crio-conmon-" ID ".scope\n",
     {"crio-conmon-" ID ".scope", NULL, NULL, UID}},
    /* Podman */
    {"0::/machine.slice/libpod-" ID ".scope/container\n", {"libpod-" ID ".scope", NULL, ID}},
    {"0::/libpod_parent/libpod-" ID "\n", {NULL, NULL, ID}},
    {"0::/system.slice/web.service/libpod-payload-" ID "\n", {"web.service", "web", ID}},
    {"0::" USER "/user@1000.service/user.slice/libpod-" ID ".scope\n",
     {"libpod-" ID ".scope", NULL, ID, NULL, true}},
    {"0::/machine.slice/machine-libpod_pod_" ID ".slice\n", {0}},
    /* Neither an ID nor a UID */
    {"0::/a" ID "/pod123/podman\n\nnonsense", {0}},
};

static void expect_text(const char *list, const char *found, const char *expected)
{
    if (g_strcmp0(found, expected))
        fail_msg("%s: '%s' instead of '%s'", list, found ? found : "", expected ? expected : "");
}

UNIT_TEST(each_runtimes_paths_give_the_container_and_the_unit)
{
    for (const struct row *row = rows; row < rows + G_N_ELEMENTS(rows); row++) {
        struct cgroup_facts facts = {0};
        cgroup_facts_read(&facts, row->list, NULL);
        expect_text(row->list, facts.unit, row->facts.unit);
        expect_text(row->list, facts.service, row->facts.service);
        expect_text(row->list, facts.container_id, row->facts.container_id);
        expect_text(row->list, facts.pod_uid, row->facts.pod_uid);
        assert_int_equal(facts.is_login, row->facts.is_login);
        cgroup_facts_clear(&facts);
    }
}

UNIT_TEST(the_sampled_cgroup_replaces_the_present_one)
{
    struct cgroup_facts facts = {0};
    cgroup_facts_read(&facts, "0::/system.slice/docker-" ID ".scope\n", "/sys/fs/cgroup/a.service");
    assert_null(facts.container_id);
    assert_string_equal(facts.service, "a");
    cgroup_facts_clear(&facts);
}

RUN_UNIT_TESTS(cmocka_unit_test(each_runtimes_paths_give_the_container_and_the_unit),
               cmocka_unit_test(the_sampled_cgroup_replaces_the_present_one))
