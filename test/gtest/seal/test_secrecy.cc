/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The job key is neither in the memory that a core dump holds, nor in the log.
 * The parent makes the key and does the searching, so the child has no copy but
 * the module's.
 */

#include "seal_test.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <mutex>

namespace ccbuf {

namespace {

/* At every level, and so in the child's memory, where the parent looks */
std::string kept_log;

ucs_log_func_rc_t keep_line(const char *file, unsigned line,
                            const char *function, ucs_log_level_t level,
                            const ucs_log_component_config_t *config,
                            const char *format, va_list args)
{
    static std::mutex lock;
    std::lock_guard<std::mutex> guard(lock);
    char text[2048];
    va_list copy;

    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    kept_log += text;
    return (level <= UCS_LOG_LEVEL_WARN) ? UCS_LOG_FUNC_RC_CONTINUE :
                                           UCS_LOG_FUNC_RC_STOP;
}

/* Steps over guard pages, which a recent glibc puts inside a stack's mapping.
 * Returns how many bytes it read. */
size_t read_mapping(int memory, size_t start, std::string &data)
{
    size_t offset = 0, total = 0;

    while (offset < data.size()) {
        ssize_t length = pread(memory, &data[offset], data.size() - offset,
                               start + offset);

        total += (length > 0) ? length : 0;
        offset += (length > 0) ? length : getpagesize();
    }

    return total;
}

/* The mappings of a process, without the dd flag, that hold any of these */
std::string find_in_dump(pid_t pid, const std::vector<std::string> &needles)
{
    const std::string folder = "/proc/" + std::to_string(pid);
    int memory = open((folder + "/mem").c_str(), O_RDONLY | O_CLOEXEC);
    std::ifstream maps(folder + "/smaps");
    std::string line, mapping, found;
    bool is_written = false;

    EXPECT_GE(memory, 0) << strerror(errno);
    while (std::getline(maps, line)) {
        if (line.find('-') < line.find(' ')) {
            mapping = line;
        } else if (line.rfind("Rss:", 0) == 0) {
            is_written = (std::stoul(line.substr(4)) > 0) &&
                         (mapping.find(" rw") != std::string::npos);
        } else if (is_written && (line.rfind("VmFlags:", 0) == 0) &&
                   (line.find(" dd") == std::string::npos)) {
            size_t start = std::stoul(mapping, nullptr, 16);
            size_t end   = std::stoul(mapping.substr(mapping.find('-') + 1),
                                      nullptr, 16);
            std::string data(end - start, '\0');

            EXPECT_GT(read_mapping(memory, start, data), 0u) << mapping;
            for (const std::string &needle : needles) {
                if (memmem(data.data(), data.size(), needle.data(),
                           needle.size()) != nullptr) {
                    found += mapping + "\n";
                }
            }
        }
    }

    close(memory);
    return found;
}

std::string to_base64(const std::string &raw)
{
    unsigned char text[64];
    int length = EVP_EncodeBlock(text,
                                 reinterpret_cast<const uint8_t *>(raw.data()),
                                 static_cast<int>(raw.size()));

    return {text, text + length};
}

} // namespace

class test_seal_secrecy : public seal_test {
protected:
    void run_child()
    {
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_DEBUG;
        ucs_log_push_handler(keep_line);
        entity &from = add_entity(), &to = add_entity();

        await_search();
        check_traffic(from.connect(to), to, KIB);
        await_search();
        ucs_log_pop_handler();
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_WARN;
        EXPECT_FALSE(kept_log.empty());
    }

    static void await_search()
    {
        std::string pid = std::to_string(getpid());

        line_to_parent().send({pid.begin(), pid.end()});
        line_to_parent().receive();
    }
};

TEST_P(test_seal_secrecy, the_job_key_is_in_no_dump_and_no_log)
{
    if (is_fresh_process()) {
        run_child();
        return;
    }

    /* Not from the seed, which the child has too */
    std::string raw(32, '\0');

    ASSERT_EQ(0, getentropy(raw.data(), raw.size()));
    const std::string hex = to_hex(raw.data(), 32), base64 = to_base64(raw);
    const std::string path = "/proc/" + std::to_string(getpid()) +
                             m_key.path().substr(strlen("/proc/self"));
    std::vector<std::string> halves;

    for (const std::string &form : {raw, hex, base64}) {
        halves.push_back(form.substr(0, form.size() / 2));
        halves.push_back(form.substr(form.size() / 2));
    }

    for (const std::string &form : {raw, hex, base64}) {
        SCOPED_TRACE("a file of " + std::to_string(form.size()) + " bytes");
        m_key.replace(form);
        child user({{"UCX_CCBUF_SEAL", "on"}, {"UCX_CCBUF_KEY_FILE", path}});

        for (const char *when : {"after opening", "after traffic"}) {
            bytes digits = user.line().receive();
            pid_t pid    = std::stoi(std::string(digits.begin(), digits.end()));

            EXPECT_NE("", find_in_dump(pid, {path})) << "the search is blind";
            EXPECT_EQ("", find_in_dump(pid, halves)) << when;
            user.line().send();
        }

        user.finish();
    }
}

CCBUF_INSTANTIATE_ON(test_seal_secrecy, transport_variants());

} // namespace ccbuf
