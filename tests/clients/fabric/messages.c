// fi_msg(3) and fi_tagged(3): every form of send and receive, matching, truncation and datagrams.
#include "harness.h"

typedef enum { PLAIN, VECTOR, DESCRIBED, INJECT, WITH_DATA, DESCRIBED_WITH_DATA, INJECT_WITH_DATA } Form;

static ssize_t send_as(uint64_t kind, Form form, void *bytes, size_t size) {
    struct fid_ep *ep = a->ep;
    struct iovec *parts = split(bytes, size);
    bool tagged = kind == FI_TAGGED;
    uint64_t flags = form == DESCRIBED_WITH_DATA ? FI_REMOTE_CQ_DATA : 0;
    switch (form) {
    case PLAIN:
        return tagged ? fi_tsend(ep, bytes, size, NULL, PEER, TAG, ID(1)) : fi_send(ep, bytes, size, NULL, PEER, ID(1));
    case VECTOR:
        return tagged ? fi_tsendv(ep, parts, NULL, PARTS, PEER, TAG, ID(1))
                      : fi_sendv(ep, parts, NULL, PARTS, PEER, ID(1));
    case INJECT:
        return tagged ? fi_tinject(ep, bytes, size, PEER, TAG) : fi_inject(ep, bytes, size, PEER);
    case WITH_DATA:
        return tagged ? fi_tsenddata(ep, bytes, size, NULL, DATA, PEER, TAG, ID(1))
                      : fi_senddata(ep, bytes, size, NULL, DATA, PEER, ID(1));
    case INJECT_WITH_DATA:
        return tagged ? fi_tinjectdata(ep, bytes, size, DATA, PEER, TAG) : fi_injectdata(ep, bytes, size, DATA, PEER);
    default:
        return tagged ? fi_tsendmsg(ep, &(struct fi_msg_tagged){parts, NULL, PARTS, PEER, TAG, 0, ID(1), DATA}, flags)
                      : fi_sendmsg(ep, &(struct fi_msg){parts, NULL, PARTS, PEER, ID(1), DATA}, flags);
    }
}

static ssize_t receive_as(uint64_t kind, Form form, void *bytes, size_t size) {
    struct fid_ep *ep = b->ep;
    struct iovec *parts = split(bytes, size);
    bool tagged = kind == FI_TAGGED;
    switch (form) {
    case PLAIN:
        return tagged ? fi_trecv(ep, bytes, size, NULL, ANY, TAG, 0, ID(2))
                      : fi_recv(ep, bytes, size, NULL, ANY, ID(2));
    case VECTOR:
        return tagged ? fi_trecvv(ep, parts, NULL, PARTS, ANY, TAG, 0, ID(2))
                      : fi_recvv(ep, parts, NULL, PARTS, ANY, ID(2));
    default:
        return tagged ? fi_trecvmsg(ep, &(struct fi_msg_tagged){parts, NULL, PARTS, ANY, TAG, 0, ID(2), 0}, 0)
                      : fi_recvmsg(ep, &(struct fi_msg){parts, NULL, PARTS, ANY, ID(2), 0}, 0);
    }
}

static void pass_in_every_form(size_t size) {
    FOR(uint64_t, kind, FI_MSG, FI_TAGGED)
    FOR(Form, form, PLAIN, VECTOR, DESCRIBED, INJECT, WITH_DATA, DESCRIBED_WITH_DATA, INJECT_WITH_DATA)
    FOR(Form, receive_form, PLAIN, VECTOR, DESCRIBED) {
        bool injects = form == INJECT || form == INJECT_WITH_DATA, comes_first = (form + receive_form) % 2;
        if (injects && size > a->info->tx_attr->inject_size) continue;
        void *out = pattern(size, form), *in = blank(size + 5);
        if (!comes_first) POST(receive_as(kind, receive_form, in, size + 5));
        POST(send_as(kind, form, out, size));
        if (injects) memset(out, 0, size);
        for (int i = 0; i < 5; i++) progress();
        if (comes_first) POST(receive_as(kind, receive_form, in, size + 5));
        uint64_t flags = FI_RECV | kind | (form >= WITH_DATA ? FI_REMOTE_CQ_DATA : 0);
        EXPECT(b->rx, ID(2), flags, .len = size, .data = DATA, .tag = TAG);
        if (!injects) EXPECT(a->tx, ID(1), FI_SEND | kind);
        CHECK(holds(in, size, form));
    }
}

TEST(every_form) {
    PAIR();
    FOR(size_t, size, SIZES) pass_in_every_form(size);
    EXPECT_NOTHING(a->tx);
    EXPECT_NOTHING(b->rx);
}

