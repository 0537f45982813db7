# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCP_LIBS) $(UCX_LIBS)

noinst_PROGRAMS = small_job

EXTRA_DIST = lib.sh test_check.sh test_commands.sh test_dump.sh test_plan.sh
