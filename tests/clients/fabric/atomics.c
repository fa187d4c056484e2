// fi_atomic(3): every type and operation against the manual's definitions, and every form of call.
#include "harness.h"

#include <complex.h>

enum { KEY = 7, COUNT = 8 };
typedef enum { PLAIN, FETCH, COMPARE } Family;

// Between them the columns have less, equal and greater, zeros, negatives, and results that overflow a byte.
static const int TARGETS[COUNT] = {5, 0, 0, -3, 100, 7, -1, 6}, OPERANDS[COUNT] = {3, 0, 9, 4, 100, 0, -8, 6},
                 COMPARANDS[COUNT] = {5, 1, -1, -3, 12, 8, 2, -6};

#define FOR_ALL_NUMBERS                                                 \
    case FI_SUM: return target + operand;                               \
    case FI_PROD: return target * operand;                              \
    case FI_LOR: return target || operand;                              \
    case FI_LAND: return target && operand;                             \
    case FI_LXOR: return !target != !operand;                           \
    case FI_ATOMIC_READ: return target;                                 \
    case FI_ATOMIC_WRITE: return operand;                               \
    case FI_CSWAP: return comparand == target ? operand : target;       \
    case FI_CSWAP_NE: return comparand != target ? operand : target;
#define FOR_REALS                                                       \
    FOR_ALL_NUMBERS                                                     \
    case FI_MIN: return operand < target ? operand : target;            \
    case FI_MAX: return operand > target ? operand : target;            \
    case FI_CSWAP_LE: return comparand <= target ? operand : target;    \
    case FI_CSWAP_LT: return comparand < target ? operand : target;     \
    case FI_CSWAP_GE: return comparand >= target ? operand : target;    \
    case FI_CSWAP_GT: return comparand > target ? operand : target;
#define FOR_INTEGERS                                                    \
    FOR_REALS                                                           \
    case FI_BOR: return target | operand;                               \
    case FI_BAND: return target & operand;                              \
    case FI_BXOR: return target ^ operand;                              \
    case FI_MSWAP: return (operand & comparand) | (target & ~comparand);

static int is_valid(Family family, enum fi_datatype type, enum fi_op op, size_t *most) {
    return (family == PLAIN   ? fi_atomicvalid
            : family == FETCH ? fi_fetch_atomicvalid
                              : fi_compare_atomicvalid)(a->ep, type, op, most);
}

static void apply(Family family, enum fi_datatype type, enum fi_op op, size_t count, void *operands, void *comparands,
                  void *results) {
    POST(family == PLAIN   ? fi_atomic(a->ep, operands, count, NULL, PEER, 0, KEY, type, op, ID(1))
         : family == FETCH ? fi_fetch_atomic(a->ep, operands, count, NULL, results, NULL, PEER, 0, KEY, type, op, ID(1))
                           : fi_compare_atomic(a->ep, operands, count, NULL, comparands, NULL, results, NULL, PEER, 0,
                                               KEY, type, op, ID(1)));
    EXPECT(a->tx, ID(1), FI_ATOMIC | (family == PLAIN ? FI_WRITE : FI_READ));
}