TEST(datagrams_in_every_form_up_to_the_greatest_size) {
    PAIR(.type = FI_EP_DGRAM, .caps = FI_MSG | FI_TAGGED);
    size_t most = a->info->ep_attr->max_msg_size;
    FOR(size_t, size, 0, 1, a->info->tx_attr->inject_size, most) pass_in_every_form(size);
    POST(fi_send(a->ep, blank(LONG), LONG, NULL, PEER, ID(1)));
    EXPECT_ERROR(a->tx, ID(1), FI_SEND | FI_MSG, FI_EMSGSIZE);
    EQUAL(fi_write(a->ep, "", 1, NULL, PEER, 0, 0, NULL), -FI_EOPNOTSUPP);
}

TEST(a_datagram_is_transmitted_with_no_answer) {
    PAIR(.type = FI_EP_DGRAM, .caps = FI_TAGGED, .transmit_flags = FI_TRANSMIT_COMPLETE);
    warm_up();
    neglect(&b->tx->fid), neglect(&b->rx->fid);
    POST(fi_tsend(a->ep, "", 1, NULL, PEER, TAG, ID(1)));
    EXPECT(a->tx, ID(1), SENT);
}

TEST(an_empty_message_needs_no_buffer) {
    PAIR();
    POST(fi_recv(b->ep, NULL, 0, NULL, ANY, ID(1)));
    POST(fi_recvv(b->ep, NULL, NULL, 0, ANY, ID(2)));
    POST(fi_recvmsg(b->ep, &(struct fi_msg){.addr = ANY, .context = ID(3)}, 0));
    POST(fi_inject(a->ep, NULL, 0, PEER));
    POST(fi_send(a->ep, NULL, 0, NULL, PEER, ID(2)));
    POST(fi_sendv(a->ep, NULL, NULL, 0, PEER, ID(3)));
    FOR(int, id, 1, 2, 3) EXPECT(b->rx, ID(id), FI_RECV | FI_MSG, .len = 0);
    FOR(int, id, 2, 3) EXPECT(a->tx, ID(id), FI_SEND | FI_MSG);
}

TEST(a_vector_has_up_to_iov_limit_parts) {
    PAIR(.parts = MOST_PARTS);
    size_t parts = a->info->tx_attr->iov_limit;
    EQUAL(b->info->rx_attr->iov_limit, parts);
    char *out = pattern(parts, 1), *in = blank(parts);
    struct iovec backwards_out[parts + 1], backwards_in[parts + 1];
    for (size_t i = 0; i <= parts; i++) {
        backwards_out[i] = (struct iovec){out + parts - 1 - i % parts, 1};
        backwards_in[i] = (struct iovec){in + parts - 1 - i % parts, 1};
    }
    EQUAL(fi_recvv(b->ep, backwards_in, NULL, parts + 1, ANY, NULL), -FI_EINVAL);
    EQUAL(fi_sendv(a->ep, backwards_out, NULL, parts + 1, PEER, NULL), -FI_EINVAL);
    POST(fi_recvv(b->ep, backwards_in, NULL, parts, ANY, ID(1)));
    POST(fi_sendv(a->ep, backwards_out, NULL, parts, PEER, NULL));
    // Without FI_ASYNC_IOV the arrays are the program's again at once.
    memset(backwards_in, 0, sizeof backwards_in), memset(backwards_out, 0, sizeof backwards_out);
    EXPECT(b->rx, ID(1), FI_RECV | FI_MSG, .len = parts);
    CHECK(holds(in, parts, 1));
}

TEST(tags_match_but_for_ignored_bits_and_never_an_untagged_message) {
    PAIR();
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0x1f, 0x0f, ID(1)));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0, ~0ul, ID(2)));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0, ~0ul, ID(3)));
    POST(fi_inject(a->ep, NULL, 0, PEER));
    FOR(uint64_t, tag, ~0ul, 0x12) POST(fi_tinject(a->ep, NULL, 0, PEER, tag));
    EXPECT(b->rx, ID(2), RECEIVED, .tag = ~0ul);
    EXPECT(b->rx, ID(1), RECEIVED, .tag = 0x12);
    EXPECT_NOTHING(b->rx);
    POST(fi_recv(b->ep, NULL, 0, NULL, ANY, ID(4)));
    EXPECT(b->rx, ID(4), FI_RECV | FI_MSG);
}

