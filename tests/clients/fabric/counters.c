// fi_cntr(3).
#include "harness.h"

enum { KEY = 7 };

TEST(each_kind_of_operation_has_its_counter) {
    PAIR(.more_caps = FI_RMA_EVENT);
    struct fid_cntr *counters[] = {count(a, FI_SEND), count(b, FI_RECV), count(a, FI_WRITE),
                                   count(b, FI_REMOTE_WRITE), count(a, FI_READ), count(b, FI_REMOTE_READ)};
    uint64_t target = 0, one = 1, results[3];
    expose(b, &target, 8, REMOTE_ACCESS, KEY);
    pass(a, PEER, b);
    POST(fi_recv(b->ep, NULL, 0, NULL, ANY, NULL));
    POST(fi_send(a->ep, NULL, 0, NULL, PEER, NULL));
    POST(fi_write(a->ep, &one, 8, NULL, PEER, 0, KEY, NULL));
    POST(fi_inject_writedata(a->ep, &one, 8, DATA, PEER, 0, KEY));
    POST(fi_atomic(a->ep, &one, 1, NULL, PEER, 0, KEY, FI_UINT64, FI_SUM, NULL));
    POST(fi_inject_atomic(a->ep, &one, 1, PEER, 0, KEY, FI_UINT64, FI_SUM));
    POST(fi_read(a->ep, results, 8, NULL, PEER, 0, KEY, NULL));
    POST(fi_fetch_atomic(a->ep, &one, 1, NULL, results + 1, NULL, PEER, 0, KEY, FI_UINT64, FI_SUM, NULL));
    POST(fi_compare_atomic(a->ep, &one, 1, NULL, &one, NULL, results + 2, NULL, PEER, 0, KEY, FI_UINT64, FI_CSWAP,
                           NULL));
    uint64_t wanted[] = {2, 2, 4, 4, 3, 3};
    FOR(int, i, 0, 1, 2, 3, 4, 5) UNTIL(fi_cntr_read(counters[i]) >= wanted[i]);
    settle();
    FOR(int, i, 0, 1, 2, 3, 4, 5) CHECK(fi_cntr_read(counters[i]) == wanted[i] && !fi_cntr_readerr(counters[i]));
}

TEST(a_counter_on_a_region_counts_the_writes_to_it) {
    PAIR(.more_caps = FI_RMA_EVENT);
    struct fid_cntr *written = open_counter(b);
    struct fid_mr *region = expose(b, blank(8), 8, REMOTE_ACCESS, KEY);
    expose(b, blank(8), 8, REMOTE_ACCESS, KEY + 1);
    OK(fi_mr_bind(region, &written->fid, FI_REMOTE_WRITE));
    fi_addr_t sibling = insert(a, name_of(open_sibling(b)->ep));
    FOR(fi_addr_t, peer, PEER, sibling) FOR(uint64_t, key, KEY, KEY + 1) {
        POST(fi_write(a->ep, "", 1, NULL, peer, 0, key, NULL));
        POST(fi_atomic(a->ep, "", 1, NULL, peer, 0, key, FI_UINT8, FI_SUM, NULL));
        POST(fi_read(a->ep, blank(1), 1, NULL, peer, 0, key, NULL));
        FOR(uint64_t, flags, FI_RMA | FI_WRITE, FI_ATOMIC | FI_WRITE, FI_RMA | FI_READ) EXPECT(a->tx, NULL, flags);
    }
    EQUAL(try_close(&written->fid), -FI_EBUSY);
    CLOSE(b->ep), CLOSE(region);
    EQUAL(fi_cntr_read(written), 4);
}

TEST(a_counter_alone_makes_progress_for_any_number_of_operations) {
    setenv("FI_FLITWIRE_MAX_OPERATIONS", "64", true);
    FOR(int, queues, NO_QUEUE, TWO_QUEUES) {
        a = PREPARED(.queues = queues, .selective = FI_TRANSMIT), b = PREPARED(.queues = queues, .selective = FI_RECV);
        struct fid_cntr *sent = count(a, FI_SEND | FI_WRITE), *received = count(b, FI_RECV | FI_REMOTE_WRITE);
        pair(a, b);
        if (a->tx) neglect(&a->tx->fid), neglect(&a->rx->fid), neglect(&b->tx->fid), neglect(&b->rx->fid);
        expose(b, blank(8), 8, REMOTE_ACCESS, KEY);
        for (uint64_t i = 1, in; i <= 300; i++) {
            POST(fi_recv(b->ep, &in, 8, NULL, ANY, NULL));
            POST(fi_send(a->ep, &i, 8, NULL, PEER, NULL));
            POST(write_with(a->ep, &i, 8, KEY, NULL, queues == NO_QUEUE ? FI_REMOTE_CQ_DATA : 0));
            UNTIL(fi_cntr_read(sent) == 2 * i && fi_cntr_read(received) == 2 * i);
            EQUAL(in, i);
        }
    }
}

