# SPDX-License-Identifier: BSD-3-Clause

# UCX finds the module only under this very name, with the .0, and with no
# suffix but its own.
moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_ccbuf.la

other_libs = $(VERBS_LIBS) $(MLX5_LIBS) $(EFA_LIBS) $(CRYPTO_LIBS) -ldl -lpthread

# It names no library of UCX, and serves whichever UCX loads it: see abi/bind.h.
# UCX's folder is still searched, since it may hold the other libraries.
libuct_ccbuf_la_SOURCES      =
libuct_ccbuf_la_DEPENDENCIES = $(libccbuf_la_OBJECTS)
libuct_ccbuf_la_LIBADD       = $(libccbuf_la_OBJECTS) \
	$(filter-out -l%,$(UCX_LIBS)) $(other_libs)
libuct_ccbuf_la_LDFLAGS      = $(BASE_CFLAGS) -version-info 0:0:0 \
	$(UCX_LT_RELEASE) -Wl,-z,defs \
	-export-symbols-regex '^(ucs_module_global_init|uct_ccbuf_module_init)$$'

# Another UCX must not be sent to moduledir, where it would load this one's
# modules too. So a folder below holds only ours, under each ending that a UCX
# may look for, which is that of its libucs.
plugindir = $(moduledir)/ccbuf
endings   = so so.0 so.0.0.0

install-data-hook:
	$(MKDIR_P) "$(DESTDIR)$(plugindir)"
	. ./libuct_ccbuf.la && for ending in $(endings); do \
	    ln -sf "../$$dlname" "$(DESTDIR)$(plugindir)/libuct_ccbuf.$$ending" || exit; \
	done

uninstall-hook:
	rm -f $(endings:%="$(DESTDIR)$(plugindir)/libuct_ccbuf.%")
	-rmdir "$(DESTDIR)$(plugindir)"

# The unit tests link this too
noinst_LTLIBRARIES = libccbuf.la

imports = $(srcdir)/uct/ib/ccbuf/abi/imports.h

libccbuf_la_CPPFLAGS = -I$(top_srcdir)/src $(UCX_CPPFLAGS) -include $(imports)
libccbuf_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libccbuf_la_LIBADD   = $(UCX_LIBS) $(other_libs)

$(libccbuf_la_OBJECTS): $(imports)

