# SPDX-License-Identifier: BSD-3-Clause

# libFuzzer needs clang, so only "contrib/dev fuzz" asks for these. Other builds
# compile the sources without linking them, which keeps them from going stale.
EXTRA_PROGRAMS = addresses completions frames handshake keyfile keys socket
CLEANFILES     = $(EXTRA_PROGRAMS)

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/test $(UCX_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS)
AM_LDFLAGS  = -fsanitize=fuzzer
LDADD       = $(top_builddir)/src/libccbuf.la

iface_sources = node.c node.h ../bench/uct_ifaces.c

addresses_SOURCES   = addresses.c fuzz.h $(iface_sources)
completions_SOURCES = completions.c
frames_SOURCES      = frames.c arena.c arena.h $(iface_sources)
handshake_SOURCES   = handshake.c $(iface_sources)
keyfile_SOURCES     = keyfile.c
keys_SOURCES        = keys.c
socket_SOURCES      = socket.c $(iface_sources)

noinst_PROGRAMS     = faulty_peer
faulty_peer_SOURCES = faulty_peer.c $(iface_sources)
faulty_peer_LDFLAGS =

if HAVE_MLX5DV
all-local: $(EXTRA_PROGRAMS:=.$(OBJEXT)) node.$(OBJEXT) arena.$(OBJEXT)
endif

.PHONY: fuzzers
fuzzers: $(EXTRA_PROGRAMS)

EXTRA_DIST = run test_faulty_peer.sh test_fuzz.sh
