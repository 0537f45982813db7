/* SPDX-License-Identifier: BSD-3-Clause */

/* What a live process tells of itself: its socket, its counters, its summary */

#include "survival_test.h"

#include <regex>
#include <sys/wait.h>
#include <ucs/vfs/base/vfs_obj.h>
#include <uct/ib/ccbuf/wire/dump_socket.h>

namespace ccbuf {

class test_report : public survival_test {
protected:
    /* Nothing, if nobody listens */
    static std::optional<std::string> dump(pid_t pid = getpid())
    {
        int fd                = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        const timeval timeout = {20, 0};
        std::optional<std::string> text;
        sockaddr_un address;
        socklen_t length = uct_ccbuf_dump_address(pid, &address);
        char part[KIB];
        ssize_t count;

        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
        if (connect(fd, reinterpret_cast<sockaddr *>(&address), length) == 0) {
            text = "";
            while ((count = TEMP_FAILURE_RETRY(read(fd, part, KIB))) > 0) {
                text->append(part, count);
            }
            EXPECT_EQ(0, count) << "the answer did not end";
        }

        close(fd);
        return text;
    }

    static std::string read_file(const entity &e, const std::string &name)
    {
        std::vector<std::string> workers;
        ucs_string_buffer_t buffer;
        char iface[32];

        snprintf(iface, sizeof(iface), "%p", static_cast<void *>(e.iface()));
        ucs_vfs_path_list_dir(
                "/uct/worker",
                [](const char *entry, void *arg) {
                    static_cast<decltype(&workers)>(arg)->emplace_back(entry);
                },
                &workers);

        /* UCX fills a folder in when it is listed */
        ucs_string_buffer_init(&buffer);
        for (const std::string &worker : workers) {
            std::string path = "/uct/worker/";

            path.append(worker).append("/iface/").append(iface);
            ucs_vfs_path_list_dir(
                    path.c_str(), [](const char *, void *) {}, nullptr);
            ucs_vfs_path_read_file(path.append("/ccbuf/").append(name).c_str(),
                                   &buffer);
        }

        std::string text = ucs_string_buffer_cstr(&buffer);
        ucs_string_buffer_cleanup(&buffer);
        if (text.empty()) {
            abort_test("the VFS has no file ccbuf/" + name);
        }

        return text;
    }

    static uint64_t counter(const entity &e, const std::string &name)
    {
        return std::stoull(read_file(e, name));
    }

    static std::string route_counter(route r)
    {
        if (GetParam().has_writes() && GetParam().is_sealed()) {
            return "bytes_private_private";
        }

        return GetParam().has_direct_rdma() ? ("bytes_" + to_string(r.local) +
                                               "_" + to_string(r.remote)) :
                                              "bytes_in_frames";
    }
};

/* A put and a get add to their route's counter, and to no other */
TEST_P(test_report, counters_tell_the_routes_apart)
{
    const size_t length = 128 * KIB;
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);
    auto total   = [&] {
        uint64_t sum = counter(from, "bytes_in_frames");

        for (route r : ROUTES) {
            sum += counter(from, "bytes_" + to_string(r.local) + "_" +
                                           to_string(r.remote));
        }
        return sum;
    };

    for (route r : routes()) {
        SCOPED_TRACE(to_string(r));
        uint64_t own = counter(from, route_counter(r)), all = total();

        check_put_and_get(ep, from.alloc(r.local, length),
                          to.alloc(r.remote, length));
        EXPECT_EQ(own + (2 * length), counter(from, route_counter(r)));
        EXPECT_EQ(all + (2 * length), total());
    }

    EXPECT_EQ(1U, counter(from, "connections"));
    EXPECT_EQ(0U, counter(from, "rejected"));
    EXPECT_GT(counter(from, "shared_memory"), 0U);
    EXPECT_PRED2(matches, read_file(from, "state"),
                 GetParam().is_sealed() ? " sealed .*state up" :
                                          " open .*state up");
}

TEST_P(test_report, stalls_and_retransmissions_are_counted)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep   = establish(from, to);
    operation send = operation::am(method::BCOPY,
                                   {from.alloc(memory::PRIVATE, 4 * KIB)});

    EXPECT_EQ(0U, counter(from, "credit_stalls"));
    to.paused = true;
    exhaust(ep, send);
    EXPECT_GT(counter(from, "credit_stalls"), 0U);
    to.paused = false;

    if (nic::is_simulated() && GetParam().retransmits()) {
        uint64_t before = counter(from, "retransmissions");

        nic::set_datagram_faults(100, 1);
        operation &lost = post(
                ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                            to.alloc(memory::PRIVATE, 8), 1));
        wait_until([&] { return counter(from, "retransmissions") > before; });
        nic::set_datagram_faults(0, 0);
        wait(lost);
    }
}

