// Closing objects, and peers that close or are killed. The runner checks that nothing is left afterwards.
#include "harness.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { KEY = 7 };

TEST(an_object_that_is_in_use_stays_open) {
    enum { FABRIC, DOMAIN, EVENTS, VECTOR, QUEUE, COUNTER, REGION, ENDPOINT, OBJECTS };
    static const int USERS[OBJECTS] = {
        [FABRIC] = 1 << DOMAIN | 1 << EVENTS,
        [DOMAIN] = 1 << VECTOR | 1 << QUEUE | 1 << COUNTER | 1 << REGION | 1 << ENDPOINT,
        [EVENTS] = 1 << ENDPOINT, [VECTOR] = 1 << ENDPOINT, [QUEUE] = 1 << ENDPOINT, [COUNTER] = 1 << ENDPOINT,
    };
    for (unsigned seed = 0; seed < 20; seed++) {
        a = PREPARED(.queues = ONE_QUEUE, .wait = FI_WAIT_FD,
                     .progress = seed % 2 ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL);
        struct fid *objects[] = {&a->fabric->fid, &a->domain->fid, &open_events(a, 0)->fid, &a->av->fid, &a->tx->fid,
                                 &count(a, FI_SEND)->fid, &expose(a, "", 1, FI_REMOTE_READ, KEY)->fid, &a->ep->fid};
        OK(fi_ep_bind(a->ep, objects[EVENTS], 0));
        OK(fi_enable(a->ep));
        fi_trywait(a->fabric, objects + QUEUE, 2);
        pass(a, insert(a, name_of(a->ep)), a);
        for (unsigned open = (1 << OBJECTS) - 1, state = seed; open;) {
            int i = rand_r(&state) % OBJECTS;
            if (!(open & 1 << i)) continue;
            note("seed", seed), note("object", i);
            EQUAL(try_close(objects[i]), open & USERS[i] ? -FI_EBUSY : 0);
            if (!(open & USERS[i])) open &= ~(1 << i);
        }
    }
}

TEST(a_message_outlives_a_sender_that_was_never_addressed) {
    PAIR(.more_caps = FI_DIRECTED_RECV);
    POST(send_with(a->ep, pattern(8, 1), 8, TAG, ID(1), FI_DELIVERY_COMPLETE));
    EXPECT(a->tx, ID(1), SENT);
    CLOSE(a->ep);
    settle();
    void *in = blank(8);
    POST(fi_trecv(b->ep, in, 8, NULL, PEER, TAG, 0, ID(2)));
    EXPECT(b->rx, ID(2), RECEIVED, .len = 8, .tag = TAG);
    CHECK(holds(in, 8, 1));
}

TEST(a_forked_child_can_close_what_it_inherits_and_disturbs_nothing) {
    PAIR(.progress = FI_PROGRESS_AUTO);
    for (int round = 0, status; round < 10; round++) {
        pass(a, PEER, b);
        pid_t child = fork();
        if (!child) _exit(fi_close(&a->ep->fid) || fi_close(&b->ep->fid) || fi_close(&a->domain->fid));
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    pass(b, PEER, a);
}

TEST(closing_drops_what_is_pending_with_no_entry) {
    PAIR();
    warm_up();
    void *in = blank(LONG), *out = pattern(LONG, 1), *late = blank(LONG);
    POST(receive_with(a->ep, in, LONG, TAG, NULL, 0));
    POST(send_with(a->ep, out, LONG, TAG, NULL, 0));
    settle();
    CLOSE(a->ep);
    memset(out, 0, LONG);
    fi_tinject(b->ep, "", 1, PEER, TAG);
    POST(receive_with(b->ep, late, LONG, TAG, NULL, 0));
    EXPECT_NOTHING(a->tx);
    EXPECT_NOTHING(a->rx);
    CHECK(is_blank(in, LONG) && is_blank(late, LONG));
}

TEST(closing_delivers_what_has_completed) {
    setenv("FI_FLITWIRE_LINGER", "20s", true);
    pair(PREPARED(), PREPARED(.progress = FI_PROGRESS_AUTO));
    for (int i = 0; i < 10; i++) POST(fi_tsend(a->ep, pattern(1000, i), 1000, NULL, PEER, i, NULL));
    for (int i = 0; i < 10; i++) EXPECT(a->tx, NULL, SENT);
    CLOSE(a->ep);
    for (int i = 0; i < 10; i++) {
        void *in = blank(1000);
        POST(receive_with(b->ep, in, 1000, i, NULL, 0));
        EXPECT(b->rx, NULL, RECEIVED, .len = 1000, .tag = i);
        CHECK(holds(in, 1000, i));
    }
}

// Opens `a` with another process as its PEER, which has exchanged a message with it and then stopped polling.
static pid_t start_peer(Options options) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    pid_t child = fork();
    if (!child) prctl(PR_SET_PDEATHSIG, SIGKILL);
    a = open_node(options);
    Name name = name_of(a->ep);
    CHECK(write(ends[!child], &name, sizeof name) > 0 && read(ends[!child], &name, sizeof name) > 0);
    insert(a, name);
    POST(receive_with(a->ep, NULL, 0, 0, NULL, 0));
    POST(fi_tinject(a->ep, NULL, 0, PEER, 0));
    EXPECT(a->rx, NULL, RECEIVED);
    if (!child) EQUAL(write(ends[1], "", 1), 1), pause();
    UNTIL(recv(ends[0], &name, 1, MSG_DONTWAIT) == 1);
    close(ends[0]), close(ends[1]);
    return child;
}

