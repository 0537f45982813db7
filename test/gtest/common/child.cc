/* SPDX-License-Identifier: BSD-3-Clause */

#include "child.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace ccbuf {

namespace {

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

std::string test_name()
{
    const auto *test = testing::UnitTest::GetInstance()->current_test_info();

    return std::string(test->test_suite_name()) + "." + test->name();
}

} // namespace

void channel::send(const bytes &data, site at) const
{
    if (::send(fd, data.data(), data.size(), MSG_NOSIGNAL) < 0) {
        abort_test("the other process has gone", at);
    }
}

bytes channel::receive(site at) const
{
    uint8_t data[4 * KIB];
    ssize_t length = TEMP_FAILURE_RETRY(recv(fd, data, sizeof(data), 0));

    if (length <= 0) {
        abort_test("the other process has gone", at);
    }

    return {data, data + length};
}

child::child(const settings &environment) :
    m_output(memfd_create("output", MFD_CLOEXEC))
{
    std::vector<std::string> args = {"gtest", "--gtest_filter=" + test_name()};
    std::vector<std::string> env  = child_environment(environment);
    posix_spawn_file_actions_t actions;
    int fds[2], error;

    if ((m_output < 0) ||
        (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0)) {
        abort_test(std::string("a child's descriptors: ") + strerror(errno));
    }

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, m_output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, m_output, STDERR_FILENO);
    error = posix_spawn(&m_pid, "/proc/self/exe", &actions, nullptr,
                        c_strings(args).data(), c_strings(env).data());
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    m_line.fd = fds[0];

    if (error != 0) {
        abort_test(std::string("posix_spawn: ") + strerror(error));
    }
}

child::~child()
{
    if (m_pid != 0) {
        kill();
        ADD_FAILURE() << "the child was left running; its output:\n"
                      << output();
    }

    close(m_line.fd);
    close(m_output);
}

const channel &child::line() const
{
    return m_line;
}

std::string child::output() const
{
    std::string text(lseek(m_output, 0, SEEK_END), ' ');

    EXPECT_GE(pread(m_output, text.data(), text.size(), 0), 0);
    return text;
}

void child::finish()
{
    int status = -1;

    waitpid(std::exchange(m_pid, 0), &status, 0);
    EXPECT_TRUE(
            (status == 0) &&
            (output().find("[       OK ] " + test_name()) != std::string::npos))
            << "the child's wait status is " << status << ", its output:\n"
            << output();
}

void child::finish_while(const std::function<void()> &meanwhile)
{
    int status = -1;

    poll_until([&] {
        meanwhile();
        return waitpid(m_pid, &status, WNOHANG) != 0;
    });
    m_pid = 0;
    EXPECT_EQ(0, status) << output();
}

void child::stop() const
{
    ::kill(m_pid, SIGSTOP);
    waitpid(m_pid, nullptr, WUNTRACED);
}

void child::resume() const
{
    ::kill(m_pid, SIGCONT);
}

void child::kill()
{
    ::kill(m_pid, SIGKILL);
    waitpid(std::exchange(m_pid, 0), nullptr, 0);
}

channel line_to_parent()
{
    return {STDIN_FILENO};
}

bool is_fresh_process()
{
    return getenv(CHILD_VARIABLE) != nullptr;
}

bool in_fresh_process(const settings &environment)
{
    if (!is_fresh_process()) {
        child(environment).finish();
    }

    return is_fresh_process();
}

} // namespace ccbuf
