// FI_THREAD_SAFE and automatic progress. The waits have no timeout, so a lost wake-up fails at the runner's.
#include "harness.h"

enum { THREADS = 3, ROUNDS = 400, KEY = 7 };

static Entry wait_for_entry(struct fid_cq *queue) {
    Entry entry;
    EQUAL(fi_cq_sread(queue, &entry, 1, NULL, -1), 1);
    return entry;
}

// Pauses of about the time that a wait spins for, so that calls meet threads that are falling asleep.
static void dither(int round) {
    if (round % 4 == 0) usleep(round % 200);
}

static _Atomic int arrivals[THREADS * ROUNDS], sending, receiving;

static void *send_all(void *first) {
    for (uintptr_t i = (uintptr_t)first; i < (uintptr_t)first + ROUNDS; i++) {
        static char bytes[LONG];
        dither(i);
        OK(send_with(a->ep, bytes, i % 50 ? i % 100 : LONG, i, NULL, i % 3 ? 0 : FI_MATCH_COMPLETE));
        EQUAL(wait_for_entry(a->tx).flags, SENT);
    }
    sending--;
    return NULL;
}

// Any thread may get any entry, so a buffer goes round with its completion.
static void *receive_all(void *) {
    void *in = blank(LONG);
    for (int i = 0; i < ROUNDS; i++) {
        dither(i + 1);
        OK(fi_trecv(b->ep, in, LONG, NULL, ANY, 0, ~0ul, in));
        Entry entry = wait_for_entry(b->rx);
        arrivals[entry.tag]++;
        in = entry.op_context;
    }
    receiving--;
    return NULL;
}

TEST(threads_share_an_endpoint_and_its_queues) {
    FOR(enum fi_progress, model, FI_PROGRESS_MANUAL, FI_PROGRESS_AUTO) {
        PAIR(.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .progress = model);
        sending = receiving = THREADS;
        pthread_t senders[THREADS], receivers[THREADS];
        for (int i = 0; i < THREADS; i++)
            senders[i] = start(send_all, ID(i * ROUNDS)), receivers[i] = start(receive_all, NULL);
        while (sending && receiving) usleep(1000);
        // The endpoint whose threads have ended may still owe an answer.
        UNTIL(!sending && !receiving);
        for (int i = 0; i < THREADS; i++) finish(senders[i]), finish(receivers[i]);
        for (size_t i = 0; i < LENGTH(arrivals); i++) EQUAL(arrivals[i]--, 1);
    }
}

static struct fid_cntr *fetched;

static void *answer_all(void *) {
    for (int i = 0; i < ROUNDS; i++) {
        OK(receive_with(b->ep, NULL, 0, i, NULL, 0));
        wait_for_entry(b->rx);
        OK(send_with(b->ep, NULL, 0, i, NULL, 0));
        wait_for_entry(b->tx);
    }
    return NULL;
}

static void *ask_all(void *) {
    for (int i = 0; i < ROUNDS; i++) {
        dither(i);
        OK(receive_with(a->ep, NULL, 0, i, NULL, 0));
        OK(send_with(a->ep, NULL, 0, i, NULL, 0));
        EQUAL(wait_for_entry(a->rx).tag, i);
    }
    return NULL;
}

static void *fetch_all(void *) {
    for (uint64_t i = 0, one = 1, before; i < ROUNDS; i++) {
        dither(i + 2);
        OK(fi_fetch_atomic(a->ep, &one, 1, NULL, &before, NULL, PEER, 0, KEY, FI_UINT64, FI_SUM, NULL));
        OK(fi_cntr_wait(fetched, i + 1, -1));
        EQUAL(before, i);
    }
    return NULL;
}

static void *take_all_transmits(void *) {
    for (int i = 0; i < 2 * ROUNDS; i++) wait_for_entry(a->tx);
    return NULL;
}

