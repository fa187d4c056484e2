// Runs the groups of tests that the arguments name, or all of them, on two or more ranks.
#include "harness.h"

#include <stdio.h>

void test_sends(void), test_matching(void), test_probes(void), test_cancel(void), test_datatypes(void),
    test_collectives(void), test_windows(void), test_atomics(void), test_threads(void);

static struct {
    const char *name;
    void (*run)(void);
    int thread_level;
    bool chosen;
} groups[] = {
    {.name = "sends", test_sends, MPI_THREAD_SINGLE},
    {.name = "matching", test_matching, MPI_THREAD_SINGLE},
    {.name = "probes", test_probes, MPI_THREAD_SINGLE},
    {.name = "cancel", test_cancel, MPI_THREAD_SINGLE},
    {.name = "datatypes", test_datatypes, MPI_THREAD_SINGLE},
    {.name = "collectives", test_collectives, MPI_THREAD_SINGLE},
    {.name = "windows", test_windows, MPI_THREAD_SINGLE},
    {.name = "atomics", test_atomics, MPI_THREAD_SINGLE},
    {.name = "threads", test_threads, MPI_THREAD_MULTIPLE},
};

static void choose(const char *name) {
    for (int i = 0; i < LENGTH(groups); i++)
        if (strcmp(name, groups[i].name) == 0) {
            groups[i].chosen = true;
            return;
        }
    fprintf(stderr, "unknown group '%s'; the groups are:", name);
    for (int i = 0; i < LENGTH(groups); i++) fprintf(stderr, " %s", groups[i].name);
    fputc('\n', stderr);
    exit(2);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) choose(argv[i]);
    // The lowest level that will do, since the provider takes no lock unless it is asked to.
    int level = MPI_THREAD_SINGLE, provided;
    for (int i = 0; i < LENGTH(groups); i++) {
        groups[i].chosen |= argc == 1;
        if (groups[i].chosen && groups[i].thread_level > level) level = groups[i].thread_level;
    }

    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    begin("start");
    CHECK(provided >= level);
    CHECK(ranks >= 2);

    for (int i = 0; i < LENGTH(groups); i++) {
        if (!groups[i].chosen) continue;
        double start = MPI_Wtime();
        groups[i].run();
        MPI_Barrier(WORLD);
        if (rank == 0) printf("%s: ok, %.2f s\n", groups[i].name, MPI_Wtime() - start);
        fflush(stdout);
    }
    MPI_Finalize();
}