TEST(messages_match_in_the_order_sent) {
    PAIR(.order = FI_ORDER_SAS);
    size_t sizes[] = {LONG, 1, 70001, 2, 4097, 3};
    void *in[LENGTH(sizes)];
    for (size_t i = 0; i < LENGTH(sizes); i++)
        POST(send_as(FI_TAGGED, i == 1 ? INJECT : i % 2 ? VECTOR : PLAIN, pattern(sizes[i], i), sizes[i]));
    for (size_t i = 0; i < LENGTH(sizes); i++) POST(receive_as(FI_TAGGED, PLAIN, in[i] = blank(LONG), LONG));
    for (size_t i = 0; i < LENGTH(sizes); i++) EQUAL(RETRIED(fi_cq_read(b->rx, &(Entry){0}, 1)), 1);
    for (size_t i = 0; i < LENGTH(sizes); i++) CHECK(holds(in[i], sizes[i], i));
}

TEST(a_source_counts_only_with_directed_receives) {
    FOR(uint64_t, caps, 0, FI_DIRECTED_RECV) {
        PAIR(.more_caps = caps);
        Node *third = NODE();
        fi_addr_t other = insert(b, name_of(third->ep));
        POST(fi_trecv(b->ep, NULL, 0, NULL, other, 0, ~0ul, ID(1)));
        POST(fi_tinject(a->ep, NULL, 0, PEER, 1));
        if (caps) {
            EXPECT_NOTHING(b->rx);
            POST(fi_tinject(third->ep, NULL, 0, insert(third, name_of(b->ep)), 2));
        }
        EXPECT(b->rx, ID(1), RECEIVED, .tag = caps ? 2 : 1);
    }
}

TEST(an_endpoint_reaches_itself) {
    a = NODE(.more_caps = FI_SOURCE | FI_DIRECTED_RECV);
    EQUAL(insert(a, name_of(a->ep)), PEER);
    b = a;
    FOR(size_t, size, 8, LONG) pass_in_every_form(size);
    EQUAL(pass(a, PEER, a), PEER);
}

TEST(truncation_is_an_error_of_the_receive_alone) {
    PAIR();
    FOR(uint64_t, kind, FI_MSG, FI_TAGGED) FOR(Form, form, PLAIN, VECTOR) FOR(size_t, size, 1, 33, 70001, LONG) {
        size_t room = size / 2;
        void *in = blank(room);
        POST(receive_as(kind, form, in, room));
        POST(send_as(kind, WITH_DATA, pattern(size, 1), size));
        struct fi_cq_err_entry error = EXPECT_ERROR(b->rx, ID(2), FI_RECV | kind | FI_REMOTE_CQ_DATA, FI_ETRUNC);
        CHECK(error.len == room && error.olen == size - room && error.data == DATA && holds(in, room, 1));
        CHECK(kind == FI_MSG || error.tag == TAG);
        EXPECT(a->tx, ID(1), FI_SEND | kind);
    }
}

TEST(eagain_clears_with_progress_and_loses_nothing) {
    setenv("FI_FLITWIRE_MAX_OPERATIONS", "64", true);
    setenv("FI_FLITWIRE_UNEXPECTED_MESSAGES", "16", true);
    FOR(int, injects, true, false) {
        PAIR();
        warm_up();
        uint64_t sent = 0, in;
#define SEND_NEXT() \
    (injects ? fi_tinject(a->ep, &sent, 8, PEER, sent) : send_with(a->ep, &sent, 8, sent, NULL, FI_INJECT))
        ssize_t outcome;
        while ((outcome = SEND_NEXT()) == 0) CHECK(++sent < 100000);
        EQUAL(outcome, -FI_EAGAIN);
        for (uint64_t received = 0, total = sent + 500; received < total; received++) {
            POST(fi_trecv(b->ep, &in, 8, NULL, ANY, 0, ~0ul, NULL));
            UNTIL((fi_cq_read(a->tx, &(Entry){0}, 1), sent += sent < total && SEND_NEXT() == 0, sent > received));
            EXPECT(b->rx, NULL, RECEIVED, .len = 8, .tag = received);
            EQUAL(in, received);
        }
    }
}

TEST(as_many_operations_can_be_pending_as_the_attributes_say) {
    FOR(int, is_limited, false, true) {
        if (is_limited) setenv("FI_FLITWIRE_MAX_OPERATIONS", "1k", true);
        PAIR();
        for (size_t i = 0; i < a->info->rx_attr->size; i++) OK(fi_trecv(a->ep, NULL, 0, NULL, ANY, i, 0, NULL));
        for (size_t i = 0; i < a->info->tx_attr->size; i++) OK(send_with(a->ep, NULL, 0, i, NULL, FI_MATCH_COMPLETE));
        close_all();
    }
}
