/* SPDX-License-Identifier: BSD-3-Clause */

#include "helpers.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <thread>

namespace ccbuf {

namespace {

constexpr double HANG_SECONDS        = 20;
constexpr const char *SEED_VARIABLE  = "CCBUF_TEST_SEED";
constexpr const char *CHILD_VARIABLE = "CCBUF_TEST_CHILD";

std::vector<std::string> child_environment(settings changes)
{
    std::vector<std::string> result;

    changes.emplace_back(CHILD_VARIABLE, "1");
    changes.emplace_back(SEED_VARIABLE, std::to_string(run_seed()));

    for (char **entry = environ; *entry != nullptr; ++entry) {
        std::string name(*entry, strcspn(*entry, "="));
        /* Sharding or repeating must not apply to the child */
        bool keep = name.rfind("GTEST_", 0) != 0;

        for (const auto &change : changes) {
            keep = keep && (change.first != name);
        }
        if (keep) {
            result.emplace_back(*entry);
        }
    }

    for (const auto &change : changes) {
        if (!change.second.empty()) {
            result.push_back(change.first + "=" + change.second);
        }
    }

    return result;
}

std::vector<char *> c_strings(std::vector<std::string> &strings)
{
    std::vector<char *> result(strings.size() + 1);

    for (size_t i = 0; i < strings.size(); ++i) {
        result[i] = strings[i].data();
    }

    return result;
}

/* Returns the wait status of another run of this program */
int run_self(std::vector<std::string> args, std::vector<std::string> env,
             std::string &output)
{
    posix_spawn_file_actions_t actions;
    char text[4096];
    ssize_t length;
    int fds[2], status;
    pid_t pid;

    if (pipe2(fds, O_CLOEXEC) != 0) {
        abort_test(std::string("pipe2: ") + strerror(errno));
    }

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDERR_FILENO);
    status = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr,
                         c_strings(args).data(), c_strings(env).data());
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);

    while ((length = read(fds[0], text, sizeof(text))) > 0) {
        output.append(text, length);
    }
    close(fds[0]);

    if (status != 0) {
        abort_test(std::string("posix_spawn: ") + strerror(status));
    }

    waitpid(pid, &status, 0);
    return status;
}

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
    double deadline = now() + HANG_SECONDS;

    while (!done()) {
        if (now() > deadline) {
            abort_test("gave up waiting", at);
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

    while (readdir(dir) != nullptr) {
        ++count;
    }

    closedir(dir);
    return count;
}

bool is_readable(int fd)
{
    pollfd entry = {fd, POLLIN, 0};

    return poll(&entry, 1, 0) == 1;
}

bool is_fresh_process()
{
    return getenv(CHILD_VARIABLE) != nullptr;
}

bool in_fresh_process(const settings &environment)
{
    const auto *test = testing::UnitTest::GetInstance()->current_test_info();
    std::string name = std::string(test->test_suite_name()) + "." +
                       test->name();
    std::string output;
    int status;

    if (is_fresh_process()) {
        return true;
    }

    status = run_self({"gtest", "--gtest_filter=" + name},
                      child_environment(environment), output);
    EXPECT_TRUE((status == 0) &&
                (output.find("[       OK ] " + name) != std::string::npos))
            << "the child's wait status is " << status << ", its output:\n"
            << output;
    return false;
}

} // namespace ccbuf