// `unit` scales the values, so that they fill a wide type or are not whole.
#define TEST_TYPE(name, Type, datatype, cases, unit, valid_pairs)                                          \
    static Type updated_##name(enum fi_op op, Type target, Type operand, Type comparand) {                 \
        switch (op) {                                                                                      \
            cases default : fail(HERE, "the operation means nothing for this type");                       \
        }                                                                                                  \
    }                                                                                                      \
    TEST(name) {                                                                                           \
        PAIR();                                                                                            \
        Type targets[COUNT], before[COUNT], operands[COUNT], comparands[COUNT], results[COUNT];            \
        expose(b, targets, sizeof targets, REMOTE_ACCESS, KEY);                                            \
        int valid = 0;                                                                                     \
        FOR(Family, family, PLAIN, FETCH, COMPARE) for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {    \
            if (is_valid(family, datatype, op, &(size_t){0})) continue;                                    \
            note("op", op), valid++;                                                                       \
            for (int i = 0; i < COUNT; i++) {                                                              \
                targets[i] = before[i] = TARGETS[i] * (unit), operands[i] = OPERANDS[i] * (unit);          \
                comparands[i] = COMPARANDS[i] * (unit), results[i] = 77;                                   \
            }                                                                                              \
            apply(family, datatype, op, COUNT, op == FI_ATOMIC_READ ? NULL : operands, comparands, results); \
            for (int i = 0; i < COUNT; i++) {                                                              \
                note("i", i);                                                                              \
                CHECK(targets[i] == updated_##name(op, before[i], operands[i], comparands[i]));            \
                CHECK(results[i] == (family == PLAIN ? 77 : before[i]));                                   \
            }                                                                                              \
        }                                                                                                  \
        EQUAL(valid, valid_pairs);                                                                         \
    }

TEST_TYPE(int8, int8_t, FI_INT8, FOR_INTEGERS, 1, 30)
TEST_TYPE(uint8, uint8_t, FI_UINT8, FOR_INTEGERS, 1, 30)
TEST_TYPE(int16, int16_t, FI_INT16, FOR_INTEGERS, 0x101, 30)
TEST_TYPE(uint16, uint16_t, FI_UINT16, FOR_INTEGERS, 0x101, 30)
TEST_TYPE(int32, int32_t, FI_INT32, FOR_INTEGERS, 0x1000001, 30)
TEST_TYPE(uint32, uint32_t, FI_UINT32, FOR_INTEGERS, 0x1000001, 30)
TEST_TYPE(int64, int64_t, FI_INT64, FOR_INTEGERS, 0x100000000000001, 30)
TEST_TYPE(uint64, uint64_t, FI_UINT64, FOR_INTEGERS, 0x100000000000001, 30)
TEST_TYPE(int128, __int128_t, FI_INT128, FOR_INTEGERS, ((__int128_t)1 << 120) + 1, 30)
TEST_TYPE(uint128, __uint128_t, FI_UINT128, FOR_INTEGERS, ((__int128_t)1 << 120) + 1, 30)
TEST_TYPE(float32, float, FI_FLOAT, FOR_REALS, 0.25, 23)
TEST_TYPE(float64, double, FI_DOUBLE, FOR_REALS, 0.25, 23)
TEST_TYPE(complex32, float complex, FI_FLOAT_COMPLEX, FOR_ALL_NUMBERS, 0.25 + 2 * I, 15)
TEST_TYPE(complex64, double complex, FI_DOUBLE_COMPLEX, FOR_ALL_NUMBERS, 0.25 + 2 * I, 15)

TEST(the_domain_and_the_endpoint_agree_on_what_is_valid) {
    PAIR();
    FOR(Family, family, PLAIN, FETCH, COMPARE)
    for (enum fi_datatype type = 0; type < 30; type++)
        for (enum fi_op op = 0; op < 30; op++) {
            struct fi_atomic_attr attributes;
            size_t most;
            int outcome = is_valid(family, type, op, &most);
            uint64_t flags = family == PLAIN ? 0 : family == FETCH ? FI_FETCH_ATOMIC : FI_COMPARE_ATOMIC;
            EQUAL(fi_query_atomic(a->domain, type, op, &attributes, flags), outcome);
            CHECK(outcome ? outcome == -FI_EOPNOTSUPP : attributes.count == most && attributes.size > 0);
            if (outcome && family == PLAIN) EQUAL(fi_atomic(a->ep, "", 1, NULL, PEER, 0, KEY, type, op, NULL), outcome);
        }
    FOR(uint64_t, flags, FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC, FI_TAGGED)
        CHECK(fi_query_atomic(a->domain, FI_INT8, FI_SUM, &(struct fi_atomic_attr){0}, flags) < 0);
}

TEST(the_greatest_count_goes_and_no_greater) {
    PAIR();
    FOR(Family, family, PLAIN, FETCH, COMPARE) {
        enum fi_op op = family == COMPARE ? FI_CSWAP : FI_ATOMIC_WRITE;
        size_t most;
        OK(is_valid(family, FI_UINT32, op, &most));
        void *target = pattern(4 * most, 1), *results = blank(4 * most);
        struct fid_mr *region = expose(b, target, 4 * most, REMOTE_ACCESS, KEY);
        apply(family, FI_UINT32, op, most, pattern(4 * most, 2), pattern(4 * most, 1), results);
        CHECK(holds(target, 4 * most, 2) && (family == PLAIN || holds(results, 4 * most, 1)));
        FOR(size_t, count, most + 1, SIZE_MAX / 4 + 2) {
            EQUAL(fi_atomic(a->ep, target, count, NULL, PEER, 0, KEY, FI_UINT32, FI_SUM, NULL), -FI_EMSGSIZE);
            EQUAL(fi_inject_atomic(a->ep, target, count, PEER, 0, KEY, FI_UINT32, FI_SUM), -FI_EMSGSIZE);
        }
        CLOSE(region);
    }
}

static uint32_t targets[3], results[3], operands[3], comparands[3];

static void reset(void) {
    for (int i = 0; i < 3; i++) targets[i] = comparands[i] = 10 * (i + 1), operands[i] = i + 1, results[i] = 0;
}

static bool are(uint32_t *found, uint32_t first, uint32_t second, uint32_t third) {
    return found[0] == first && found[1] == second && found[2] == third;
}

TEST(every_form) {
    PAIR();
    expose(b, targets - 1, sizeof targets + 4, REMOTE_ACCESS, KEY);
    // Each is split at another place.
    struct fi_ioc from[] = {{operands, 1}, {operands + 1, 2}},
                  against[] = {{comparands, 2}, {NULL, 0}, {comparands + 2, 1}},
                  into[] = {{results, 1}, {results + 1, 1}, {results + 2, 1}};
    FOR(Family, family, PLAIN, FETCH, COMPARE) FOR(int, is_described, false, true) {
        enum fi_op op = family == COMPARE ? FI_CSWAP : FI_SUM;
        struct fi_rma_ioc remote = {4, 3, KEY};
        struct fi_msg_atomic message = {from, NULL, 2, PEER, &remote, 1, FI_UINT32, op, ID(1)};
        reset();
        if (is_described) {
            POST(family == PLAIN   ? fi_atomicmsg(a->ep, &message, FI_INJECT)
                 : family == FETCH ? fi_fetch_atomicmsg(a->ep, &message, into, NULL, 3, FI_INJECT)
                                   : fi_compare_atomicmsg(a->ep, &message, against, NULL, 3, into, NULL, 3, FI_INJECT));
            memset(operands, 0, sizeof operands), memset(comparands, 0, sizeof comparands);
        } else {
            POST(family == PLAIN ? fi_atomicv(a->ep, from, NULL, 2, PEER, 4, KEY, FI_UINT32, op, ID(1))
                 : family == FETCH
                     ? fi_fetch_atomicv(a->ep, from, NULL, 2, into, NULL, 3, PEER, 4, KEY, FI_UINT32, op, ID(1))
                     : fi_compare_atomicv(a->ep, from, NULL, 2, against, NULL, 3, into, NULL, 3, PEER, 4, KEY,
                                          FI_UINT32, op, ID(1)));
        }
        EXPECT(a->tx, ID(1), FI_ATOMIC | (family == PLAIN ? FI_WRITE : FI_READ));
        CHECK(family == COMPARE ? are(targets, 1, 2, 3) : are(targets, 11, 22, 33));
        CHECK(family == PLAIN ? are(results, 0, 0, 0) : are(results, 10, 20, 30));
    }
    reset();
    POST(fi_inject_atomic(a->ep, operands, 3, PEER, 4, KEY, FI_UINT32, FI_SUM));
    memset(operands, 0, sizeof operands);
    POST(fi_fetch_atomicv(a->ep, NULL, NULL, 0, into, NULL, 3, PEER, 4, KEY, FI_UINT32, FI_ATOMIC_READ, ID(2)));
    EXPECT(a->tx, ID(2), FI_ATOMIC | FI_READ);
    CHECK(are(results, 11, 22, 33));
    EXPECT_NOTHING(b->rx);
}

TEST(a_result_may_be_the_comparand_or_the_operand) {
    PAIR();
    expose(b, targets, sizeof targets, REMOTE_ACCESS, KEY);
    reset();
    comparands[1] = 0;
    apply(COMPARE, FI_UINT32, FI_CSWAP, 3, operands, comparands, comparands);
    CHECK(are(targets, 1, 20, 3) && are(comparands, 10, 20, 30));
    FOR(Family, family, FETCH, COMPARE) {
        reset();
        apply(family, FI_UINT32, family == FETCH ? FI_ATOMIC_WRITE : FI_CSWAP, 3, operands, comparands, operands);
        CHECK(are(targets, 1, 2, 3) && are(operands, 10, 20, 30));
    }
}

TEST(a_denied_atomic_fails_and_changes_nothing) {
    PAIR();
    reset();
    expose(b, targets, sizeof targets, FI_REMOTE_READ, KEY);
    POST(fi_atomic(a->ep, operands, 3, NULL, PEER, 0, KEY, FI_UINT32, FI_SUM, ID(1)));
    EXPECT_ERROR(a->tx, ID(1), FI_ATOMIC | FI_WRITE, FI_EACCES);
    POST(fi_inject_atomic(a->ep, operands, 3, PEER, 0, KEY + 1, FI_UINT32, FI_SUM));
    EXPECT_ERROR(a->tx, NULL, FI_ATOMIC | FI_WRITE, FI_EKEYREJECTED);
    POST(fi_compare_atomic(a->ep, operands, 3, NULL, comparands, NULL, results, NULL, PEER, 0, KEY, FI_UINT32, FI_CSWAP,
                           ID(2)));
    EXPECT_ERROR(a->tx, ID(2), FI_ATOMIC | FI_READ, FI_EACCES);
    POST(fi_fetch_atomic(a->ep, NULL, 3, NULL, results, NULL, PEER, 4, KEY, FI_UINT32, FI_ATOMIC_READ, ID(3)));
    EXPECT_ERROR(a->tx, ID(3), FI_ATOMIC | FI_READ, FI_EACCES);
    apply(FETCH, FI_UINT32, FI_ATOMIC_READ, 3, NULL, NULL, results);
    CHECK(are(results, 10, 20, 30));
}

TEST(arrays_that_disagree_are_refused) {
    PAIR();
    struct fi_ioc three = {operands, 3}, two = {results, 2};
    EQUAL(fi_fetch_atomicv(a->ep, &three, NULL, 1, &two, NULL, 1, PEER, 0, KEY, FI_UINT32, FI_SUM, NULL), -FI_EINVAL);
    EQUAL(fi_compare_atomicv(a->ep, &three, NULL, 1, &two, NULL, 1, &three, NULL, 1, PEER, 0, KEY, FI_UINT32, FI_CSWAP,
                             NULL),
          -FI_EINVAL);
    struct fi_msg_atomic message = {&three, NULL, 1, PEER, &(struct fi_rma_ioc){0, 2, KEY}, 1, FI_UINT32, FI_SUM};
    EQUAL(fi_atomicmsg(a->ep, &message, 0), -FI_EINVAL);
}
