# SPDX-License-Identifier: BSD-3-Clause
EXTRA_DIST = fabric/site.topology

if HAVE_GTEST
noinst_PROGRAMS = gtest
EXTRA_LIBRARIES = libsupport.a libcases.a libthreads.a libunit.a libunitsupport.a
CLEANFILES      = $(EXTRA_LIBRARIES)

# The archives that make up the program. To save time, a sanitizer's build names
# fewer on make's command line, or takes some from another build.
GTEST_PARTS = libsupport.a libcases.a libunit.a

AM_CPPFLAGS = -I$(srcdir) -I$(top_srcdir)/contrib/simnic \
	-I$(top_srcdir)/src $(UCX_CPPFLAGS)
AM_CXXFLAGS = $(BASE_CXXFLAGS)

# Nothing refers to a case, so the linker must take each archive whole. The -Wl
# keeps libtool from moving an archive away from those options.
gtest_SOURCES      = common/main.cc
gtest_DEPENDENCIES = $(GTEST_PARTS) $(top_builddir)/src/libccbuf.la
gtest_LDFLAGS      = $(GTEST_PARTS:%=-Wl,--whole-archive,%,--no-whole-archive)
gtest_LDADD        = $(top_builddir)/src/libccbuf.la \
	$(GTEST_LIBS) $(UCP_LIBS) $(UCX_LIBS) $(VERBS_LIBS) $(CRYPTO_LIBS) -ldl

libsupport_a_SOURCES = \
	common/child.cc \
	common/child.h \
	common/helpers.cc \
	common/helpers.h \
	common/log_catcher.cc \
	common/log_catcher.h \
	common/nic.cc \
	common/nic.h \
	common/nic_features.h \
	common/request.h \
	common/sealing.cc \
	common/sealing.h \
	common/test.cc \
	common/test.h \
	common/variant.cc \
	common/variant.h \
	crowd/crowd.cc \
	crowd/crowd.h \
	features/stream_test.h \
	hostile/host_test.cc \
	hostile/host_test.h \
	hostile/lane.cc \
	hostile/lane.h \
	seal/cipher_tap.cc \
	seal/cipher_tap.h \
	seal/relay.cc \
	seal/relay.h \
	seal/seal_test.h \
	survival/conditions.cc \
	survival/conditions.h \
	survival/failing_calls.cc \
	survival/failing_calls.h \
	survival/survival_test.h \
	ucp/ucp_test.cc \
	ucp/ucp_test.h \
	uct/cluster.cc \
	uct/cluster.h \
	uct/domain.cc \
	uct/domain.h \
	uct/entity.cc \
	uct/entity.h \
	uct/operation.cc \
	uct/operation.h \
	uct/uct_test.cc \
	uct/uct_test.h

# The cases that load the module, as a program does
libcases_a_SOURCES = \
	crowd/test_absent_peers.cc \
	crowd/test_few_resources.cc \
	crowd/test_shares.cc \
	fabric/test_fabric.cc \
	features/test_allocator.cc \
	features/test_ooo.cc \
	features/test_srq.cc \
	hostile/test_hostile.cc \
	hostile/test_marker.cc \
	seal/test_intruder.cc \
	seal/test_modes.cc \
	seal/test_nonces.cc \
	seal/test_rotation.cc \
	seal/test_secrecy.cc \
	seal/test_ucp_sealed.cc \
	survival/test_budgets.cc \
	survival/test_copy_threads.cc \
	survival/test_guest.cc \
	survival/test_lifetimes.cc \
	survival/test_limits.cc \
	survival/test_lost_peer.cc \
	survival/test_outage.cc \
	survival/test_peer_mode.cc \
	survival/test_report.cc \
	survival/test_srd.cc \
	survival/test_stopped_peer.cc \
	survival/test_sweep.cc \
	survival/test_teardown.cc \
	survival/test_threads.cc \
	ucp/test_configured.cc \
	ucp/test_delivery.cc \
	ucp/test_memory.cc \
	ucp/test_protocols.cc \
	ucp/test_ucp.cc \
	ucp/test_ucp_fork.cc \
	uct/test_am.cc \
	uct/test_async.cc \
	uct/test_atomic.cc \
	uct/test_connect.cc \
	uct/test_contract.cc \
	uct/test_device_memory.cc \
	uct/test_event.cc \
	uct/test_failure.cc \
	uct/test_fairness.cc \
	uct/test_fence.cc \
	uct/test_flush.cc \
	uct/test_iface.cc \
	uct/test_keys.cc \
	uct/test_md.cc \
	uct/test_order.cc \
	uct/test_pending.cc \
	uct/test_pinned.cc \
	uct/test_pressure.cc \
	uct/test_random.cc \
	uct/test_ranges.cc \
	uct/test_registration.cc \
	uct/test_rma.cc \
	uct/test_scale.cc \
	uct/test_socket.cc \
	uct/test_trace.cc

# Those of the files here that have cases in which threads meet
libthreads_a_SOURCES = \
	survival/test_copy_threads.cc \
	survival/test_threads.cc \
	ucp/test_ucp.cc \
	uct/test_async.cc \
	uct/test_event.cc \
	unit/test_copy.cc \
	unit/test_copy_queue.cc \
	unit/test_region.cc

# What of libsupport.a those below need, for a build that has no others
libunitsupport_a_SOURCES = \
	common/child.cc \
	common/helpers.cc \
	common/log_catcher.cc \
	common/nic.cc \
	common/sealing.cc \
	common/variant.cc \
	seal/cipher_tap.cc

# The cases that call the module's own functions
libunit_a_SOURCES = \
	unit/copy_job.h \
	unit/test_abi.cc \
	unit/test_ah_cache.cc \
	unit/test_copy.cc \
	unit/test_copy_queue.cc \
	unit/test_cores.cc \
	unit/test_device.cc \
	unit/test_handshake.cc \
	unit/test_keyfile.cc \
	unit/test_region.cc \
	unit/test_retransmit.cc \
	unit/test_ring.cc \
	unit/test_noise.cc \
	unit/test_seal.cc \
	unit/test_slab.cc \
	unit/test_timers.cc \
	unit/test_wire.cc \
	unit/unit_test.h
endif
