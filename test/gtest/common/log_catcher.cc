/* SPDX-License-Identifier: BSD-3-Clause */

#include "log_catcher.h"

#include <regex.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <cstdarg>
#include <mutex>

namespace ccbuf {

namespace {

struct log_line {
    ucs_log_level_t level;
    std::string origin;
    std::string text;
};

/* UCX gives a log handler no argument */
std::mutex lines_lock;
std::vector<log_line> lines;
ucs_log_level_t caught_level;
ucs_log_level_t user_level;

ucs_log_func_rc_t catch_line(const char *file, unsigned line,
                             const char *function, ucs_log_level_t level,
                             const ucs_log_component_config_t *config,
                             const char *format, va_list args)
{
    char text[2048];
    va_list copy;

    if ((level == UCS_LOG_LEVEL_FATAL) || (level > caught_level)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);

    std::lock_guard<std::mutex> guard(lines_lock);
    lines.push_back({level, file + (":" + std::to_string(line)), text});

    /* Whoever raised UCX_LOG_LEVEL wants to see everything in its place */
    return (user_level > UCS_LOG_LEVEL_WARN) ? UCS_LOG_FUNC_RC_CONTINUE :
                                               UCS_LOG_FUNC_RC_STOP;
}

bool take_matching(const std::string &pattern)
{
    std::lock_guard<std::mutex> guard(lines_lock);
    size_t count = lines.size();
    regex_t regex;

    if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_ICASE) != 0) {
        ADD_FAILURE() << "bad pattern " << pattern;
        return false;
    }

    auto matches = [&regex](const log_line &line) {
        return regexec(&regex, line.text.c_str(), 0, nullptr, 0) == 0;
    };
    lines.erase(std::remove_if(lines.begin(), lines.end(), matches),
                lines.end());
    regfree(&regex);
    return lines.size() < count;
}

} // namespace

log_catcher::log_catcher()
{
    user_level   = ucs_global_opts.log_component.log_level;
    caught_level = UCS_LOG_LEVEL_WARN;
    ucs_global_opts.log_component.log_level = std::max(user_level,
                                                       caught_level);
    ucs_log_push_handler(catch_line);
}

log_catcher::~log_catcher()
{
    ucs_log_pop_handler();
    ucs_global_opts.log_component.log_level = user_level;

    for (const std::string &pattern : m_allowed) {
        take_matching(pattern);
    }

    for (const log_line &line : lines) {
        if (line.level <= UCS_LOG_LEVEL_WARN) {
            ADD_FAILURE() << "unexpected " << ucs_log_level_names[line.level]
                          << " from " << line.origin << ": " << line.text;
        }
    }

    lines.clear();
}

void log_catcher::expect(const std::string &pattern, site at)
{
    if (take_matching(pattern)) {
        return;
    }

    std::lock_guard<std::mutex> guard(lines_lock);
    std::string caught;

    for (const log_line &line : lines) {
        caught += "\n  " + line.text;
    }

    ADD_FAILURE_AT(at.file, at.line)
            << "no log line matches /" << pattern << "/ among:" << caught;
}

void log_catcher::allow(const std::string &pattern)
{
    m_allowed.push_back(pattern);
}

void log_catcher::catch_info()
{
    caught_level                            = UCS_LOG_LEVEL_INFO;
    ucs_global_opts.log_component.log_level = std::max(user_level,
                                                       caught_level);
}

} // namespace ccbuf
