// Blocking on queues and counters: in the provider's calls, and on their descriptors.
#include "harness.h"

#include <poll.h>
#include <signal.h>
#include <time.h>

enum { NAP = 30000, FOR_EVER = -1 };

static struct fid_cntr *counter;
static struct fid_eq *events;

// Only the test's own waits poll `b`, and `a` needs no polling.
static void open_pair(enum fi_wait_obj wait) {
    b = PREPARED(.wait = wait, .threading = FI_THREAD_SAFE, .more_caps = FI_SOURCE);
    counter = count(b, FI_RECV), events = open_events(b, FI_WRITE);
    pair(PREPARED(.progress = FI_PROGRESS_AUTO), b);
    neglect(&b->tx->fid), neglect(&b->rx->fid), neglect(&counter->fid);
}

static void *send_later(void *size) {
    usleep(NAP);
    OK(fi_tsend(a->ep, pattern((size_t)size, 1), (size_t)size, NULL, PEER, TAG, NULL));
    return NULL;
}

static void *write_event_later(void *) {
    usleep(NAP);
    EQUAL(fi_eq_write(events, FI_NOTIFY, "", 1, 0), 1);
    return NULL;
}

static void *read_queue(void *) { return ID(fi_cq_sread(b->rx, &(Entry){0}, 1, NULL, FOR_EVER)); }
static void *read_events(void *) { return ID(fi_eq_sread(events, &(uint32_t){0}, blank(1), 1, FOR_EVER, 0)); }
static void *wait_for_three(void *) { return ID(fi_cntr_wait(counter, 3, FOR_EVER)); }

TEST(a_wait_ends_at_its_timeout_and_not_before) {
    FOR(enum fi_wait_obj, wait, FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD) FOR(int, timeout, 0, 15) {
        open_pair(wait);
        double start = seconds();
        EQUAL(fi_cq_sread(b->rx, &(Entry){0}, 1, NULL, timeout), -FI_EAGAIN);
        EQUAL(fi_cntr_wait(counter, 1, timeout), -FI_ETIMEDOUT);
        EQUAL(fi_eq_sread(events, &(uint32_t){0}, blank(1), 1, timeout, 0), -FI_EAGAIN);
        CHECK(seconds() - start >= 3 * timeout / 1e3);
        OK(fi_cntr_wait(counter, 0, timeout));
    }
}

TEST(a_wait_ends_when_something_comes) {
    FOR(enum fi_wait_obj, wait, FI_WAIT_UNSPEC, FI_WAIT_YIELD) {
        open_pair(wait);
        FOR(size_t, size, 8, LONG) {
            void *in = blank(size);
            Entry entries[2];
            fi_addr_t sources[2];
            POST(receive_with(b->ep, in, size, TAG, in, 0));
            pthread_t sender = start(send_later, ID(size));
            if (size == LONG) OK(fi_cntr_wait(counter, 2, FOR_EVER));
            EQUAL(fi_cq_sreadfrom(b->rx, entries, 2, sources, NULL, size == LONG ? 0 : FOR_EVER), 1);
            CHECK(entries->op_context == in && *sources == PEER && holds(in, size, 1));
            finish(sender);
        }
        pthread_t writer = start(write_event_later, NULL);
        EQUAL(read_events(NULL), 1);
        finish(writer);
    }
}

TEST(a_wait_uses_next_to_no_processor_time) {
    pair(PREPARED(.progress = FI_PROGRESS_AUTO), PREPARED(.wait = FI_WAIT_UNSPEC));
    warm_up();
    clock_t start = clock();
    EQUAL(fi_cq_sread(b->rx, &(Entry){0}, 1, NULL, 200), -FI_EAGAIN);
    CHECK(clock() - start < CLOCKS_PER_SEC / 10);
}

TEST(another_threads_call_ends_a_wait) {
    open_pair(FI_WAIT_UNSPEC);
    POST(receive_with(b->ep, NULL, 0, TAG, ID(1), 0));
    pthread_t waiter = start(read_queue, NULL);
    usleep(NAP), OK(fi_cancel(&b->ep->fid, ID(1)));
    EQUAL(finish(waiter), -FI_EAVAIL);
    EXPECT_ERROR(b->rx, ID(1), RECEIVED, FI_ECANCELED);
    EQUAL(fi_cntr_readerr(counter), 1);

    waiter = start(read_queue, NULL);
    usleep(NAP), OK(receive_with(b->ep, NULL, 0, TAG, ID(1), FI_PEEK));
    EQUAL(finish(waiter), -FI_EAVAIL);

    waiter = start(wait_for_three, NULL);
    usleep(NAP), OK(fi_cntr_add(counter, 3));
    EQUAL(finish(waiter), 0);
}

static void ignore(int) {}

