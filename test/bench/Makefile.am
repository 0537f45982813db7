# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic -I$(top_srcdir)/src $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCX_LIBS)

pair_sources = ucp_pair.c ucp_pair.h ucp_rank.c ucp_rank.h uct_ifaces.c

if HAVE_VALGRIND
noinst_PROGRAMS = async_cost copy_stage frame_cipher host_cost host_time \
    nic_work peers ucp_cost ucp_stream ucp_work

async_cost_SOURCES = async_cost.c threads.c uct_ifaces.c
copy_stage_LDADD = $(top_builddir)/src/libccbuf.la
frame_cipher_SOURCES = frame_cipher.c bare_cipher.c uct_ifaces.c
frame_cipher_LDADD = $(top_builddir)/src/libccbuf.la $(LDADD)
host_cost_SOURCES = host_cost.c uct_ifaces.c
host_time_SOURCES = host_time.c burst.c burst.h uct_ifaces.c
nic_work_SOURCES = nic_work.c uct_ifaces.c
peers_SOURCES = peers.c uct_ifaces.c
ucp_cost_SOURCES = ucp_cost.c $(pair_sources)
ucp_cost_LDADD = $(UCP_LIBS) $(LDADD)
ucp_stream_SOURCES = ucp_stream.c bare_cipher.c bare_cipher.h limit.c limit.h \
    samples.h threads.c threads.h timed_stream.c timed_stream.h ucp_rank.c \
    uct_ifaces.c uct_ifaces.h work_clock.c work_clock.h
ucp_stream_LDADD = $(UCP_LIBS) $(LDADD) $(CRYPTO_LIBS) -lpthread
ucp_work_SOURCES = ucp_work.c $(pair_sources)
ucp_work_LDADD = $(UCP_LIBS) $(LDADD)
endif

EXTRA_DIST = README.md bench count two.topology with_counters \
    $(wildcard $(srcdir)/benchmark/*.py)
