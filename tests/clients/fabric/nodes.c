// Opening libfabric's objects, polling them, and closing them when a test ends.
#include "harness.h"

Node *a, *b;

static struct {
    struct fid *object;
    bool is_neglected;
} kept[1024];
static size_t kept_count;
static struct fi_info *lists[1024];
static size_t list_count;

struct fi_info *hints_for(Options options) {
    struct fi_info *hints = fi_allocinfo();
    hints->caps = (options.caps ?: FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC) | options.more_caps;
    hints->ep_attr->type = options.type ?: FI_EP_RDM;
    hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = options.contexts;
    hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = options.parts;
    hints->tx_attr->op_flags = options.transmit_flags;
    hints->rx_attr->op_flags = options.receive_flags;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = options.order;
    hints->domain_attr->threading = options.threading;
    hints->domain_attr->data_progress = options.progress;
    hints->domain_attr->mr_mode = options.mr_mode;
    hints->domain_attr->av_type = options.av_type;
    return hints;
}

struct fi_info *offers(uint32_t api, const char *node, const char *service, uint64_t flags, struct fi_info *hints) {
    struct fi_info *list = NULL;
    int result = fi_getinfo(api, node, service, flags, hints, &list);
    fi_freeinfo(hints);
    EQUAL(result, list ? 0 : -FI_ENODATA);
    CHECK(list_count < LENGTH(lists));
    return lists[list_count++] = list;
}

Node *open_domain(Options options) {
    Node *node = blank(sizeof *node);
    *node = (Node){.options = options, .info = offers(options.api ?: API, NULL, NULL, 0, hints_for(options))};
    CHECK(node->info);
    OPEN(node->fabric, fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
    OPEN(node->domain, fi_domain(node->fabric, node->info, &node->domain, NULL));
    struct fi_av_attr vector = {.type = options.av_type, .rx_ctx_bits = options.contexts ? 4 : 0};
    OPEN(node->av, fi_av_open(node->domain, &vector, &node->av, NULL));
    if (options.queues != NO_QUEUE) node->tx = node->rx = open_queue(node);
    if (options.queues == TWO_QUEUES) node->rx = open_queue(node);
    return node;
}

static void bind_queue(Node *node, struct fid_cq *queue, uint64_t side) {
    OK(fi_ep_bind(node->ep, &queue->fid, side | (node->options.selective & side ? FI_SELECTIVE_COMPLETION : 0)));
}

void add_endpoint(Node *node) {
    OPEN(node->ep, fi_endpoint(node->domain, node->info, &node->ep, NULL));
    OK(fi_ep_bind(node->ep, &node->av->fid, 0));
    if (node->options.queues == NO_QUEUE) return;
    bind_queue(node, node->tx, FI_TRANSMIT);
    bind_queue(node, node->rx, FI_RECV);
}

Node *prepare_node(Options options) {
    Node *node = open_domain(options);
    add_endpoint(node);
    return node;
}

Node *open_node(Options options) {
    Node *node = prepare_node(options);
    OK(fi_enable(node->ep));
    return node;
}

Node *open_sibling(Node *node) {
    Node *sibling = memcpy(blank(sizeof *node), node, sizeof *node);
    add_endpoint(sibling);
    OK(fi_enable(sibling->ep));
    return sibling;
}

struct fid_cq *open_queue(Node *node) {
    struct fid_cq *queue;
    struct fi_cq_attr attributes = {.format = node->options.format ?: FI_CQ_FORMAT_TAGGED,
                                    .wait_obj = node->options.wait};
    OPEN(queue, fi_cq_open(node->domain, &attributes, &queue, NULL));
    return queue;
}

struct fid_cntr *open_counter(Node *node) {
    struct fid_cntr *counter;
    OPEN(counter, fi_cntr_open(node->domain, &(struct fi_cntr_attr){.wait_obj = node->options.wait}, &counter, NULL));
    return counter;
}

struct fid_eq *open_events(Node *node, uint64_t flags) {
    struct fid_eq *events;
    struct fi_eq_attr attributes = {.flags = flags, .wait_obj = node->options.wait};
    OPEN(events, fi_eq_open(node->fabric, &attributes, &events, NULL));
    return events;
}

struct fid_cntr *count(Node *node, uint64_t flags) {
    struct fid_cntr *counter = open_counter(node);
    OK(fi_ep_bind(node->ep, &counter->fid, flags));
    return counter;
}

struct fid_mr *expose(Node *node, void *bytes, size_t size, uint64_t access, uint64_t key) {
    struct fid_mr *region;
    OPEN(region, fi_mr_reg(node->domain, bytes, size, access, 0, key, 0, &region, NULL));
    return region;
}

Name name_of(struct fid_ep *endpoint) {
    Name name = {.length = sizeof name.bytes};
    OK(fi_getname(&endpoint->fid, name.bytes, &name.length));
    return name;
}

fi_addr_t insert(Node *node, Name name) {
    fi_addr_t address;
    EQUAL(fi_av_insert(node->av, name.bytes, 1, &address, 0, NULL), 1);
    return address;
}

void pair(Node *first, Node *second) {
    a = first, b = second;
    OK(fi_enable(a->ep));
    OK(fi_enable(b->ep));
    EQUAL(insert(a, name_of(b->ep)), PEER);
    EQUAL(insert(b, name_of(a->ep)), PEER);
}

void keep(struct fid *object) {
    CHECK(kept_count < LENGTH(kept));
    kept[kept_count].object = object;
    kept[kept_count++].is_neglected = false;
}

static size_t index_of(struct fid *object) {
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i].object == object) return i;
    fail(HERE, "the object is not kept");
}

int try_close(struct fid *object) {
    size_t index = index_of(object);
    int result = fi_close(object);
    if (result == 0) kept[index] = kept[--kept_count];
    return result;
}

void close_all(void) {
    while (kept_count) {
        size_t before = kept_count;
        for (size_t i = kept_count; i--;) {
            int result = try_close(kept[i].object);
            CHECK(result == 0 || result == -FI_EBUSY);
        }
        CHECK(kept_count < before);
    }
    while (list_count) fi_freeinfo(lists[--list_count]);
}

void neglect(struct fid *object) { kept[index_of(object)].is_neglected = true; }

void progress(void) {
    for (size_t i = 0; i < kept_count; i++) {
        struct fid *object = kept[i].object;
        if (kept[i].is_neglected) continue;
        if (object->fclass == FI_CLASS_CQ) fi_cq_read((struct fid_cq *)object, NULL, 0);
        if (object->fclass == FI_CLASS_CNTR) fi_cntr_read((struct fid_cntr *)object);
    }
}

void settle(void) {
    for (int i = 0; i < 10; i++) {
        for (int j = 0; j < 10; j++) progress();
        usleep(1200);
    }
}