TEST(a_result_is_in_place_when_it_is_counted) {
    FOR(int, queues, NO_QUEUE, TWO_QUEUES) {
        a = PREPARED(.queues = queues, .selective = FI_TRANSMIT);
        struct fid_cntr *read = count(a, FI_READ);
        pair(a, PREPARED());
        uint32_t target[2] = {10, 20}, operands[2] = {1, 2}, results[2], *in = blank(LONG);
        struct fi_ioc from = {operands, 2}, into[] = {{results + 1, 1}, {results, 1}};
        expose(b, target, 8, REMOTE_ACCESS, KEY), expose(b, pattern(LONG, 1), LONG, REMOTE_ACCESS, KEY + 1);
        POST(fi_fetch_atomic(a->ep, operands, 2, NULL, results, NULL, PEER, 0, KEY, FI_UINT32, FI_SUM, NULL));
        UNTIL(fi_cntr_read(read) == 1);
        CHECK(results[0] == 10 && results[1] == 20);
        POST(fi_compare_atomicv(a->ep, &from, NULL, 1, &from, NULL, 1, into, NULL, 2, PEER, 0, KEY, FI_UINT32, FI_CSWAP,
                                NULL));
        UNTIL(fi_cntr_read(read) == 2);
        CHECK(results[0] == 22 && results[1] == 11);
        POST(fi_readv(a->ep, split(in, LONG), NULL, PARTS, PEER, 0, KEY + 1, NULL));
        UNTIL(fi_cntr_read(read) == 3);
        CHECK(holds(in, LONG, 1));
        if (a->tx) EXPECT_NOTHING(a->tx);
    }
}

TEST(a_failure_counts_as_an_error_and_ends_a_wait) {
    FOR(int, queues, NO_QUEUE, TWO_QUEUES) {
        a = PREPARED(.queues = queues, .wait = FI_WAIT_UNSPEC);
        struct fid_cntr *written = count(a, FI_WRITE), *received = count(a, FI_RECV);
        pair(a, PREPARED(.progress = FI_PROGRESS_AUTO));
        POST(fi_write(a->ep, "", 1, NULL, PEER, 0, 404, ID(1)));
        EQUAL(fi_cntr_wait(written, 1, -1), -FI_EAVAIL);
        CHECK(fi_cntr_read(written) == 0 && fi_cntr_readerr(written) == 1);
        EQUAL(fi_cntr_wait(written, 1, 1), -FI_ETIMEDOUT);
        if (a->tx) EXPECT_ERROR(a->tx, ID(1), FI_RMA | FI_WRITE, FI_EKEYREJECTED);
        POST(fi_recv(a->ep, NULL, 0, NULL, ANY, ID(2)));
        OK(fi_cancel(&a->ep->fid, ID(2)));
        CHECK(fi_cntr_readerr(received) == 1 && fi_cntr_read(received) == 0);
    }
}

TEST(the_program_can_set_and_add) {
    PAIR();
    struct fid_cntr *sent = count(a, FI_SEND);
    pass(a, PEER, b);
    OK(fi_cntr_add(sent, 10));
    OK(fi_cntr_adderr(sent, 3));
    CHECK(fi_cntr_read(sent) == 11 && fi_cntr_readerr(sent) == 3);
    FOR(uint64_t, value, 0, UINT64_MAX - 1, 5) {
        OK(fi_cntr_set(sent, value));
        OK(fi_cntr_seterr(sent, value));
        pass(a, PEER, b);
        CHECK(fi_cntr_read(sent) == value + 1 && fi_cntr_readerr(sent) == value);
    }
}

TEST(one_counter_sums_several_endpoints_and_outlasts_them) {
    PAIR();
    Node *sibling = open_sibling(a);
    struct fid_cntr *sent = count(a, FI_SEND);
    OK(fi_ep_bind(sibling->ep, &sent->fid, FI_SEND));
    CHECK(fi_ep_bind(a->ep, &open_counter(a)->fid, FI_SEND) < 0);
    pass(a, PEER, b), pass(sibling, PEER, b);
    CLOSE(sibling->ep);
    pass(a, PEER, b);
    EQUAL(fi_cntr_read(sent), 3);
}
