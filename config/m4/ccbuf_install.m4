# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_INSTALL_OPTIONS: what is installed, and where. Unless the user says
# otherwise, that is beside UCX, which then finds the module with no setting.
AC_DEFUN([CCBUF_INSTALL_OPTIONS], [
AS_IF([test "$prefix" = NONE], [prefix=$ucx_prefix])
AS_IF([test "$prefix" -ef "$ucx_prefix" && test "$exec_prefix" = NONE &&
       test "$libdir" = '${exec_prefix}/lib'],
    [libdir='${exec_prefix}'${ucx_libdir@%:@"$ucx_prefix"}])

AC_ARG_ENABLE([simnic],
    [AS_HELP_STRING([--enable-simnic], [build and install the simulated NIC])],
    [], [enable_simnic=no])
AM_CONDITIONAL([INSTALL_SIMNIC], [test "$enable_simnic" = yes])

build_simnic=no
AS_IF([test "$enable_simnic" = yes || test "$enable_tests" = yes],
    [AC_CHECK_HEADER([infiniband/mlx5dv.h], [build_simnic=yes],
        [AC_MSG_ERROR([the simulated NIC needs rdma-core's infiniband/mlx5dv.h; install that, or leave out --enable-simnic and --enable-tests])])])
AM_CONDITIONAL([BUILD_SIMNIC], [test "$build_simnic" = yes])
])