/* One peer fills its window, and the other sends nothing more */
TEST_P(test_report, the_state_names_who_holds_each_budget)
{
    entity &to = add_entity(), &idle = add_entity(), &busy = add_entity();
    const std::string by = " by " + process_name(getpid());

    EXPECT_PRED2(matches, read_file(to, "state"),
                 "budget message_credit: held=0 free=[1-9][0-9]* holders=0\n");
    establish(idle, to);
    endpoint &ep = establish(busy, to);

    to.paused = true;
    exhaust(ep, operation::am(method::BCOPY,
                              {busy.alloc(memory::PRIVATE, 4 * KIB)}));

    const std::string state = read_file(to, "state");
    const std::regex line("budget message_credit: held=([0-9]+) free=[0-9]+ "
                          "holders=2; ([0-9]+)" +
                          by + ", ([0-9]+)" + by + "\n");
    std::smatch found;

    to.paused = false;
    ASSERT_TRUE(std::regex_search(state, found, line)) << state;
    EXPECT_EQ(std::stoull(found[1]),
              std::stoull(found[2]) + std::stoull(found[3]));
    EXPECT_GE(std::stoull(found[2]), std::stoull(found[3]));
    for (int holder : {2, 3}) {
        EXPECT_PRED2(matches, state,
                     "holds: " + found.str(holder) + " message bytes");
    }
}

TEST_P(test_report, the_socket_shows_a_stuck_request_of_an_absent_owner)
{
    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &from = add_entity();
    remote_peer peer(from);
    endpoint &ep  = from.connect(peer.address);
    operation get = operation::get(method::ZCOPY,
                                   {from.alloc(memory::PRIVATE, 8)}, peer.word);

    run(ep, get);
    EXPECT_PRED2(matches, dump(peer.pid).value_or(""),
                 "^" + process_name(peer.pid) + " " + GetParam().transport +
                         "/.* connections=1 .*\n(  .*\n)+  peer " +
                         process_name(getpid()) + " .*oldest request: none\n$");

    peer.process.stop();
    post(ep, get);
    EXPECT_PRED2(matches, dump().value_or(""),
                 "\n  peer " + process_name(peer.pid) +
                         " .*state up, 1 endpoints; credits: .*oldest request: "
                         "a get of 8 bytes");
    peer.process.kill();
}

TEST_P(test_report, the_socket_lasts_as_long_as_an_iface)
{
    const std::string iface = "[^ \n][^\n]+\n(  [^\n]+\n)+";

    EXPECT_FALSE(dump());
    entity &first = add_entity(), &second = add_entity();

    EXPECT_PRED2(matches, dump().value_or(""), "^(" + iface + "){2}$");
    first.close_iface();
    EXPECT_PRED2(matches, dump().value_or(""), "^" + iface + "$");
    second.close_iface();
    EXPECT_FALSE(dump());
}

TEST_P(test_report, the_socket_can_be_turned_off)
{
    scoped_environment off(settings{{"UCX_CCBUF_DUMP_SOCKET", "n"}});

    add_entity();
    EXPECT_FALSE(dump());
}

TEST_P(test_report, the_socket_tells_another_user_nothing)
{
    const int no_other_user = 77;
    const pid_t parent      = getpid();
    int status              = -1;

    add_entity();
    pid_t pid = fork();
    if (pid == 0) {
        if (setuid(geteuid() + 1) != 0) {
            _exit(no_other_user);
        }
        _exit((dump(parent) == "") ? EXIT_SUCCESS : EXIT_FAILURE);
    }

    waitpid(pid, &status, 0);
    CCBUF_SKIP_UNLESS(WEXITSTATUS(status) != no_other_user,
                      "needs root, and a second user");
    EXPECT_EQ(0, status);
}

TEST_P(test_report, a_summary_is_printed_when_asked_for)
{
    const route r = {memory::PRIVATE, memory::SHARED};
    entity &quiet = add_entity();
    scoped_environment on(settings{{"UCX_CCBUF_SUMMARY", "y"}});
    entity &from = add_entity();

    check_put_and_get(from.connect(quiet), from.alloc(r.local, 50000),
                      quiet.alloc(r.remote, 50000));
    const std::string said = standard_error_of([&] {
        from.close_iface();
        quiet.close_iface();
    });
    EXPECT_PRED2(matches, said,
                 "^ccbuf: " + process_name(getpid()) + " " +
                         GetParam().transport + "/[^\n]* " + route_counter(r) +
                         "=100000 [^\n]*\n$");
}

CCBUF_INSTANTIATE_ON(test_report, mode_variants());

} // namespace ccbuf
