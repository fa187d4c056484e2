// Collectives, at sizes for which an MPI picks different algorithms.
#include "harness.h"

static void moves(int size) {
    begin("collectives that move %d bytes a rank", size);
    int root = size % ranks, whole = ranks * size;
    uint8_t *out = malloc(whole), *in = incoming(size);
    for (int peer = 0; peer < ranks; peer++) fill(out + peer * size, size, rank, peer);

    MPI_Bcast(rank == root ? out : in, size, MPI_BYTE, root, WORLD);
    if (rank != root) expect_pattern(in, size, root, 0);
    blank(in, size);
    MPI_Scatter(out, size, MPI_BYTE, in, size, MPI_BYTE, root, WORLD);
    consume(in, size, root, rank);

    in = incoming(whole);
    MPI_Gather(out + size, size, MPI_BYTE, in, size, MPI_BYTE, root, WORLD);
    for (int peer = 0; rank == root && peer < ranks; peer++) expect_pattern(in + peer * size, size, peer, 1);
    MPI_Allgather(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++) expect_pattern(in + peer * size, size, peer, 0);
    blank(in, whole);
    MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++) expect_pattern(in + peer * size, size, peer, rank);
    expect_blank(in + whole, SPARE);
    free(in);
    free(out);
}

// Element i of rank r is (r + 1) * (i + 1). Checks the sum over the first `summed` ranks, from element `first`.
static void expect_sums(int64_t *sums, int count, int summed, int first) {
    for (int i = 0; i < count; i++) CHECK(sums[i] == (int64_t)summed * (summed + 1) / 2 * (first + i + 1));
    memset(sums, 0, count * sizeof *sums);
}

static void reductions(int share) {
    int count = share * ranks;
    begin("reductions of %d elements", count);
    int64_t *terms = calloc(count, sizeof *terms), *sums = calloc(count, sizeof *sums);
    for (int i = 0; i < count; i++) terms[i] = (int64_t)(rank + 1) * (i + 1);

    MPI_Reduce(terms, sums, count, MPI_INT64_T, MPI_SUM, 1, WORLD);
    if (rank == 1) expect_sums(sums, count, ranks, 0);
    MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, WORLD);
    expect_sums(sums, count, ranks, 0);
    MPI_Scan(terms, sums, count, MPI_INT64_T, MPI_SUM, WORLD);
    expect_sums(sums, count, rank + 1, 0);
    MPI_Reduce_scatter_block(terms, sums, share, MPI_INT64_T, MPI_SUM, WORLD);
    expect_sums(sums, share, ranks, rank * share);
    free(terms);
    free(sums);
}

static void overlapping_broadcasts(MPI_Comm comm, int members) {
    enum { SIZE = 20000 };
    uint8_t *bytes[members];
    MPI_Request requests[members + 1];
    int member, world_ranks[members];
    MPI_Comm_rank(comm, &member);
    MPI_Allgather(&rank, 1, MPI_INT, world_ranks, 1, MPI_INT, comm);
    for (int root = 0; root < members; root++) {
        bytes[root] = incoming(SIZE);
        if (root == member) fill(bytes[root], SIZE, rank, members);
        MPI_Ibcast(bytes[root], SIZE, MPI_BYTE, root, comm, &requests[root]);
    }
    MPI_Ibarrier(comm, &requests[members]);
    for (int i = members; i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int root = 0; root < members; root++) consume(bytes[root], SIZE, world_ranks[root], members);
}

void test_collectives(void) {
    const int sizes[] = {1, 33, 4 * KIB + 1, 256 * KIB + 3}, shares[] = {1, 100, 20000};
    for (int i = 0; i < LENGTH(sizes); i++) moves(sizes[i]);
    for (int i = 0; i < LENGTH(shares); i++) reductions(shares[i]);

    begin("non-blocking collectives, on all ranks and on each half");
    MPI_Comm half;
    int members;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_size(half, &members);
    overlapping_broadcasts(WORLD, ranks);
    overlapping_broadcasts(half, members);
    MPI_Comm_free(&half);
}
