// The FI_FLITWIRE_* variables.
#include "harness.h"

static const struct {
    const char *name, *good[4], *bad[4];
} VARIABLES[] = {
    {"FI_FLITWIRE_DEVICES", {"SHM", " Udp , shm ", "tcp,", "shm,shm"}, {"smh", "udp,tcp", ",", "off"}},
    {"FI_FLITWIRE_BIND", {"lo", " 127.0.0.1 ", "LO"}, {"no such thing", "127.0.0.1:65536"}},
    {"FI_FLITWIRE_SECRET", {" any phrase "}, {0}},
    {"FI_FLITWIRE_CONNECT_TIMEOUT", {" 5S "}, {"5"}},
    {"FI_FLITWIRE_RDMA_DEVICE", {" mlx5_0:1 "}, {0}},
    {"FI_FLITWIRE_XDP_QUEUE", {" 3 "}, {"-1", "first"}},
    {"FI_FLITWIRE_HUGE_PAGES", {"OFF", " Prefer "}, {"yes please"}},
    {"FI_FLITWIRE_CROSS_MEMORY", {"OFF", " On "}, {"maybe"}},
    {"FI_FLITWIRE_OFFLOAD", {"OFF", " On "}, {"maybe"}},
    {"FI_FLITWIRE_MAX_PEERS", {"4k", " 4K ", "2"}, {"0", "-1", "4x", "1T"}},
    {"FI_FLITWIRE_MAX_OPERATIONS", {"4k", " 1m "}, {"0", "many", "99999999999999999999"}},
    {"FI_FLITWIRE_UNEXPECTED_MESSAGES", {"4k", " 0 "}, {"-1", "1T"}},
    {"FI_FLITWIRE_UNEXPECTED_BYTES", {"4k", " 16 mib ", "0"}, {"-4k", "4 kilos"}},
    {"FI_FLITWIRE_PEER_TIMEOUT", {"NEVER", " 30S ", "50000ms"}, {"30", "0s", "soon"}},
    {"FI_FLITWIRE_LINGER", {"0s", " 1MS "}, {"-1s", "2"}},
};

TEST(each_is_listed_with_its_help) {
    struct fi_param *listed;
    int count, ours = 0;
    OK(fi_getparams(&listed, &count));
    for (int i = 0; i < count; i++) {
        if (strncmp(listed[i].name, "FI_FLITWIRE_", 12)) continue;
        size_t j = 0;
        while (j < LENGTH(VARIABLES) && strcmp(VARIABLES[j].name, listed[i].name)) j++;
        if (j == LENGTH(VARIABLES)) fail(HERE, "%s has no test", listed[i].name);
        CHECK(strstr(listed[i].help_string, "default"));
        ours++;
    }
    EQUAL(ours, LENGTH(VARIABLES));
    fi_freeparams(listed);
}

TEST(case_and_spaces_do_not_matter_and_a_bad_value_is_named) {
    for (size_t i = 0; i < LENGTH(VARIABLES); i++) {
        const char *name = VARIABLES[i].name, *before = getenv(name) ?: "";
        for (size_t j = 0; j < 4 && VARIABLES[i].bad[j]; j++) {
            setenv(name, VARIABLES[i].bad[j], true);
            if (offers(API, NULL, NULL, 0, NULL) || !has_logged(name) || !has_logged(VARIABLES[i].bad[j]))
                fail(HERE, "%s=%s is not refused by name", name, VARIABLES[i].bad[j]);
        }
        for (size_t j = 0; j < 4 && VARIABLES[i].good[j]; j++) {
            note("variable", i), note("value", j);
            setenv(name, VARIABLES[i].good[j], true);
            PAIR();
            warm_up();
            close_all();
        }
        // One that is empty counts as not set.
        setenv(name, before, true);
    }
}

TEST(the_limit_on_peers_holds) {
    setenv("FI_FLITWIRE_MAX_PEERS", "2", true);
    a = NODE();
    ssize_t outcome = 0;
    for (int i = 0; i < 3 && !outcome; i++)
        outcome = fi_tsend(a->ep, NULL, 0, NULL, insert(a, name_of(NODE()->ep)), 0, NULL);
    EQUAL(outcome, -FI_ENOSPC);
}

TEST(the_engines_own_variables_are_left_alone) {
    setenv("FLITWIRE_REMOTE", "nonsense", true);
    PAIR();
    warm_up();
}
