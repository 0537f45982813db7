/* SPDX-License-Identifier: BSD-3-Clause */

#include "helpers.h"
#include "nic.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <thread>

namespace ccbuf {

namespace {

constexpr double HANG_SECONDS = 20;

/* More than probes and retransmissions to a silent peer add up to */
constexpr uint64_t PROGRESS_BYTES = 4 * MIB;

/* Ends a wait that moves data for ever */
constexpr unsigned MAX_EXTENSIONS = 10;

uint64_t choose_seed()
{
    const char *text = getenv(SEED_VARIABLE);
    uint32_t fresh   = 0;
    uint64_t seed;
    char *end;

    if (text == nullptr) {
        return (getrandom(&fresh, sizeof(fresh), 0) > 0) ? fresh : getpid();
    }

    seed = strtoull(text, &end, 0);
    if ((end == text) || (*end != '\0')) {
        std::cerr << SEED_VARIABLE << "=" << text << " is not a number\n";
        exit(EXIT_FAILURE);
    }

    return seed;
}

} // namespace

void abort_test(const std::string &reason, site at)
{
    /* Only a fatal failure in SetUp() keeps gtest from running the body */
    [&] { GTEST_FAIL_AT(at.file, at.line) << reason; }();

    /* gtest takes this exception for a failure that it has already seen */
    throw testing::AssertionException(
            testing::TestPartResult(testing::TestPartResult::kFatalFailure,
                                    at.file, at.line, reason.c_str()));
}

void require_ok(ucs_status_t status, site at)
{
    if (status != UCS_OK) {
        abort_test(std::string("status: ") + ucs_status_string(status), at);
    }
}

double now()
{
    timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) +
           (static_cast<double>(time.tv_nsec) * 1e-9);
}

void poll_until(const condition &done, site at)
{
    double deadline     = now() + HANG_SECONDS;
    unsigned extensions = 0;
    uint64_t moved;

    if (done()) {
        return;
    }

    moved = nic::counters().bytes;
    while (!done()) {
        if (now() > deadline) {
            uint64_t before = std::exchange(moved, nic::counters().bytes);

            if ((moved - before < PROGRESS_BYTES) ||
                (++extensions > MAX_EXTENSIONS)) {
                abort_test("gave up waiting", at);
            }
            deadline = now() + HANG_SECONDS;
        }
    }
}

void run_threads(unsigned count, const std::function<void(unsigned)> &body)
{
    std::vector<std::thread> threads(count);

    for (unsigned i = 0; i < count; ++i) {
        threads[i] = std::thread([&body, i] {
            try {
                body(i);
            } catch (const testing::AssertionException &) {
                ADD_FAILURE() << "thread " << i << " ended early";
            }
        });
    }

    for (std::thread &thread : threads) {
        thread.join();
    }
}

uint64_t run_seed()
{
    static const uint64_t seed = choose_seed();

    return seed;
}

random_source::random_source(uint64_t seed) : m_state(seed)
{
}

uint64_t random_source::next()
{
    uint64_t value = (m_state += 0x9e3779b97f4a7c15ULL);

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31);
}

size_t random_source::below(size_t limit)
{
    return next() % limit;
}

void random_source::fill(void *data, size_t length)
{
    auto *position = static_cast<uint8_t *>(data);
    uint64_t word;

    for (; length >= sizeof(word); length -= sizeof(word)) {
        word = next();
        memcpy(position, &word, sizeof(word));
        position += sizeof(word);
    }

    if (length > 0) {
        word = next();
        memcpy(position, &word, length);
    }
}

bytes random_source::make_bytes(size_t length)
{
    bytes result(length);

    fill(result.data(), length);
    return result;
}

testing::AssertionResult
same_bytes(const bytes &expected, const void *data, size_t length)
{
    const auto *actual = static_cast<const uint8_t *>(data);

    if (length != expected.size()) {
        return testing::AssertionFailure()
               << length << " bytes instead of " << expected.size();
    }

    if ((length == 0) || (memcmp(expected.data(), actual, length) == 0)) {
        return testing::AssertionSuccess();
    }

    return testing::AssertionFailure()
           << "of " << length << " bytes, the first wrong one is at "
           << (std::mismatch(actual, actual + length, expected.begin()).first -
               actual);
}

testing::AssertionResult same_bytes(const bytes &expected, const bytes &actual)
{
    return same_bytes(expected, actual.data(), actual.size());
}

unsigned count_descriptors()
{
    DIR *dir       = opendir("/proc/self/fd");
    unsigned count = 0;

    if (dir == nullptr) {
        abort_test(std::string("/proc/self/fd: ") + strerror(errno));
    }

    nic::while_idle([&] {
        while (readdir(dir) != nullptr) {
            ++count;
        }
    });

    closedir(dir);
    return count;
}

size_t private_bytes()
{
    /* A sanitizer has an allocator of its own */
    static const auto ask_sanitizer = reinterpret_cast<size_t (*)()>(
            dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"));

    if (ask_sanitizer != nullptr) {
        return ask_sanitizer();
    }

    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

bool is_readable(int fd)
{
    pollfd entry = {fd, POLLIN, 0};

    return poll(&entry, 1, 0) == 1;
}

} // namespace ccbuf