static void end(pid_t child) { CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child); }

TEST(a_killed_peer_fails_what_waits_for_it_and_nothing_else) {
    pid_t peer = start_peer((Options){.more_caps = FI_DIRECTED_RECV, .wait = FI_WAIT_UNSPEC, .queues = ONE_QUEUE});
    uint64_t flags[] = {RECEIVED, SENT, FI_RMA | FI_READ, FI_ATOMIC | FI_READ}, result, seen = 0;
    POST(receive_with(a->ep, blank(8), 8, TAG, ID(0), 0));
    POST(send_with(a->ep, blank(LONG), LONG, TAG, ID(1), 0));
    POST(fi_read(a->ep, blank(8), 8, NULL, PEER, 0, KEY, ID(2)));
    POST(fi_fetch_atomic(a->ep, NULL, 1, NULL, &result, NULL, PEER, 0, KEY, FI_UINT64, FI_ATOMIC_READ, ID(3)));
    POST(fi_trecv(a->ep, NULL, 0, NULL, ANY, 1, 0, ID(4)));
    end(peer);
    for (size_t i = 0; i < LENGTH(flags); i++) {
        struct fi_cq_err_entry error = {0};
        EQUAL(fi_cq_sread(a->tx, &(Entry){0}, 1, NULL, 1000 * PATIENCE), -FI_EAVAIL);
        EQUAL(fi_cq_readerr(a->tx, &error, 0), 1);
        uintptr_t id = (uintptr_t)error.op_context;
        CHECK(id < LENGTH(flags) && error.flags == flags[id]);
        EQUAL(error.err, FI_ECONNRESET);
        CHECK(strstr(fi_cq_strerror(a->tx, error.prov_errno, error.err_data, NULL, 0), "peer") && has_logged("peer 0"));
        seen |= 1 << id;
    }
    EQUAL(seen, 15);
    EQUAL(fi_tinject(a->ep, NULL, 0, PEER, 0), -FI_ECONNRESET);

    OK(fi_av_remove(a->av, &(fi_addr_t){PEER}, 1, 0));
    pair(a, PREPARED());
    POST(fi_tinject(b->ep, NULL, 0, PEER, 1));
    EXPECT(a->rx, ID(4), RECEIVED, .tag = 1);
    warm_up();
}

TEST(a_send_to_a_peer_that_has_gone_fails) {
    PAIR();
    CLOSE(b->ep);
    ssize_t outcome = RETRIED(send_with(a->ep, NULL, 0, TAG, NULL, FI_TRANSMIT_COMPLETE));
    CHECK(outcome < 0 || RETRIED(fi_cq_read(a->tx, &(Entry){0}, 1)) == -FI_EAVAIL);
}