// Nothing shows that a thread has begun to wait, so this goes on until it has ended.
static void *end_by(pthread_t waiter, void (*nudge)(pthread_t)) {
    void *result;
    UNTIL((usleep(NAP / 3), nudge(waiter), pthread_tryjoin_np(waiter, &result) == 0));
    return result;
}

static void signal_queue(pthread_t) { OK(fi_cq_signal(b->rx)); }
static void signal_thread(pthread_t waiter) { pthread_kill(waiter, SIGUSR1); }
static void add_error(pthread_t) { OK(fi_cntr_adderr(counter, 1)); }

TEST(a_signal_ends_a_wait) {
    open_pair(FI_WAIT_UNSPEC);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    EQUAL(end_by(start(read_queue, NULL), signal_thread), -FI_EAGAIN);
    EQUAL(end_by(start(read_events, NULL), signal_thread), -FI_EAGAIN);
    EQUAL(end_by(start(wait_for_three, NULL), add_error), -FI_EAVAIL);
    pthread_t waiters[] = {start(read_queue, NULL), start(read_queue, NULL)};
    FOR(int, i, 0, 1) EQUAL(end_by(waiters[i], signal_queue), -FI_EAGAIN);
}

TEST(a_queues_signal_is_not_lost_if_it_comes_first_and_needs_no_lock) {
    b = NODE(.wait = FI_WAIT_UNSPEC, .threading = FI_THREAD_DOMAIN);
    for (int i = 0; i < 200; i++) {
        pthread_t waiter = start(read_queue, NULL);
        usleep(i);
        OK(fi_cq_signal(b->rx));
        EQUAL(finish(waiter), -FI_EAGAIN);
    }
}

// Blocks as fi_poll(3) says to, unless there is something to look at.
static void block_on(struct fid *object) {
    struct pollfd descriptor = {.events = POLLIN};
    OK(fi_control(object, FI_GETWAIT, &descriptor.fd));
    int outcome = fi_trywait(b->fabric, &object, 1);
    if (outcome != -FI_EAGAIN) CHECK(outcome == 0 && poll(&descriptor, 1, 1000 * PATIENCE) == 1);
}

TEST(a_descriptor_wakes_its_program_and_then_lets_it_sleep) {
    open_pair(FI_WAIT_FD);
    FOR(size_t, size, 8, LONG) FOR(int, counts, false, true) {
        uint64_t before = fi_cntr_read(counter);
        int turns = 0;
        POST(receive_with(b->ep, blank(size), size, TAG, ID(1), 0));
        pthread_t sender = start(send_later, ID(size));
        for (; counts ? fi_cntr_read(counter) == before : fi_cq_read(b->rx, NULL, 0) == -FI_EAGAIN; turns++)
            block_on(counts ? &counter->fid : &b->rx->fid);
        CHECK(turns < 500);
        EQUAL(fi_trywait(b->fabric, (struct fid *[]){&b->tx->fid, &b->rx->fid}, 2), -FI_EAGAIN);
        EXPECT(b->rx, ID(1), RECEIVED, .len = size, .tag = TAG);
        UNTIL(fi_trywait(b->fabric, (struct fid *[]){&b->rx->fid, &counter->fid, &events->fid}, 3) == 0);
        finish(sender);
    }
    pthread_t writer = start(write_event_later, NULL);
    while (fi_eq_read(events, &(uint32_t){0}, blank(1), 1, 0) == -FI_EAGAIN) block_on(&events->fid);
    finish(writer);
}

TEST(a_descriptor_shows_what_a_progress_thread_has_done) {
    PAIR(.wait = FI_WAIT_FD, .progress = FI_PROGRESS_AUTO);
    for (int i = 0; i < 5; i++) {
        POST(receive_with(b->ep, blank(8), 8, TAG, NULL, 0));
        pthread_t sender = start(send_later, ID(8));
        while (fi_cq_read(b->rx, &(Entry){0}, 1) == -FI_EAGAIN) block_on(&b->rx->fid);
        finish(sender);
    }
}

TEST(with_no_wait_object_nothing_blocks) {
    open_pair(FI_WAIT_NONE);
    EQUAL(read_queue(NULL), -FI_EINVAL);
    EQUAL(read_events(NULL), -FI_EINVAL);
    EQUAL(wait_for_three(NULL), -FI_EINVAL);
    CHECK(fi_control(&b->rx->fid, FI_GETWAIT, &(int){0}) < 0);
    CHECK(fi_trywait(b->fabric, (struct fid *[]){&b->rx->fid}, 1) == -FI_EINVAL);
    enum fi_wait_obj wait = FI_WAIT_FD;
    OK(fi_control(&b->rx->fid, FI_GETWAITOBJ, &wait));
    EQUAL(wait, FI_WAIT_NONE);
}
