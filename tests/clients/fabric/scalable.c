// Scalable endpoints: one address, and a queue for each context.
#include "harness.h"

#include <poll.h>

enum { CONTEXTS = 3, BITS = 4, KEY = 7 };

// Each context is a node that has the one side.
typedef struct {
    Node *whole, senders[CONTEXTS], receivers[CONTEXTS];
} Scalable;

static Node open_context(Node *whole, int index, uint64_t side) {
    Node node = *whole;
    node.tx = node.rx = open_queue(whole);
    OPEN(node.ep, side == FI_RECV ? fi_rx_context(whole->ep, index, NULL, &node.ep, NULL)
                                  : fi_tx_context(whole->ep, index, NULL, &node.ep, NULL));
    OK(fi_ep_bind(node.ep, &node.tx->fid, side));
    OK(fi_enable(node.ep));
    return node;
}

static Scalable open_scalable(void) {
    Options options = {.contexts = CONTEXTS, .queues = NO_QUEUE, .wait = FI_WAIT_FD,
                       .more_caps = FI_NAMED_RX_CTX | FI_SOURCE | FI_DIRECTED_RECV};
    Scalable it = {.whole = open_domain(options)};
    OPEN(it.whole->ep, fi_scalable_ep(it.whole->domain, it.whole->info, &it.whole->ep, NULL));
    OK(fi_scalable_ep_bind(it.whole->ep, &it.whole->av->fid, 0));
    for (int i = 0; i < CONTEXTS; i++)
        it.senders[i] = open_context(it.whole, i, FI_TRANSMIT), it.receivers[i] = open_context(it.whole, i, FI_RECV);
    OK(fi_enable(it.whole->ep));
    return it;
}

static Scalable near, far;

static void open_both(void) {
    near = open_scalable(), far = open_scalable();
    insert(near.whole, name_of(far.whole->ep)), insert(far.whole, name_of(near.whole->ep));
}

static fi_addr_t context(int index) { return fi_rx_addr(PEER, index, BITS); }

TEST(each_context_reaches_each_other) {
    open_both();
    fi_addr_t own = insert(near.whole, name_of(near.whole->ep));
    FOR(int, from, 0, 1, 2) FOR(int, to, 2, 1, 0) {
        EQUAL(pass(&near.senders[from], context(to), &far.receivers[to]), PEER);
        EQUAL(pass(&near.senders[from], fi_rx_addr(own, to, BITS), &near.receivers[to]), own);
    }
}

TEST(a_context_has_its_own_completions_and_directed_receives) {
    open_both();
    void *in = blank(LONG);
    FOR(int, from, 1, 2) POST(fi_trecv(far.receivers[1].ep, in, LONG, NULL, context(from), TAG, 0, ID(from)));
    POST(fi_tsend(near.senders[2].ep, pattern(LONG, 1), LONG, NULL, context(1), TAG, ID(3)));
    EXPECT(far.receivers[1].rx, ID(2), RECEIVED, .len = LONG, .tag = TAG);
    CHECK(holds(in, LONG, 1));
    EXPECT_NOTHING(near.receivers[2].rx);
    EXPECT(near.senders[2].tx, ID(3), SENT);
}

TEST(a_region_is_reached_through_any_context) {
    open_both();
    void *target = blank(8);
    expose(far.whole, target, 8, REMOTE_ACCESS, KEY);
    FOR(int, to, 0, 1, 2) {
        POST(fi_inject_writedata(near.senders[1].ep, pattern(8, to), 8, to, context(to), 0, KEY));
        EXPECT(far.receivers[to].rx, NULL, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, .len = 8, .data = to);
        CHECK(holds(target, 8, to));
    }
}

TEST(it_talks_to_a_plain_endpoint) {
    near = open_scalable(), b = NODE(.more_caps = FI_SOURCE);
    insert(near.whole, name_of(b->ep)), insert(b, name_of(near.whole->ep));
    EQUAL(pass(&near.senders[2], PEER, b), PEER);
    pass(b, PEER, &near.receivers[0]);
}

TEST(contexts_open_once_and_close_first) {
    open_both();
    struct fid_ep *other;
    FOR(int, index, -1, 0, CONTEXTS) {
        CHECK(fi_tx_context(near.whole->ep, index, NULL, &other, NULL) < 0);
        CHECK(fi_rx_context(near.whole->ep, index, NULL, &other, NULL) < 0);
    }
    CHECK(fi_tx_context(NODE()->ep, 0, NULL, &other, NULL) < 0);
    EQUAL(try_close(&near.whole->ep->fid), -FI_EBUSY);
    CLOSE(near.senders[1].ep);
    near.senders[1] = open_context(near.whole, 1, FI_TRANSMIT);
    pass(&near.senders[1], context(1), &far.receivers[1]);
}

