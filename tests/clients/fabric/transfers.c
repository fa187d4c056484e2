// Short forms of the calls that take a struct, and checking completions and bytes.
#include "harness.h"

enum { BLANK = 0xff, SPARE = 8 };

ssize_t send_with(struct fid_ep *from, void *bytes, size_t size, uint64_t tag, void *context, uint64_t flags) {
    struct fi_msg_tagged message = {&(struct iovec){bytes, size}, NULL, 1, PEER, tag, 0, context, DATA};
    return fi_tsendmsg(from, &message, flags);
}

ssize_t receive_with(struct fid_ep *at, void *bytes, size_t size, uint64_t tag, void *context, uint64_t flags) {
    struct fi_msg_tagged message = {&(struct iovec){bytes, size}, NULL, 1, PEER, tag, 0, context, 0};
    return fi_trecvmsg(at, &message, flags);
}

ssize_t write_with(struct fid_ep *from, void *bytes, size_t size, uint64_t key, void *context, uint64_t flags) {
    struct fi_rma_iov remote = {0, size, key};
    return fi_writemsg(
        from, &(struct fi_msg_rma){&(struct iovec){bytes, size}, NULL, 1, PEER, &remote, 1, context, DATA}, flags);
}

fi_addr_t pass(Node *from, fi_addr_t to, Node *receiver) {
    void *in = blank(8), *out = pattern(8, 1);
    POST(fi_trecv(receiver->ep, in, 8, NULL, ANY, TAG, 0, in));
    POST(fi_tinject(from->ep, out, 8, to, TAG));
    fi_addr_t source = EXPECT(receiver->rx, in, RECEIVED, .len = 8, .tag = TAG);
    CHECK(holds(in, 8, 1));
    return source;
}

void warm_up(void) {
    pass(a, PEER, b);
    pass(b, PEER, a);
}

fi_addr_t expect(const char *place, struct fid_cq *queue, Entry wanted) {
    Entry found;
    fi_addr_t source;
    ssize_t result;
    for (double end = seconds() + PATIENCE; (result = fi_cq_readfrom(queue, &found, 1, &source)) == -FI_EAGAIN;
         progress())
        if (seconds() > end) fail(place, "no entry came");
    if (result == -FI_EAVAIL) {
        struct fi_cq_err_entry error = {0};
        fi_cq_readerr(queue, &error, 0);
        fail(place, "operation %p failed: %s", error.op_context, fi_strerror(error.err));
    }
    check_equal(place, "the count", result, 1);
    check_equal(place, "op_context", (intptr_t)found.op_context, (intptr_t)wanted.op_context);
    check_equal(place, "flags", found.flags, wanted.flags);
    if (wanted.flags & (FI_RECV | FI_REMOTE_WRITE)) check_equal(place, "len", found.len, wanted.len);
    if (wanted.flags & FI_REMOTE_CQ_DATA) check_equal(place, "data", found.data, wanted.data);
    if ((wanted.flags & RECEIVED) == RECEIVED) check_equal(place, "tag", found.tag, wanted.tag);
    if (wanted.buf) check_equal(place, "buf", (intptr_t)found.buf, (intptr_t)wanted.buf);
    return source;
}

struct fi_cq_err_entry expect_error(const char *place, struct fid_cq *queue, void *context, uint64_t flags,
                                    int number) {
    struct fi_cq_err_entry error = {0};
    ssize_t result;
    for (double end = seconds() + PATIENCE; (result = fi_cq_read(queue, &(Entry){0}, 1)) == -FI_EAGAIN; progress())
        if (seconds() > end) fail(place, "no error came");
    check_equal(place, "the read", result, -FI_EAVAIL);
    check_equal(place, "fi_cq_readerr", fi_cq_readerr(queue, &error, 0), 1);
    check_equal(place, "err", error.err, number);
    check_equal(place, "op_context", (intptr_t)error.op_context, (intptr_t)context);
    check_equal(place, "flags", error.flags, flags);
    return error;
}

void *blank(size_t size) {
    // Each points to the one before, so that valgrind reports only the provider's leaks.
    static void **newest;
    void **block = malloc(2 * sizeof *block + size + SPARE);
    CHECK(block);
    *block = __atomic_exchange_n(&newest, block, __ATOMIC_RELAXED);
    return memset(block + 2, BLANK, size + SPARE);
}

static uint8_t byte_at(size_t place, int seed) { return (place + place / 251 + 37 * seed) % BLANK; }

void *pattern(size_t size, int seed) {
    uint8_t *bytes = blank(size);
    for (size_t i = 0; i < size; i++) bytes[i] = byte_at(i, seed);
    return bytes;
}

bool holds(const void *bytes, size_t size, int seed) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)bytes)[i] != byte_at(i, seed)) return false;
    return is_blank(bytes + size, SPARE);
}

bool is_blank(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)bytes)[i] != BLANK) return false;
    return true;
}

struct iovec *split(void *bytes, size_t size) {
    size_t first = size / 7, second = size / 2;
    struct iovec parts[PARTS] = {
        {bytes, first}, {NULL, 0}, {bytes + first, second}, {bytes + first + second, size - first - second}};
    return memcpy(blank(sizeof parts), parts, sizeof parts);
}

pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run, argument));
    return thread;
}

void *finish(pthread_t thread) {
    void *result;
    OK(pthread_join(thread, &result));
    return result;
}
