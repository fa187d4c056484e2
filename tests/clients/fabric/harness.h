// What the topics share: endpoints in one process, waiting for their completions, and buffers that can be checked.
#pragma once

#include "runner.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define API FI_VERSION(1, 17)
// An operation's context.
#define ID(number) ((void *)(uintptr_t)(number))
#define ANY FI_ADDR_UNSPEC
#define DATA 0xfedcba9876543210
#define TAG 0x8123456789abcdef
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

// LONG is past what a receiver stores, so such a send waits for its receive. PATIENCE is in seconds.
enum { LONG = 300001, PATIENCE = 20, NAME_ROOM = 256, MOST_PARTS = 64 };
// Both sides of the sizes at which the engine changes its way of sending.
#define SIZES 0, 1, 33, 4096, 4097, 70001, LONG

// Zero is the default of each: a reliable endpoint for all four kinds of transfer, with a tagged queue for each side.
typedef struct {
    uint32_t api;
    enum fi_ep_type type;
    uint64_t caps, more_caps, transmit_flags, receive_flags, order;
    size_t contexts, parts;
    enum fi_threading threading;
    enum fi_progress progress;
    int mr_mode;
    enum fi_av_type av_type;
    enum fi_cq_format format;
    enum fi_wait_obj wait;
    // FI_TRANSMIT, FI_RECV or both: the sides whose completions are selective.
    uint64_t selective;
    enum { TWO_QUEUES, ONE_QUEUE, NO_QUEUE } queues;
} Options;

typedef struct {
    Options options;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *tx, *rx;
    struct fid_ep *ep;
} Node;

typedef struct {
    size_t length;
    char bytes[NAME_ROOM];
} Name;

struct fi_info *hints_for(Options options);
// The answer of fi_getinfo, or null if it has none. It frees the hints.
struct fi_info *offers(uint32_t api, const char *node, const char *service, uint64_t flags, struct fi_info *hints);

// Each of these goes further than the one before: up to the vector and queues; a bound endpoint; an enabled one.
Node *open_domain(Options options);
Node *prepare_node(Options options);
Node *open_node(Options options);
#define NODE(...) open_node((Options){__VA_ARGS__})
// Another enabled endpoint with the same domain, vector and queues.
Node *open_sibling(Node *node);
void add_endpoint(Node *node);
struct fid_cq *open_queue(Node *node);
struct fid_cntr *open_counter(Node *node);
struct fid_eq *open_events(Node *node, uint64_t flags);
// A new counter, bound to the endpoint.
struct fid_cntr *count(Node *node, uint64_t flags);
struct fid_mr *expose(Node *node, void *bytes, size_t size, uint64_t access, uint64_t key);

Name name_of(struct fid_ep *endpoint);
fi_addr_t insert(Node *node, Name name);

// Most tests have `a` send to `b`. Each knows the other as PEER.
extern Node *a, *b;
enum { PEER = 0 };
// Enables both, and introduces them.
void pair(Node *first, Node *second);
#define PREPARED(...) prepare_node((Options){__VA_ARGS__})
#define PAIR(...) pair(PREPARED(__VA_ARGS__), PREPARED(__VA_ARGS__))
// Passes a message each way, so that the connection is open.
void warm_up(void);

// What is kept is closed when the test ends, unless CLOSE has closed it.
void keep(struct fid *object);
int try_close(struct fid *object);
#define OPEN(object, call) (OK(call), keep(&(object)->fid))
#define CLOSE(object) OK(try_close(&(object)->fid))
void close_all(void);

// Polls every queue and counter that is kept, and takes nothing from them.
void progress(void);
// Leaves an object out of that from now on.
void neglect(struct fid *object);
// Long enough for what should not happen to show itself.
void settle(void);
#define UNTIL(condition)                                              \
    for (double deadline = seconds() + PATIENCE; !(condition); progress()) \
        if (seconds() > deadline) fail(HERE, "still not %s", #condition)
// The result of a call, once that is not -FI_EAGAIN.
#define RETRIED(call)                            \
    ({                                           \
        ssize_t retried;                         \
        UNTIL((retried = (call)) != -FI_EAGAIN); \
        retried;                                 \
    })
#define POST(call) check_equal(HERE, #call, RETRIED(call), 0)

// fi_tsendmsg, fi_trecvmsg and fi_writemsg for one buffer, with PEER, and DATA if the flags ask for it.
ssize_t send_with(struct fid_ep *from, void *bytes, size_t size, uint64_t tag, void *context, uint64_t flags);
ssize_t receive_with(struct fid_ep *at, void *bytes, size_t size, uint64_t tag, void *context, uint64_t flags);
ssize_t write_with(struct fid_ep *from, void *bytes, size_t size, uint64_t key, void *context, uint64_t flags);
// Passes a tagged message, and gives its source as the receiver sees it.
fi_addr_t pass(Node *from, fi_addr_t to, Node *receiver);

typedef struct fi_cq_tagged_entry Entry;
// EXPECT(queue, context, flags, .len = ...) waits for the next entry, checks each field that the manual gives a
// meaning with those flags, and gives its source.
#define EXPECT(queue, ...) expect(HERE, queue, (Entry){.op_context = __VA_ARGS__})
fi_addr_t expect(const char *place, struct fid_cq *queue, Entry wanted);
#define EXPECT_ERROR(queue, context, flags, number) expect_error(HERE, queue, context, flags, number)
struct fi_cq_err_entry expect_error(const char *place, struct fid_cq *queue, void *context, uint64_t flags, int number);
#define EXPECT_NOTHING(queue) (settle(), EQUAL(fi_cq_read(queue, &(Entry){0}, 1), -FI_EAGAIN))
#define SENT (FI_SEND | FI_TAGGED)
#define RECEIVED (FI_RECV | FI_TAGGED)

// Buffers last until the test ends, and have a few blank bytes after them.
void *blank(size_t size);
void *pattern(size_t size, int seed);
// Whether the bytes are that pattern, and the next few are blank.
bool holds(const void *bytes, size_t size, int seed);
bool is_blank(const void *bytes, size_t size);
// The buffer in PARTS uneven parts, of which one is empty.
enum { PARTS = 4 };
struct iovec *split(void *bytes, size_t size);

// Runs the function in a new thread, and waits for one.
pthread_t start(void *(*run)(void *), void *argument);
void *finish(pthread_t thread);