libccbuf_la_SOURCES = \
	ucs/memory/access_lock.h \
	ucs/memory/copy.h \
	ucs/memory/guard.c \
	ucs/memory/guard.h \
	ucs/memory/pages.c \
	ucs/memory/pages.h \
	ucs/memory/range.h \
	ucs/memory/range_tree.c \
	ucs/memory/range_tree.h \
	ucs/memory/region.c \
	ucs/memory/region.h \
	ucs/memory/slab.c \
	ucs/memory/slab.h \
	ucs/memory/spin.h \
	ucs/sys/cores.c \
	ucs/sys/cores.h \
	uct/ib/ccbuf/abi/abi.c \
	uct/ib/ccbuf/abi/abi.h \
	uct/ib/ccbuf/abi/bind.c \
	uct/ib/ccbuf/abi/bind.h \
	uct/ib/ccbuf/abi/imports.h \
	uct/ib/ccbuf/abi/library.c \
	uct/ib/ccbuf/abi/library.h \
	uct/ib/ccbuf/abi/neighbours.c \
	uct/ib/ccbuf/abi/neighbours.h \
	uct/ib/ccbuf/abi/ucp_atomics.c \
	uct/ib/ccbuf/abi/ucp_atomics.h \
	uct/ib/ccbuf/base/async.c \
	uct/ib/ccbuf/base/async.h \
	uct/ib/ccbuf/base/caps.c \
	uct/ib/ccbuf/base/caps.h \
	uct/ib/ccbuf/base/component.c \
	uct/ib/ccbuf/base/config_check.c \
	uct/ib/ccbuf/base/cost.c \
	uct/ib/ccbuf/base/cost.h \
	uct/ib/ccbuf/base/dump.c \
	uct/ib/ccbuf/base/dump.h \
	uct/ib/ccbuf/base/entry.h \
	uct/ib/ccbuf/base/ep.c \
	uct/ib/ccbuf/base/ep_am.c \
	uct/ib/ccbuf/base/ep_amo.c \
	uct/ib/ccbuf/base/ep_args.c \
	uct/ib/ccbuf/base/ep_args.h \
	uct/ib/ccbuf/base/ep_rma.c \
	uct/ib/ccbuf/base/fork.c \
	uct/ib/ccbuf/base/fork.h \
	uct/ib/ccbuf/base/iface_open.c \
	uct/ib/ccbuf/base/iface_open.h \
	uct/ib/ccbuf/base/iface_ops.c \
	uct/ib/ccbuf/base/iface_ops.h \
	uct/ib/ccbuf/base/md.h \
	uct/ib/ccbuf/base/md_open.c \
	uct/ib/ccbuf/base/md_open.h \
	uct/ib/ccbuf/base/mem.c \
	uct/ib/ccbuf/base/mem.h \
	uct/ib/ccbuf/base/mem_device.c \
	uct/ib/ccbuf/base/mem_device.h \
	uct/ib/ccbuf/base/netdev.c \
	uct/ib/ccbuf/base/netdev.h \
	uct/ib/ccbuf/base/open_mpi.c \
	uct/ib/ccbuf/base/open_mpi.h \
	uct/ib/ccbuf/base/prefer_cma.c \
	uct/ib/ccbuf/base/prefer_cma.h \
	uct/ib/ccbuf/base/process.c \
	uct/ib/ccbuf/base/process.h \
	uct/ib/ccbuf/base/rkey_table.c \
	uct/ib/ccbuf/base/rkey_table.h \
	uct/ib/ccbuf/base/role.c \
	uct/ib/ccbuf/base/role.h \
	uct/ib/ccbuf/base/seal_policy.c \
	uct/ib/ccbuf/base/seal_policy.h \
	uct/ib/ccbuf/base/settings.c \
	uct/ib/ccbuf/base/settings.h \
	uct/ib/ccbuf/base/startup.c \
	uct/ib/ccbuf/base/startup.h \
	uct/ib/ccbuf/base/stock.c \
	uct/ib/ccbuf/base/stock.h \
	uct/ib/ccbuf/base/ucx_tls_env.c \
	uct/ib/ccbuf/base/ucx_tls_env.h \
	uct/ib/ccbuf/base/vfs.c \
	uct/ib/ccbuf/base/vfs.h \
	uct/ib/ccbuf/crypto/channel.c \
	uct/ib/ccbuf/crypto/channel.h \
	uct/ib/ccbuf/crypto/channel_cost.c \
	uct/ib/ccbuf/crypto/chunk_contexts.c \
	uct/ib/ccbuf/crypto/chunk_contexts.h \
	uct/ib/ccbuf/crypto/cipher.c \
	uct/ib/ccbuf/crypto/cipher.h \
	uct/ib/ccbuf/crypto/ipsec_mb.c \
	uct/ib/ccbuf/crypto/ipsec_mb.h \
	uct/ib/ccbuf/crypto/job_keys.c \
	uct/ib/ccbuf/crypto/job_keys.h \
	uct/ib/ccbuf/crypto/keyfile.c \
	uct/ib/ccbuf/crypto/keyfile.h \
	uct/ib/ccbuf/crypto/keyring.c \
	uct/ib/ccbuf/crypto/keyring.h \
	uct/ib/ccbuf/crypto/link_keys.c \
	uct/ib/ccbuf/crypto/link_keys.h \
	uct/ib/ccbuf/crypto/noise.c \
	uct/ib/ccbuf/crypto/noise.h \
	uct/ib/ccbuf/crypto/openssl.c \
	uct/ib/ccbuf/crypto/openssl.h \
	uct/ib/ccbuf/crypto/secret.c \
	uct/ib/ccbuf/crypto/secret.h \
	uct/ib/ccbuf/crypto/stream.c \
	uct/ib/ccbuf/crypto/stream.h \
	uct/ib/ccbuf/flow/budget.c \
	uct/ib/ccbuf/flow/budget.h \
	uct/ib/ccbuf/flow/clock.h \
	uct/ib/ccbuf/flow/credit.c \
	uct/ib/ccbuf/flow/credit.h \
	uct/ib/ccbuf/flow/handshake.c \
	uct/ib/ccbuf/flow/handshake.h \
	uct/ib/ccbuf/flow/list.h \
	uct/ib/ccbuf/flow/packet.h \
	uct/ib/ccbuf/flow/reorder.c \
	uct/ib/ccbuf/flow/reorder.h \
	uct/ib/ccbuf/flow/retransmit.c \
	uct/ib/ccbuf/flow/retransmit.h \
	uct/ib/ccbuf/flow/ring.h \
	uct/ib/ccbuf/flow/timers.c \
	uct/ib/ccbuf/flow/timers.h \
	uct/ib/ccbuf/hw/addressing.h \
	uct/ib/ccbuf/hw/allocator.c \
	uct/ib/ccbuf/hw/allocator.h \
	uct/ib/ccbuf/hw/backend.h \
	uct/ib/ccbuf/hw/barrier.h \
	uct/ib/ccbuf/hw/context.c \
	uct/ib/ccbuf/hw/context.h \
	uct/ib/ccbuf/hw/cq.c \
	uct/ib/ccbuf/hw/device.c \
	uct/ib/ccbuf/hw/device.h \
	uct/ib/ccbuf/hw/device_domain.c \
	uct/ib/ccbuf/hw/device_error.c \
	uct/ib/ccbuf/hw/device_error.h \
	uct/ib/ccbuf/hw/device_probe.c \
	uct/ib/ccbuf/hw/efa/efa_device.c \
	uct/ib/ccbuf/hw/efa/efa_device.h \
	uct/ib/ccbuf/hw/efa/efa_queue.c \
	uct/ib/ccbuf/hw/efa/efa_queue.h \
	uct/ib/ccbuf/hw/efa/efa_queue.inl \
	uct/ib/ccbuf/hw/events.c \
	uct/ib/ccbuf/hw/events.h \
	uct/ib/ccbuf/hw/ip.c \
	uct/ib/ccbuf/hw/ip.h \
	uct/ib/ccbuf/hw/own_thread.c \
	uct/ib/ccbuf/hw/own_thread.h \
	uct/ib/ccbuf/hw/port.c \
	uct/ib/ccbuf/hw/port.h \
	uct/ib/ccbuf/hw/port_addr.h \
	uct/ib/ccbuf/hw/qp.c \
	uct/ib/ccbuf/hw/queue.h \
	uct/ib/ccbuf/hw/queue.inl \
	uct/ib/ccbuf/hw/reach.c \
	uct/ib/ccbuf/hw/reach.h \
	uct/ib/ccbuf/hw/smi.c \
	uct/ib/ccbuf/hw/smi.h \
	uct/ib/ccbuf/hw/socket.c \
	uct/ib/ccbuf/hw/socket.h \
	uct/ib/ccbuf/hw/srq.c \
	uct/ib/ccbuf/hw/subnet.c \
	uct/ib/ccbuf/hw/subnet.h \
	uct/ib/ccbuf/hw/thread.c \
	uct/ib/ccbuf/hw/thread.h \
	uct/ib/ccbuf/hw/verbs/verbs_queue.c \
	uct/ib/ccbuf/hw/verbs/verbs_queue.h \
	uct/ib/ccbuf/link/admission.c \
	uct/ib/ccbuf/link/admission.h \
	uct/ib/ccbuf/link/ah_cache.c \
	uct/ib/ccbuf/link/ah_cache.h \
	uct/ib/ccbuf/link/alarm.h \
	uct/ib/ccbuf/link/buffers.c \
	uct/ib/ccbuf/link/buffers.h \
	uct/ib/ccbuf/link/connection.c \
	uct/ib/ccbuf/link/connection.h \
	uct/ib/ccbuf/link/control_rx.c \
	uct/ib/ccbuf/link/control_rx.h \
	uct/ib/ccbuf/link/control_tx.c \
	uct/ib/ccbuf/link/control_tx.h \
	uct/ib/ccbuf/link/demux.c \
	uct/ib/ccbuf/link/demux.h \
	uct/ib/ccbuf/link/dgram.c \
	uct/ib/ccbuf/link/dgram.h \
	uct/ib/ccbuf/link/dgram.inl \
	uct/ib/ccbuf/link/dispatch.h \
	uct/ib/ccbuf/link/health.c \
	uct/ib/ccbuf/link/health.h \
	uct/ib/ccbuf/link/link.h \
	uct/ib/ccbuf/link/link_iface.c \
	uct/ib/ccbuf/link/link_iface.h \
	uct/ib/ccbuf/link/lock.c \
	uct/ib/ccbuf/link/lock.h \
	uct/ib/ccbuf/link/open.c \
	uct/ib/ccbuf/link/rc/rc_link.c \
	uct/ib/ccbuf/link/rc/rc_link.h \
	uct/ib/ccbuf/link/rc/rc_link.inl \
	uct/ib/ccbuf/link/spares.c \
	uct/ib/ccbuf/link/spares.h \
	uct/ib/ccbuf/link/srd/srd_link.c \
	uct/ib/ccbuf/link/srd/srd_link.h \
	uct/ib/ccbuf/link/srd/srd_link.inl \
	uct/ib/ccbuf/link/srd/srd_rx.c \
	uct/ib/ccbuf/link/srd/srd_rx.inl \
	uct/ib/ccbuf/link/srd/srd_state.h \
	uct/ib/ccbuf/link/srd/srd_tx.c \
	uct/ib/ccbuf/link/srd/srd_tx.inl \
	uct/ib/ccbuf/link/ud/ud_link.c \
	uct/ib/ccbuf/link/ud/ud_link.h \
	uct/ib/ccbuf/link/ud/ud_link.inl \
	uct/ib/ccbuf/mem/copy_job.c \
	uct/ib/ccbuf/mem/copy_job.h \
	uct/ib/ccbuf/mem/copy_queue.c \
	uct/ib/ccbuf/mem/copy_queue.h \
	uct/ib/ccbuf/mem/copy_threads.c \
	uct/ib/ccbuf/mem/copy_threads.h \
	uct/ib/ccbuf/mem/dm.c \
	uct/ib/ccbuf/mem/dm.h \
	uct/ib/ccbuf/mem/gpu.c \
	uct/ib/ccbuf/mem/gpu.h \
	uct/ib/ccbuf/mem/mpool.h \
	uct/ib/ccbuf/mem/mr.c \
	uct/ib/ccbuf/mem/mr.h \
	uct/ib/ccbuf/mem/pinned.c \
	uct/ib/ccbuf/mem/pinned.h \
	uct/ib/ccbuf/mem/pool.c \
	uct/ib/ccbuf/mem/pool.h \
	uct/ib/ccbuf/mem/seg.h \
	uct/ib/ccbuf/mem/shmem.c \
	uct/ib/ccbuf/mem/shmem.h \
	uct/ib/ccbuf/proto/attach.c \
	uct/ib/ccbuf/proto/attach.h \
	uct/ib/ccbuf/proto/chunk.c \
	uct/ib/ccbuf/proto/chunk.h \
	uct/ib/ccbuf/proto/connect.c \
	uct/ib/ccbuf/proto/connect.h \
	uct/ib/ccbuf/proto/delivery.c \
	uct/ib/ccbuf/proto/delivery.h \
	uct/ib/ccbuf/proto/describe.c \
	uct/ib/ccbuf/proto/describe.h \
	uct/ib/ccbuf/proto/ep.c \
	uct/ib/ccbuf/proto/ep.h \
	uct/ib/ccbuf/proto/flush.c \
	uct/ib/ccbuf/proto/flush.h \
	uct/ib/ccbuf/proto/frame_tx.c \
	uct/ib/ccbuf/proto/frame_tx.h \
	uct/ib/ccbuf/proto/gpu_run.c \
	uct/ib/ccbuf/proto/gpu_run.h \
	uct/ib/ccbuf/proto/holders.c \
	uct/ib/ccbuf/proto/holders.h \
	uct/ib/ccbuf/proto/iface.h \
	uct/ib/ccbuf/proto/iface_init.c \
	uct/ib/ccbuf/proto/iface_init.h \
	uct/ib/ccbuf/proto/inbox.c \
	uct/ib/ccbuf/proto/inbox.h \
	uct/ib/ccbuf/proto/keepalive.c \
	uct/ib/ccbuf/proto/keepalive.h \
	uct/ib/ccbuf/proto/lease_client.c \
	uct/ib/ccbuf/proto/lease_client.h \
	uct/ib/ccbuf/proto/lease_server.c \
	uct/ib/ccbuf/proto/lease_server.h \
	uct/ib/ccbuf/proto/linger.c \
	uct/ib/ccbuf/proto/linger.h \
	uct/ib/ccbuf/proto/op.c \
	uct/ib/ccbuf/proto/op.h \
	uct/ib/ccbuf/proto/op_build.c \
	uct/ib/ccbuf/proto/op_build.h \
	uct/ib/ccbuf/proto/peer.c \
	uct/ib/ccbuf/proto/peer.h \
	uct/ib/ccbuf/proto/peer_sched.c \
	uct/ib/ccbuf/proto/peer_sched.h \
	uct/ib/ccbuf/proto/pending.c \
	uct/ib/ccbuf/proto/pending.h \
	uct/ib/ccbuf/proto/progress.c \
	uct/ib/ccbuf/proto/progress.h \
	uct/ib/ccbuf/proto/reclaim.c \
	uct/ib/ccbuf/proto/reclaim.h \
	uct/ib/ccbuf/proto/reply.h \
	uct/ib/ccbuf/proto/request.h \
	uct/ib/ccbuf/proto/rx.c \
	uct/ib/ccbuf/proto/rx.h \
	uct/ib/ccbuf/proto/silent.c \
	uct/ib/ccbuf/proto/silent.h \
	uct/ib/ccbuf/proto/target.c \
	uct/ib/ccbuf/proto/target.h \
	uct/ib/ccbuf/proto/target_bulk.c \
	uct/ib/ccbuf/proto/target_bulk.h \
	uct/ib/ccbuf/proto/tx.c \
	uct/ib/ccbuf/proto/tx.h \
	uct/ib/ccbuf/proto/tx_bulk.c \
	uct/ib/ccbuf/proto/tx_bulk.h \
	uct/ib/ccbuf/proto/tx_comp.c \
	uct/ib/ccbuf/proto/tx_comp.h \
	uct/ib/ccbuf/wire/address.h \
	uct/ib/ccbuf/wire/control.c \
	uct/ib/ccbuf/wire/control.h \
	uct/ib/ccbuf/wire/dump_socket.h \
	uct/ib/ccbuf/wire/frame.h \
	uct/ib/ccbuf/wire/link_hdr.h \
	uct/ib/ccbuf/wire/rkey.c \
	uct/ib/ccbuf/wire/rkey.h \
	uct/ib/ccbuf/wire/trace.c \
	uct/ib/ccbuf/wire/trace.h

if HAVE_MLX5DV
libccbuf_la_SOURCES += \
	uct/ib/ccbuf/hw/mlx5/mlx5_queue.c \
	uct/ib/ccbuf/hw/mlx5/mlx5_queue.inl
endif
