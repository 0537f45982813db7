/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "sealing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace ccbuf {

namespace {

int file_with(const std::string &content)
{
    int fd = memfd_create("key file", MFD_CLOEXEC);

    EXPECT_EQ(static_cast<ssize_t>(content.size()),
              write(fd, content.data(), content.size()));
    return fd;
}

void set_variables(const settings &variables)
{
    for (const auto &[name, value] : variables) {
        if (value.empty()) {
            unsetenv(name.c_str());
        } else {
            setenv(name.c_str(), value.c_str(), 1);
        }
    }
}

} // namespace

std::vector<std::string> cipher_names()
{
#if HAVE_SODIUM
    return {"aes256gcm", "aegis128l"};
#else
    return {"aes256gcm"};
#endif
}

bool has_cipher(const std::string &name)
{
    const std::vector<std::string> names = cipher_names();

    return std::find(names.begin(), names.end(), name) != names.end();
}

std::string to_hex(const void *data, size_t length)
{
    const auto *start = static_cast<const uint8_t *>(data);
    std::string text;

    for (size_t i = 0; i < length; ++i) {
        text += "0123456789abcdef"[start[i] / 16];
        text += "0123456789abcdef"[start[i] % 16];
    }

    return text;
}

std::string key_line(uint64_t number)
{
    bytes key = random_source(run_seed() + number).make_bytes(32);

    return to_hex(key.data(), key.size()) + "\n";
}

key_file::key_file(const std::string &content) : m_fd(file_with(content))
{
}

key_file::~key_file()
{
    close(m_fd);
}

void key_file::replace(const std::string &content) const
{
    EXPECT_EQ(m_fd, dup3(key_file(content).m_fd, m_fd, O_CLOEXEC));
}

std::string key_file::path() const
{
    return "/proc/self/fd/" + std::to_string(m_fd);
}

settings key_file::variables(const std::string &cipher) const
{
    return {{"UCX_CCBUF_SEAL", "on"},
            {"UCX_CCBUF_KEY_FILE", path()},
            {"UCX_CCBUF_CIPHER", cipher}};
}

settings default_variables()
{
    return {{"UCX_CCBUF_SEAL", ""},
            {"UCX_CCBUF_KEY_FILE", ""},
            {"UCX_CCBUF_CIPHER", ""}};
}

bytes from_hex(const std::string &text)
{
    bytes data;

    for (size_t i = 0; i < text.size(); i += 2) {
        data.push_back(std::stoul(text.substr(i, 2), nullptr, 16));
    }

    return data;
}

bool is_environment_sealed()
{
    const char *mode = getenv("UCX_CCBUF_SEAL");

    return (mode == nullptr) || (std::string(mode) != "off");
}

scoped_environment::scoped_environment(const settings &variables)
{
    for (const auto &variable : variables) {
        const char *value = getenv(variable.first.c_str());

        m_saved.emplace_back(variable.first, (value == nullptr) ? "" : value);
    }

    set_variables(variables);
}

scoped_environment::~scoped_environment()
{
    set_variables(m_saved);
}

} // namespace ccbuf
