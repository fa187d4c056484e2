// Runs the tests whose names, as TOPIC/TEST, contain one of the arguments; or all of them.
#include "harness.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { TIME_LIMIT = 60, SKIPPED = 77, LOG_SIZE = 1 << 20 };

static struct {
    char name[120];
    void (*run)(void);
} tests[256];
static size_t test_count;

static struct {
    const char *name;
    int64_t value;
} notes[16];

// The running test's standard error.
static int log_file;

void add_test(const char *file, const char *name, void (*run)(void)) {
    CHECK(test_count < LENGTH(tests));
    const char *topic = basename(file);
    snprintf(tests[test_count].name, sizeof tests->name, "%.*s/%s", (int)strcspn(topic, "."), topic, name);
    tests[test_count++].run = run;
}

void note(const char *name, int64_t value) {
    size_t i = 0;
    while (i < LENGTH(notes) - 1 && notes[i].name && strcmp(notes[i].name, name)) i++;
    notes[i].name = name, notes[i].value = value;
}

void fail(const char *place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", place);
    vfprintf(stderr, format, arguments);
    for (size_t i = 0; i < LENGTH(notes) && notes[i].name; i++)
        fprintf(stderr, "; %s=%ld", notes[i].name, notes[i].value);
    fputc('\n', stderr);
    _exit(1);
}

void use_own_network(void) {
    if (unshare(CLONE_NEWNET)) _exit(SKIPPED);
    OK(system("ip link set lo up"));
}

void check_equal(const char *place, const char *what, int64_t found, int64_t wanted) {
    if (found != wanted) fail(place, "%s is %ld (%#lx), not %ld (%#lx)", what, found, found, wanted, wanted);
}

static const char *read_log(void) {
    static char text[LOG_SIZE + 1];
    ssize_t length = pread(log_file, text, LOG_SIZE, 0);
    text[length < 0 ? 0 : length] = 0;
    return text;
}

bool has_logged(const char *text) { return strstr(read_log(), text); }

bool uses(const char *device) { return strstr(getenv("FI_FLITWIRE_DEVICES"), device); }

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int entries_in(const char *folder) {
    DIR *entries = opendir(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(entries));) count += entry->d_name[0] != '.';
    closedir(entries);
    return count;
}

// Every test also shows that closing leaves nothing behind, and that the provider has not panicked.
static void run_in_child(void (*run)(void)) {
    dup2(log_file, STDERR_FILENO);
    // A library that Debian's libfabric loads would catch these, and write a file.
    signal(SIGSEGV, SIG_DFL), signal(SIGABRT, SIG_DFL);
    alarm(TIME_LIMIT);
    int descriptors = entries_in("/proc/self/fd");
    run();
    close_all();
    // A listing can miss a thread while another is ending, and a progress thread has descriptors until it ends.
    UNTIL(entries_in("/proc/self/task") == 1 && entries_in("/proc/self/fd") == descriptors);
    CHECK(!has_logged("panicked"));
    exit(0);
}

static bool passes(const char *name, void (*run)(void)) {
    int status;
    log_file = memfd_create("log", 0);
    fflush(stdout);
    double start = seconds();
    pid_t child = fork();
    if (child == 0) run_in_child(run);
    EQUAL(waitpid(child, &status, 0), child);
    bool is_skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
    if (status == 0) {
        printf("ok: %s (%.2f s)\n", name, seconds() - start);
    } else {
        const char *signal = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "";
        printf("%s: %s %s\n%s", is_skipped ? "skipped" : "FAILED", name, signal, read_log());
    }
    close(log_file);
    return status == 0 || is_skipped;
}

int main(int argc, char **argv) {
    if (!getenv("FI_FLITWIRE_DEVICES")) fail(HERE, "set FI_FLITWIRE_DEVICES");
    setenv("FI_PROVIDER", "flitwire", true);
    setenv("FI_LOG_LEVEL", "warn", true);
    setenv("FI_LOG_PROV", "flitwire", true);
    // One thread closes endpoints in turn, so the peer of one that lingers would never answer it.
    setenv("FI_FLITWIRE_LINGER", "1ms", true);
    // libfabric takes long to start, so the children inherit that.
    struct fi_info *list;
    OK(fi_getinfo(API, NULL, NULL, 0, NULL, &list));
    fi_freeinfo(list);

    int ran = 0, failed = 0;
    for (size_t i = 0; i < test_count; i++) {
        bool is_chosen = argc == 1;
        for (int j = 1; j < argc; j++) is_chosen |= strstr(tests[i].name, argv[j]) != NULL;
        if (is_chosen) ran++, failed += !passes(tests[i].name, tests[i].run);
    }
    printf("%d of %d tests failed on libfabric %u.%u\n", failed, ran, FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    return failed || !ran;
}
