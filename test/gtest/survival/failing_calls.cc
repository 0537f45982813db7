/* SPDX-License-Identifier: BSD-3-Clause */

#include "failing_calls.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <ucs/debug/log_def.h>
#include <uct/domain.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

namespace ccbuf {

namespace {

struct import {
    const char *name;
    long failure;
    int error; /* 0 for a function of UCX that logs its own failure */
};

constexpr import IMPORTS[] = {
        {"munmap", 0, 0}, /* It is only counted */
        {"mmap", -1, ENOMEM},
        {"EVP_CipherInit_ex2", 0, ENOMEM},
        {"malloc", 0, ENOMEM},
        {"calloc", 0, ENOMEM},
        {"realloc", 0, ENOMEM},
        {"madvise", -1, ENOMEM},
        {"getentropy", -1, EIO},
        {"timerfd_create", -1, ENFILE},
        {"eventfd", -1, ENFILE},
        {"open", -1, ENFILE},
        {"fopen", 0, ENFILE},
        {"fstat", -1, ENOMEM},
        {"fcntl", -1, EINVAL},
        {"setrlimit", -1, EPERM},
        {"socket", -1, ENOBUFS},
        {"bind", -1, EADDRINUSE},
        {"listen", -1, EADDRINUSE},
        {"getifaddrs", -1, ENOMEM},
        {"ibv_get_device_list", 0, ENOMEM},
        {"ibv_alloc_buf", 0, ENOMEM},
        {"ibv_export_buf_dmabuf_fd", -1, ENFILE},
        {"ibv_create_ah", 0, ENOMEM},
        {"mlx5dv_init_obj", EINVAL, EINVAL},
        {"EVP_CIPHER_CTX_new", 0, ENOMEM},
        {"EVP_MAC_CTX_dup", 0, ENOMEM},
        {"EVP_MAC_init", 0, ENOMEM},
        {"EVP_MAC_final", 0, ENOMEM},
        {"ucs_calloc", 0, ENOMEM},
        {"ucs_mpool_chunk_malloc", UCS_ERR_NO_MEMORY, ENOMEM},
        {"ucs_config_parser_clone_opts", UCS_ERR_NO_MEMORY, ENOMEM},
        {"ucs_config_parser_fill_opts", UCS_ERR_NO_MEMORY, ENOMEM},
        {"ucs_mpool_init", UCS_ERR_NO_MEMORY, 0},
        {"epoll_create1", -1, ENFILE},
        {"pthread_create", EAGAIN, EAGAIN},
};

enum {
    MUNMAP,
    MMAP,
    CIPHER_INIT
};

/* It sets keys up, and then runs for each frame, where a few stand for all */
constexpr unsigned MOST_CIPHER_INITS = 24;

/* All of them take integers and pointers, and none more than seven */
using function = long (*)(long, long, long, long, long, long, long);

function originals[std::size(IMPORTS)];
std::atomic<int64_t> countdown, mapped;
std::atomic<unsigned> cipher_inits;
std::atomic<const char *> failed_name;

template <size_t index>
long stand_in(long a, long b, long c, long d, long e, long f, long g)
{
    const import &self = IMPORTS[index];
    const bool counts  = (index == CIPHER_INIT) ?
                                 (++cipher_inits <= MOST_CIPHER_INITS) :
                                 (index != MUNMAP);
    long result;

    if (counts && (--countdown == 0)) {
        failed_name = self.name;
        if (self.error == 0) {
            ucs_error("%s() was made to fail", self.name);
        }
        errno = self.error;
        return self.failure;
    }

    result = originals[index](a, b, c, d, e, f, g);
    if ((index <= MMAP) && (result != -1)) {
        mapped += (index == MMAP) ? b : -b;
    }

    return result;
}

template <size_t... indices>
constexpr auto make_stand_ins(std::index_sequence<indices...>)
{
    return std::array<function, sizeof...(indices)>{stand_in<indices>...};
}

constexpr auto STAND_INS = make_stand_ins(
        std::make_index_sequence<std::size(IMPORTS)>());

/* The loader has relocated the addresses among these */
uintptr_t dynamic_entry(const link_map &module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module.l_ld; entry->d_tag != DT_NULL;
         ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }

    return 0;
}

/* As the loader does: the program need not link with all that the module does
 */
function resolve(const char *module, const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);

    if (symbol == nullptr) {
        void *handle = dlopen(module, RTLD_LAZY | RTLD_NOLOAD);

        symbol = dlsym(handle, name);
        dlclose(handle);
    }

    return reinterpret_cast<function>(symbol);
}

/* The page stays writable, which the module cannot tell */
void *replace(void **slot, void *value)
{
    const uintptr_t page = sysconf(_SC_PAGESIZE);

    EXPECT_EQ(0, mprotect(reinterpret_cast<char *>(slot) -
                                  (reinterpret_cast<uintptr_t>(slot) % page),
                          page, PROT_READ | PROT_WRITE));
    return std::exchange(*slot, value);
}

} // namespace

failing_calls::failing_calls()
{
    link_map *module = nullptr;
    Dl_info info;

    if (dladdr1(component(), &info, reinterpret_cast<void **>(&module),
                RTLD_DL_LINKMAP) == 0) {
        abort_test("the component is in no loaded file");
    }

    const auto *symbols = reinterpret_cast<const ElfW(Sym) *>(
            dynamic_entry(*module, DT_SYMTAB));
    const auto *names = reinterpret_cast<const char *>(
            dynamic_entry(*module, DT_STRTAB));

    for (auto [table, size] :
         {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
        const auto *entry = reinterpret_cast<const ElfW(Rela) *>(
                dynamic_entry(*module, table));
        const auto *end = entry +
                          (dynamic_entry(*module, size) / sizeof(*entry));

        for (; entry < end; ++entry) {
            const char *name = names +
                               symbols[ELF64_R_SYM(entry->r_info)].st_name;
            auto **slot = reinterpret_cast<void **>(module->l_addr +
                                                    entry->r_offset);

            for (size_t i = 0; i < std::size(IMPORTS); ++i) {
                if (strcmp(name, IMPORTS[i].name) == 0) {
                    originals[i] = resolve(info.dli_fname, name);
                    EXPECT_NE(nullptr, originals[i]) << name;
                    m_slots.emplace_back(slot,
                                         replace(slot, reinterpret_cast<void *>(
                                                               STAND_INS[i])));
                }
            }
        }
    }
}

failing_calls::~failing_calls()
{
    fail(0);
    for (auto [slot, before] : m_slots) {
        replace(slot, before);
    }
}

void failing_calls::fail(uint64_t n)
{
    failed_name  = nullptr;
    cipher_inits = 0;
    countdown    = static_cast<int64_t>(n);
}

const char *failing_calls::failed()
{
    return failed_name;
}

int64_t failing_calls::mapped_bytes()
{
    return mapped;
}

} // namespace ccbuf
