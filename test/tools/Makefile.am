# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCP_LIBS) $(UCX_LIBS)

noinst_PROGRAMS = small_job

# libtool builds an uninstalled library as a shared one only with -rpath.
noinst_LTLIBRARIES = libspoil_put.la

libspoil_put_la_SOURCES = spoil_put.c
libspoil_put_la_LDFLAGS = -rpath $(abs_builddir) -avoid-version
libspoil_put_la_LIBADD = -ldl

EXTRA_DIST = lib.sh test_check.sh test_commands.sh test_dump.sh test_metrics.sh \
	test_pair.sh test_plan.sh test_verdict.sh
