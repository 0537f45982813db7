/* SPDX-License-Identifier: BSD-3-Clause */

/* A cgroup's CPU quota, on a hierarchy of plain files */

#include "unit_test.h"

extern "C" {
#include <ucs/sys/cores.h>
}

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace ccbuf {

class unit_cores : public unit_test {
protected:
    ~unit_cores() override
    {
        std::filesystem::remove_all(m_mount);
    }

    void limit(const std::string &group, const std::string &line)
    {
        std::filesystem::create_directories(m_mount + group);
        std::ofstream(m_mount + group + "/cpu.max") << line << '\n';
    }

    unsigned cores_of(const std::string &group)
    {
        const std::string groups = m_mount + "/groups";

        std::ofstream(groups) << "10:cpu:/other\n0::" << group << '\n';
        return ucs_cores_in_quota(m_mount.c_str(), groups.c_str(), 9);
    }

    const std::string m_mount = testing::TempDir() + "ccbuf-cgroup-" +
                                std::to_string(getpid());
};

TEST_F(unit_cores, a_container_has_the_whole_cpus_of_its_quota)
{
    for (const auto &[line, cores] :
         {std::pair("max 100000", 9U), std::pair("250000 100000", 2U),
          std::pair("50000 100000", 1U), std::pair("40000 10000", 4U),
          std::pair("6400000 100000", 9U)}) {
        limit("", line);
        EXPECT_EQ(cores, cores_of("/")) << line;
    }
}

TEST_F(unit_cores, the_tightest_ancestor_counts)
{
    limit("/pod", "300000 100000");
    limit("/pod/job/step", "500000 100000");
    limit("/other", "100000 100000");
    EXPECT_EQ(3U, cores_of("/pod/job/step"));
    EXPECT_EQ(9U, cores_of("/elsewhere"));
}

} // namespace ccbuf
