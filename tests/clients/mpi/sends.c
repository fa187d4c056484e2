// Every send mode in every form, at every size.
#include "harness.h"

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Requesting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

typedef struct {
    const char *name;
    Blocking *blocking;
    Requesting *immediate, *persistent;
} Mode;

static const Mode MODES[] = {
    {"standard", MPI_Send, MPI_Isend, MPI_Send_init},
    {"buffered", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    {"synchronous", MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {"ready", MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

typedef enum { BLOCKING, IMMEDIATE, PERSISTENT } Form;
static const char *const FORMS[] = {"blocking", "immediate", "persistent"};

static void send_each_size(const Mode *mode, Form form) {
    begin("%s %s sends", FORMS[form], mode->name);
    uint8_t *out[SIZE_COUNT], *in[SIZE_COUNT];
    MPI_Request sends[SIZE_COUNT], receives[SIZE_COUNT];
    MPI_Status statuses[SIZE_COUNT];
    for (int i = 0; i < SIZE_COUNT; i++) {
        out[i] = malloc(SIZES[i] + 1);
        in[i] = incoming(SIZES[i]);
        sends[i] = MPI_REQUEST_NULL;
        MPI_Recv_init(in[i], SIZES[i] + SPARE, MPI_BYTE, previous, i, WORLD, &receives[i]);
        if (form == PERSISTENT) mode->persistent(out[i], SIZES[i], MPI_BYTE, next, i, WORLD, &sends[i]);
    }

    for (int round = 0; round < (form == PERSISTENT ? 2 : 1); round++) {
        MPI_Startall(SIZE_COUNT, receives);
        MPI_Barrier(WORLD); // A ready send needs its receive posted.
        for (int i = 0; i < SIZE_COUNT; i++) {
            fill(out[i], SIZES[i], rank, round * SIZE_COUNT + i);
            if (form == BLOCKING) mode->blocking(out[i], SIZES[i], MPI_BYTE, next, i, WORLD);
            if (form == IMMEDIATE) mode->immediate(out[i], SIZES[i], MPI_BYTE, next, i, WORLD, &sends[i]);
            if (form == PERSISTENT) MPI_Start(&sends[i]);
        }
        // A completed send has given its buffer back, so spoiling it must do no harm.
        for (int i = 0; i < SIZE_COUNT; i++) {
            MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
            blank(out[i], SIZES[i]);
        }
        MPI_Waitall(SIZE_COUNT, receives, statuses);
        for (int i = 0; i < SIZE_COUNT; i++) {
            expect_status(&statuses[i], previous, i, SIZES[i]);
            expect_pattern(in[i], SIZES[i], previous, round * SIZE_COUNT + i);
            expect_blank(in[i] + SIZES[i], SPARE);
        }
    }

    for (int i = 0; i < SIZE_COUNT; i++) {
        if (form == PERSISTENT) MPI_Request_free(&sends[i]);
        MPI_Request_free(&receives[i]);
        free(out[i]);
        free(in[i]);
    }
}

static void exchange(const char *name, int destination, int source) {
    begin("sendrecv %s", name);
    for (int i = 0; i < SIZE_COUNT; i++) {
        int size = SIZES[i];
        uint8_t *out = outgoing(size, i), *in = incoming(size);
        MPI_Status status;
        MPI_Sendrecv(out, size, MPI_BYTE, destination, i, in, size, MPI_BYTE, source, i, WORLD, &status);
        expect_status(&status, source, i, size);
        expect_pattern(in, size, source, i);
        MPI_Sendrecv_replace(in, size, MPI_BYTE, source, i, destination, i, WORLD, MPI_STATUS_IGNORE);
        consume(in, size, rank, i);
        free(out);
    }
}

static void synchronous_send_waits_for_its_receive(void) {
    begin("a synchronous send waits for its receive");
    uint8_t *out[SIZE_COUNT];
    MPI_Request sends[SIZE_COUNT];
    for (int i = 0; i < SIZE_COUNT; i++) {
        out[i] = outgoing(SIZES[i], i);
        MPI_Issend(out[i], SIZES[i], MPI_BYTE, next, i, WORLD, &sends[i]);
    }
    // By the end of these, the messages have arrived and any answer to them has come back.
    MPI_Probe(previous, SIZE_COUNT - 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Barrier(WORLD);
    int completed, which[SIZE_COUNT];
    MPI_Status statuses[SIZE_COUNT];
    MPI_Testsome(SIZE_COUNT, sends, &completed, which, statuses);
    CHECK(completed == 0);
    MPI_Barrier(WORLD);

    for (int i = 0; i < SIZE_COUNT; i++) {
        uint8_t *in = incoming(SIZES[i]);
        MPI_Recv(in, SIZES[i], MPI_BYTE, previous, i, WORLD, MPI_STATUS_IGNORE);
        consume(in, SIZES[i], previous, i);
    }
    MPI_Waitall(SIZE_COUNT, sends, statuses);
    for (int i = 0; i < SIZE_COUNT; i++) free(out[i]);
}

void test_sends(void) {
    int room = 32 * MIB;
    void *attached = malloc(room);
    MPI_Buffer_attach(attached, room);
    for (int mode = 0; mode < LENGTH(MODES); mode++)
        for (Form form = BLOCKING; form <= PERSISTENT; form++) send_each_size(&MODES[mode], form);
    MPI_Buffer_detach(&attached, &room);
    free(attached);

    exchange("round the ring", next, previous);
    exchange("with itself", rank, rank);
    synchronous_send_waits_for_its_receive();
}
