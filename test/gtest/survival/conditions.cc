/* SPDX-License-Identifier: BSD-3-Clause */

#include "conditions.h"

#include <regex.h>
#include <sys/mman.h>
#include <ucs/debug/log_def.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cstring>
#include <atomic>
#include <mutex>

static std::atomic<bool> are_timers_frozen;

extern "C" int timerfd_settime(int ufd, int flags, const itimerspec *utmr,
                               itimerspec *otmr) noexcept
{
    return are_timers_frozen ?
                   0 :
                   static_cast<int>(syscall(SYS_timerfd_settime, ufd, flags,
                                            utmr, otmr));
}

namespace ccbuf {

frozen_timers::frozen_timers()
{
    are_timers_frozen = true;
}

frozen_timers::~frozen_timers()
{
    are_timers_frozen = false;
}


namespace {

struct tallied_line {
    bool is_complaint;
    bool is_from_module;
    std::string text;
};

/* UCX gives a log handler no argument */
std::mutex tally_lock;
std::vector<tallied_line> tally;

ucs_log_func_rc_t tally_line(const char *file, unsigned line,
                             const char *function, ucs_log_level_t level,
                             const ucs_log_component_config_t *config,
                             const char *format, va_list args)
{
    char text[2048];
    va_list copy;

    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);

    std::lock_guard<std::mutex> guard(tally_lock);
    tally.push_back({level <= UCS_LOG_LEVEL_WARN,
                     matches(function, "^(uct_ccbuf|ucs_slab|ucs_region)_"),
                     text});
    return UCS_LOG_FUNC_RC_CONTINUE;
}

} // namespace

scoped_rlimit::scoped_rlimit(int resource, rlim_t value) : m_resource(resource)
{
    EXPECT_EQ(0, getrlimit(resource, &m_before));
    const rlimit limit = {value, m_before.rlim_max};
    EXPECT_EQ(0, setrlimit(resource, &limit));
}

scoped_rlimit::~scoped_rlimit()
{
    EXPECT_EQ(0, setrlimit(m_resource, &m_before));
}

scoped_nic_limits::scoped_nic_limits(const simnic_limits_t &limits)
{
    simnic_set_limits(&limits);
}

scoped_nic_limits::~scoped_nic_limits()
{
    simnic_set_limits(nullptr);
}

log_tally::log_tally()
{
    ucs_log_push_handler(tally_line);
}

log_tally::~log_tally()
{
    ucs_log_pop_handler();
    take_complaints();
}

log_tally::lines log_tally::take_complaints(bool with_ucx)
{
    std::lock_guard<std::mutex> guard(tally_lock);
    lines result;

    for (const tallied_line &line : std::exchange(tally, {})) {
        if (line.is_complaint && (line.is_from_module || with_ucx)) {
            result.push_back(line.text);
        }
    }

    return result;
}

size_t log_tally::count(const std::string &text)
{
    std::lock_guard<std::mutex> guard(tally_lock);
    size_t result = 0;

    for (const tallied_line &line : tally) {
        result += (line.text.find(text) != std::string::npos) ? 1 : 0;
    }

    return result;
}

void log_tally::expect_one(const std::string &pattern, site at)
{
    const lines taken = take_complaints();

    if ((taken.size() != 1) || !matches(taken[0], pattern)) {
        ADD_FAILURE_AT(at.file, at.line)
                << "expected one line like /" << pattern << "/, and got "
                << testing::PrintToString(taken);
    }
}

std::string standard_error_of(const std::function<void()> &action)
{
    struct redirection {
        int saved = dup(STDERR_FILENO);
        int file  = memfd_create("stderr", MFD_CLOEXEC);

        ~redirection()
        {
            dup2(saved, STDERR_FILENO);
            close(saved);
            close(file);
        }
    } to;

    if ((to.saved < 0) || (dup2(to.file, STDERR_FILENO) < 0)) {
        abort_test(std::string("cannot redirect stderr: ") + strerror(errno));
    }

    action();
    std::string text(lseek(to.file, 0, SEEK_END), '\0');
    EXPECT_EQ(static_cast<ssize_t>(text.size()),
              pread(to.file, text.data(), text.size(), 0));
    return text;
}

bool matches(const std::string &text, const std::string &pattern)
{
    regex_t regex;
    bool result;

    if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
        ADD_FAILURE() << "bad pattern " << pattern;
        return false;
    }

    result = regexec(&regex, text.c_str(), 0, nullptr, 0) == 0;
    regfree(&regex);
    return result;
}

std::string process_name(pid_t pid)
{
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    return std::string(host, std::min<size_t>(strcspn(host, "."), 23)) + ":" +
           std::to_string(pid);
}

std::string holdings()
{
    simnic_objects_t o = {};

    if (nic::is_simulated()) {
        simnic_objects_get(&o);
    }

    return (testing::Message()
            << count_descriptors() << " descriptors, "
            << nic::counters().shared_bytes << " shared bytes, "
            << o.pinned_bytes << " pinned bytes, " << o.contexts
            << " contexts, " << o.domains << " domains, " << o.mrs << " keys, "
            << o.qps << " queue pairs, " << o.cqs << " completion queues, "
            << o.srqs << " shared queues, " << o.ahs << " address handles, "
            << o.buffers << " buffers, " << o.abandoned << " abandoned")
            .GetString();
}

void send_word(const channel &line, uint64_t value)
{
    bytes data(sizeof(value));

    memcpy(data.data(), &value, sizeof(value));
    line.send(data);
}

uint64_t receive_word(const channel &line)
{
    uint64_t value;

    memcpy(&value, line.receive().data(), sizeof(value));
    return value;
}

} // namespace ccbuf
