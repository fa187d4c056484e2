// Defining tests, and checks. Each test runs in a process of its own, which the first failed check ends.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEST(name)                                                                         \
    static void name(void);                                                                \
    __attribute__((constructor)) static void add_##name(void) { add_test(__FILE__, #name, name); } \
    static void name(void)

#define STRING(text) #text
#define PLACE(line) __FILE__ ":" STRING(line)
#define HERE PLACE(__LINE__)
#define CHECK(condition) ((condition) ? (void)0 : fail(HERE, "%s", #condition))
#define EQUAL(found, wanted) check_equal(HERE, #found, (int64_t)(found), (int64_t)(wanted))
#define OK(call) check_equal(HERE, #call, call, 0)

#define LENGTH(array) (sizeof(array) / sizeof *(array))
// FOR(int, n, 1, 2, 3) runs the next statement for each value, and a failure names the value.
#define FOR(type, name, ...)                                                                     \
    for (type name##s[] = {__VA_ARGS__}, *name##_at = name##s, name;                             \
         name##_at < name##s + LENGTH(name##s) && (name = *name##_at, note(#name, name), true); name##_at++)

void add_test(const char *file, const char *name, void (*run)(void));
__attribute__((format(printf, 2, 3))) _Noreturn void fail(const char *place, const char *format, ...);
void check_equal(const char *place, const char *what, int64_t found, int64_t wanted);
// Keeps a value to be shown with any failure.
void note(const char *name, int64_t value);

// Whether the provider has warned of `text` in this test.
bool has_logged(const char *text);
// Whether FI_FLITWIRE_DEVICES has this device.
bool uses(const char *device);
// Moves the test to a network namespace of its own with loopback up, or else skips it.
void use_own_network(void);
double seconds(void);
// How many entries a folder such as /proc/self/fd has.
int entries_in(const char *folder);
