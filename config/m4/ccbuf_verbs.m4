# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_VERBS: finds an rdma-core that can allocate and export shared
# buffers, and mlx5dv and efadv if they are there. Sets VERBS_LIBS, MLX5_LIBS,
# EFA_LIBS, HAVE_MLX5DV and HAVE_EFA.
AC_DEFUN([CCBUF_CHECK_VERBS], [
AC_CHECK_HEADER([infiniband/verbs.h], [],
    [AC_MSG_ERROR([libibverbs' headers were not found; install rdma-core 65 or later with its development files, or point CPPFLAGS and LDFLAGS at it])])
AC_CHECK_LIB([ibverbs], [ibv_export_buf_dmabuf_fd], [:],
    [AC_MSG_ERROR([libibverbs lacks ibv_export_buf_dmabuf_fd; rdma-core 65 or later is needed])])
AC_SUBST([VERBS_LIBS], [-libverbs])

CCBUF_OPTIONAL([mlx5dv], [the mlx5 queue back end],
    [AC_CHECK_HEADER([infiniband/mlx5dv.h],
        [AC_CHECK_LIB([mlx5], [mlx5dv_init_obj], [have_mlx5dv=yes], [],
            [-libverbs])])])
AS_IF([test "$have_mlx5dv" = yes],
    [AC_DEFINE([HAVE_MLX5DV], [1], [Build the mlx5 queue back end])
     MLX5_LIBS=-lmlx5])
AC_SUBST([MLX5_LIBS])

CCBUF_OPTIONAL([efa], [the srd_ccbuf transport],
    [AC_CHECK_HEADER([infiniband/efadv.h],
        [AC_CHECK_LIB([efa], [efadv_query_qp_wqs], [have_efa=yes], [],
            [-libverbs])])])
AS_IF([test "$have_efa" = yes],
    [AC_DEFINE([HAVE_EFA], [1], [Build the srd_ccbuf transport])
     EFA_LIBS=-lefa])
AC_SUBST([EFA_LIBS])
])
