# SPDX-License-Identifier: BSD-3-Clause

if HAVE_GTEST
noinst_PROGRAMS = proto

# This folder comes first, for its config.h and its link/dispatch.h. Nothing of
# link/ or hw/ is compiled, so the protocol links only if link.h is all it needs.
proto_CPPFLAGS = -I$(srcdir) -I$(top_srcdir)/src -I$(top_srcdir)/test/gtest \
	-I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
proto_CFLAGS   = $(BASE_CFLAGS)
proto_CXXFLAGS = $(BASE_CXXFLAGS)
proto_LDADD    = $(GTEST_LIBS) $(UCX_LIBS) $(VERBS_LIBS) -ldl

proto_SOURCES = \
	../../src/ucs/memory/guard.c \
	../../src/ucs/memory/range_tree.c \
	../../src/ucs/memory/region.c \
	../../src/uct/ib/ccbuf/crypto/channel.c \
	../../src/uct/ib/ccbuf/flow/budget.c \
	../../src/uct/ib/ccbuf/flow/credit.c \
	../../src/uct/ib/ccbuf/flow/handshake.c \
	../../src/uct/ib/ccbuf/flow/timers.c \
	../../src/uct/ib/ccbuf/mem/copy_job.c \
	../../src/uct/ib/ccbuf/mem/pool.c \
	../../src/uct/ib/ccbuf/proto/attach.c \
	../../src/uct/ib/ccbuf/proto/chunk.c \
	../../src/uct/ib/ccbuf/proto/connect.c \
	../../src/uct/ib/ccbuf/proto/delivery.c \
	../../src/uct/ib/ccbuf/proto/describe.c \
	../../src/uct/ib/ccbuf/proto/ep.c \
	../../src/uct/ib/ccbuf/proto/flush.c \
	../../src/uct/ib/ccbuf/proto/frame_tx.c \
	../../src/uct/ib/ccbuf/proto/gpu_run.c \
	../../src/uct/ib/ccbuf/proto/holders.c \
	../../src/uct/ib/ccbuf/proto/iface_init.c \
	../../src/uct/ib/ccbuf/proto/inbox.c \
	../../src/uct/ib/ccbuf/proto/keepalive.c \
	../../src/uct/ib/ccbuf/proto/lease_client.c \
	../../src/uct/ib/ccbuf/proto/lease_server.c \
	../../src/uct/ib/ccbuf/proto/linger.c \
	../../src/uct/ib/ccbuf/proto/op.c \
	../../src/uct/ib/ccbuf/proto/op_build.c \
	../../src/uct/ib/ccbuf/proto/peer.c \
	../../src/uct/ib/ccbuf/proto/peer_sched.c \
	../../src/uct/ib/ccbuf/proto/pending.c \
	../../src/uct/ib/ccbuf/proto/progress.c \
	../../src/uct/ib/ccbuf/proto/reclaim.c \
	../../src/uct/ib/ccbuf/proto/rx.c \
	../../src/uct/ib/ccbuf/proto/silent.c \
	../../src/uct/ib/ccbuf/proto/target.c \
	../../src/uct/ib/ccbuf/proto/target_bulk.c \
	../../src/uct/ib/ccbuf/proto/tx.c \
	../../src/uct/ib/ccbuf/proto/tx_bulk.c \
	../../src/uct/ib/ccbuf/proto/tx_comp.c \
	../../src/uct/ib/ccbuf/wire/control.c \
	../../src/uct/ib/ccbuf/wire/trace.c \
	../gtest/common/helpers.cc \
	../gtest/common/log_catcher.cc \
	../gtest/common/nic.cc \
	config.h \
	fabric.c \
	fixture.cc \
	fixture.h \
	memory_connection.c \
	memory_copies.c \
	memory_gpu.c \
	memory_iface.c \
	memory_link.c \
	memory_link.h \
	memory_nic.c \
	nic_memory.c \
	nic_memory.h \
	node.c \
	node.h \
	node_ep.c \
	test_budget.cc \
	test_copies.cc \
	test_credit.cc \
	test_flush.cc \
	test_gpu.cc \
	test_leases.cc \
	test_links.cc \
	test_messages.cc \
	test_packets.cc \
	test_pool.cc \
	test_random.cc \
	test_rma.cc \
	test_violations.cc \
	toy_stream.c \
	uct/ib/ccbuf/link/dispatch.h
endif
