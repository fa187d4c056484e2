// Derived datatypes. An MPI hands those with few pieces to the provider as vectors, and packs the rest.
#include "harness.h"

#include <stddef.h>

// Each pair holds the same number of bytes.
static const Strided SHAPES[][2] = {
    {{2, 12, 20}, {3, 8, 9}},
    {{4, 1024, 1100}, {1, 4096, 4096}},
    {{3, 2000, 2001}, {2, 3000, 4096}},
    {{5000, 3, 7}, {3, 5000, 5003}},
    {{2, 300 * KIB, 301 * KIB}, {4, 150 * KIB, 160 * KIB}},
    {{1024, 1200, 1280}, {1, 1200 * KIB, 1200 * KIB}},
};

static void reshape(Strided from, Strided to) {
    begin("%d runs of %d bytes into %d of %d", from.blocks, from.block, to.blocks, to.block);
    MPI_Datatype sent = strided_type(from), received = strided_type(to);
    uint8_t *out = outgoing_strided(from, 0), *in = incoming(strided_span(to));
    MPI_Status status;
    MPI_Sendrecv(out, 1, sent, next, 0, in, 1, received, previous, 0, WORLD, &status);
    expect_status(&status, previous, 0, strided_size(to));
    expect_strided(in, to, previous, 0);
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
    free(out);
    free(in);
}

static void structures(void) {
    begin("structures with a field left out");
    typedef struct {
        uint8_t name[5], left_out[3];
        double weight;
    } Record;
    enum { COUNT = 700 };
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){5, 1}, (MPI_Aint[]){offsetof(Record, name), offsetof(Record, weight)},
                           (MPI_Datatype[]){MPI_BYTE, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);

    Record out[COUNT] = {0}, in[COUNT];
    blank((uint8_t *)in, sizeof in);
    for (int i = 0; i < COUNT; i++) {
        fill(out[i].name, 5, rank, i);
        out[i].weight = rank + i / 4.0;
    }
    MPI_Sendrecv(out, COUNT, type, next, 0, in, COUNT, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        expect_pattern(in[i].name, 5, previous, i);
        expect_blank(in[i].left_out, 3);
        CHECK(in[i].weight == previous + i / 4.0);
    }
    MPI_Type_free(&type);
}

static void pieces_out_of_order(void) {
    begin("an indexed type whose pieces run backwards");
    enum { PIECES = 3, PIECE = 3000 };
    MPI_Datatype type;
    MPI_Type_create_indexed_block(PIECES, PIECE, (int[]){2 * PIECE, PIECE, 0}, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    uint8_t out[PIECES][PIECE], in[PIECES][PIECE];
    for (int i = 0; i < PIECES; i++) fill(out[i], PIECE, rank, i);
    MPI_Sendrecv(out, 1, type, next, 0, in, sizeof in, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < PIECES; i++) expect_pattern(in[i], PIECE, previous, PIECES - 1 - i);
    MPI_Type_free(&type);
}

void test_datatypes(void) {
    for (int i = 0; i < LENGTH(SHAPES); i++) {
        reshape(SHAPES[i][0], SHAPES[i][1]);
        reshape(SHAPES[i][1], SHAPES[i][0]);
    }
    structures();
    pieces_out_of_order();
}
