/* SPDX-License-Identifier: BSD-3-Clause */

/* Key files, and the environment in which the module opens a sealed domain */

#ifndef CCBUF_TEST_SEALING_H
#define CCBUF_TEST_SEALING_H

#include "helpers.h"

namespace ccbuf {

/* Those that the module was built with; the default comes first */
std::vector<std::string> cipher_names();
bool has_cipher(const std::string &name);

std::string to_hex(const void *data, size_t length);

/* A line of a key file. Each number gives another key, in every process. */
std::string key_line(uint64_t number);

/* A file in memory, which leaves nothing behind */
class key_file {
public:
    explicit key_file(const std::string &content);
    ~key_file();
    key_file(const key_file &)            = delete;
    key_file &operator=(const key_file &) = delete;

    /* In one step, as a rename would */
    void replace(const std::string &content) const;
    std::string path() const;

    /* The variables that seal a domain with this file */
    settings variables(const std::string &cipher = "aes256gcm") const;

private:
    int m_fd;
};

/* Those that leave sealing as a user with no settings has it: on, with no key
 */
settings default_variables();

bytes from_hex(const std::string &text);

/* Whether a domain that is opened now is sealed */
bool is_environment_sealed();

/* Sets variables while it exists. An empty value unsets one. */
class scoped_environment {
public:
    explicit scoped_environment(const settings &variables);
    ~scoped_environment();
    scoped_environment(const scoped_environment &)            = delete;
    scoped_environment &operator=(const scoped_environment &) = delete;

private:
    settings m_saved;
};

} // namespace ccbuf

#endif
