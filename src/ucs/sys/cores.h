/* SPDX-License-Identifier: BSD-3-Clause */

/* How many cores the process can keep busy */

#ifndef UCS_CORES_H_
#define UCS_CORES_H_

/* The kernel refuses a mask that is too short for its 8,192 CPUs */
#define UCS_CORES_CPU_SETS 8


/* Those in its affinity mask, within its cgroup's quota: from 1 to most */
unsigned ucs_cores_count(unsigned most);


/*
 * The whole CPUs, from 1 to most, that cpu.max allows a cgroup and each of its
 * ancestors. mount is that of the version 2 hierarchy, and groups is a file
 * such as /proc/self/cgroup.
 */
unsigned
ucs_cores_in_quota(const char *mount, const char *groups, unsigned most);

#endif