TEST(a_context_reports_the_attributes_that_it_has) {
    near = open_scalable();
    CLOSE(near.senders[0].ep), CLOSE(near.receivers[0].ep);
    struct fid_ep *ep;
    struct fi_tx_attr *most = near.whole->info->tx_attr, transmit = {.inject_size = most->inject_size + 1};
    struct fi_rx_attr receive = {.op_flags = FI_COMPLETION};
    EQUAL(fi_tx_context(near.whole->ep, 0, &transmit, &ep, NULL), -FI_EINVAL);
    transmit.inject_size = 1;
    OPEN(ep, fi_tx_context(near.whole->ep, 0, &transmit, &ep, NULL));
    CHECK(transmit.inject_size == most->inject_size && transmit.size == most->size && transmit.caps == most->caps);
    OPEN(ep, fi_rx_context(near.whole->ep, 0, &receive, &ep, NULL));
    CHECK(receive.size == near.whole->info->rx_attr->size && receive.op_flags == FI_COMPLETION);
}

TEST(a_closed_receive_context_leaves_its_buffers_alone) {
    open_both();
    void *in = blank(8);
    POST(fi_trecv(far.receivers[1].ep, in, 8, NULL, ANY, TAG, 0, ID(1)));
    CLOSE(far.receivers[1].ep);
    POST(fi_tsend(near.senders[0].ep, "message", 8, NULL, context(1), TAG, NULL));
    settle();
    CHECK(is_blank(in, 8));
    far.receivers[1] = open_context(far.whole, 1, FI_RECV);
    EXPECT_NOTHING(far.receivers[1].rx);
    pass(&far.senders[1], context(0), &near.receivers[0]);
}

TEST(a_closed_transmit_context_leaves_its_buffers_alone) {
    open_both();
    void *out = pattern(LONG, 1), *in = blank(LONG);
    pass(&near.senders[1], context(1), &far.receivers[1]);
    POST(fi_tsend(near.senders[1].ep, out, LONG, NULL, context(1), TAG, NULL));
    settle();
    CLOSE(near.senders[1].ep);
    memset(out, 0, LONG);
    POST(fi_trecv(far.receivers[1].ep, in, LONG, NULL, ANY, TAG, 0, NULL));
    settle(), settle();
    // The receive may fail, or find no message.
    CHECK(fi_cq_read(far.receivers[1].rx, &(Entry){0}, 1) < 0 || holds(in, LONG, 1));
}

TEST(a_region_closed_before_its_endpoint_is_left_alone_while_that_lingers) {
    enum { SIZE = 16 << 20 };
    setenv("FI_FLITWIRE_LINGER", "20s", true);
    setenv("FI_FLITWIRE_CROSS_MEMORY", "off", true);
    a = NODE(.progress = FI_PROGRESS_AUTO), far = open_scalable();
    char *bytes = memset(blank(SIZE), 1, SIZE), *in = blank(SIZE);
    struct fid_mr *region = expose(far.whole, bytes, SIZE, FI_REMOTE_READ, KEY);
    POST(fi_read(a->ep, in, SIZE, NULL, insert(a, name_of(far.whole->ep)), 0, KEY, NULL));
    UNTIL(*(volatile char *)in == 1);
    FOR(int, i, 0, 1, 2) CLOSE(far.senders[i].ep), CLOSE(far.receivers[i].ep);
    CLOSE(region);
    memset(bytes, 2, SIZE);
    CLOSE(far.whole->ep);
    RETRIED(fi_cq_read(a->tx, &(Entry){0}, 1));
    CHECK(!memchr(in, 2, SIZE));
}

TEST(a_closed_context_does_not_keep_a_descriptor_readable) {
    open_both();
    Node *receiver = &far.receivers[1];
    struct fid *objects[] = {&receiver->rx->fid, &count(receiver, FI_RECV)->fid};
    pass(&near.senders[0], context(1), receiver);
    UNTIL(fi_trywait(receiver->fabric, objects, 2) == 0);
    CLOSE(receiver->ep);
    OK(fi_trywait(receiver->fabric, objects, 2));
    OK(fi_tinject(near.senders[0].ep, NULL, 0, context(1), TAG));
    struct pollfd descriptors[] = {{.events = POLLIN}, {.events = POLLIN}};
    FOR(int, i, 0, 1) OK(fi_control(objects[i], FI_GETWAIT, &descriptors[i].fd));
    EQUAL(poll(descriptors, 2, 20), 0);
}

TEST(a_send_to_a_context_that_is_not_there_fails) {
    open_both();
    ssize_t outcome = RETRIED(fi_tinject(near.senders[0].ep, NULL, 0, context(CONTEXTS), TAG));
    CHECK(outcome < 0);
}
