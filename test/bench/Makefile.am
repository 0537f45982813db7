# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic -I$(top_srcdir)/src $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCX_LIBS)

if HAVE_VALGRIND
noinst_PROGRAMS = async_cost host_cost host_time limit nic_work peers \
    sealed_time tag_bw

async_cost_SOURCES = async_cost.c uct_ifaces.c uct_ifaces.h
host_cost_SOURCES = host_cost.c uct_ifaces.c
host_time_SOURCES = host_time.c burst.c burst.h uct_ifaces.c samples.h
limit_SOURCES = limit.c bare_cipher.c timed_stream.c timed_stream.h uct_ifaces.c
limit_LDADD = $(LDADD) $(CRYPTO_LIBS)
nic_work_SOURCES = nic_work.c uct_ifaces.c
peers_SOURCES = peers.c uct_ifaces.c
sealed_time_SOURCES = sealed_time.c bare_cipher.c bare_cipher.h burst.c uct_ifaces.c
sealed_time_LDADD = $(LDADD) $(CRYPTO_LIBS)
tag_bw_SOURCES = tag_bw.c timed_stream.c uct_ifaces.c
tag_bw_LDADD = $(UCP_LIBS) $(LDADD)
endif

EXTRA_DIST = README.md bench count two.topology with_counters \
    $(wildcard $(srcdir)/benchmark/*.py)