static void *register_and_insert(void *node) {
    for (int i = 0; i < ROUNDS; i++) {
        struct fid_mr *region;
        OK(fi_mr_reg(((Node *)node)->domain, "", 1, FI_REMOTE_READ, 0, KEY + 1, 0, &region, NULL));
        fi_addr_t own = insert(node, name_of(((Node *)node)->ep));
        dither(i);
        OK(fi_close(&region->fid));
        OK(fi_av_remove(((Node *)node)->av, &own, 1, 0));
    }
    return NULL;
}

TEST(each_thread_waits_on_another_object_of_one_endpoint) {
    a = PREPARED(.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC);
    fetched = count(a, FI_READ);
    pair(a, PREPARED(.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .progress = FI_PROGRESS_AUTO));
    uint64_t target = 0;
    expose(b, &target, 8, REMOTE_ACCESS, KEY);
    pthread_t threads[] = {
        start(answer_all, NULL), start(ask_all, NULL), start(fetch_all, NULL), start(take_all_transmits, NULL),
        start(register_and_insert, a), start(register_and_insert, b),
    };
    for (size_t i = 0; i < LENGTH(threads); i++) finish(threads[i]);
}

// The engine's own timer ends a sleep after a quarter of a second, so a lost wake-up shows as a stall. So can load.
static _Atomic int stalls, answered;

static void *receive_and_count_stalls(void *) {
    for (; answered < ROUNDS; answered++) {
        double start = seconds();
        wait_for_entry(b->rx);
        stalls += seconds() - start > 0.2;
    }
    return NULL;
}

TEST(a_progress_thread_wakes_a_waiter_for_what_it_has_received) {
    PAIR(.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .progress = FI_PROGRESS_AUTO);
    warm_up();
    pthread_t receiver = start(receive_and_count_stalls, NULL);
    for (int i = 0; i < ROUNDS && stalls < 8; i++) {
        OK(receive_with(b->ep, NULL, 0, TAG, NULL, 0));
        usleep(2500);
        OK(fi_tinject(a->ep, NULL, 0, PEER, TAG));
        while (answered <= i) usleep(100);
    }
    CHECK(stalls < 8);
    finish(receiver);
}

TEST(with_automatic_progress_a_target_never_calls_in) {
    pair(PREPARED(), PREPARED(.progress = FI_PROGRESS_AUTO, .queues = NO_QUEUE));
    void *target = blank(LONG), *in = blank(LONG);
    expose(b, target, LONG, REMOTE_ACCESS, KEY);
    POST(receive_with(b->ep, in, LONG, TAG, NULL, 0));
    POST(write_with(a->ep, pattern(LONG, 1), LONG, KEY, ID(1), FI_DELIVERY_COMPLETE));
    EXPECT(a->tx, ID(1), FI_RMA | FI_WRITE);
    usleep(50000);
    POST(send_with(a->ep, pattern(LONG, 2), LONG, TAG, ID(2), FI_DELIVERY_COMPLETE));
    EXPECT(a->tx, ID(2), SENT);
    CHECK(holds(target, LONG, 1) && holds(in, LONG, 2));
}

TEST(with_automatic_progress_a_sender_can_stop_polling) {
    pair(PREPARED(.progress = FI_PROGRESS_AUTO), PREPARED());
    warm_up();
    neglect(&a->tx->fid), neglect(&a->rx->fid);
    FOR(size_t, size, 8, LONG) {
        for (int i = 0; i < 5; i++) OK(send_with(a->ep, pattern(size, 1), size, TAG, NULL, FI_MORE));
        for (int i = 0; i < 5; i++) {
            POST(receive_with(b->ep, blank(size), size, TAG, NULL, 0));
            EXPECT(b->rx, NULL, RECEIVED, .len = size, .tag = TAG);
        }
    }
}

TEST(without_automatic_progress_there_is_no_thread) {
    PAIR(.threading = FI_THREAD_SAFE, .wait = FI_WAIT_FD);
    warm_up();
    EQUAL(a->info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
    EQUAL(entries_in("/proc/self/task"), 1);
}
