# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_UCX: finds an installed UCX that can load plugins, and sets
# UCX_CPPFLAGS, UCX_LIBS and UCP_LIBS.
AC_DEFUN([CCBUF_CHECK_UCX], [
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
        [prefix of the installed UCX (default: the compiler's own paths)])],
    [], [with_ucx=yes])

ucx_ldflags=
AS_CASE([$with_ucx],
    [yes], [],
    [no], [AC_MSG_ERROR([ccbuf is a UCX plugin and cannot be built without UCX])],
    [AS_IF([test -f "$with_ucx/include/uct/api/uct.h"], [],
        [AC_MSG_ERROR([--with-ucx: $with_ucx/include/uct/api/uct.h does not exist; give the prefix that UCX was installed to])])
     ucx_libdir=$with_ucx/lib
     AS_IF([test -e "$with_ucx/lib64/libuct.so"], [ucx_libdir=$with_ucx/lib64])
     UCX_CPPFLAGS="-I$with_ucx/include"
     ucx_ldflags="-L$ucx_libdir"])

ccbuf_save_CPPFLAGS=$CPPFLAGS
ccbuf_save_LDFLAGS=$LDFLAGS
CPPFLAGS="$UCX_CPPFLAGS $CPPFLAGS"
LDFLAGS="$ucx_ldflags $LDFLAGS"

AC_CHECK_HEADER([uct/api/uct.h], [],
    [AC_MSG_ERROR([UCX's headers were not found; install UCX 1.22 or later with its development files, or give --with-ucx=DIR])])

AC_MSG_CHECKING([whether UCX is 1.22 or later])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#include <uct/api/version.h>
#if UCT_API < UCT_VERSION(1, 22)
#error UCX is too old
#endif
]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([this UCX is older than 1.22, the first release that loads plugins; give a newer one with --with-ucx=DIR])])

AC_CHECK_LIB([uct], [uct_iface_base_query_v2], [:],
    [AC_MSG_ERROR([libuct is missing, or older than UCX's headers; see config.log])],
    [-lucs -lucm])

CPPFLAGS=$ccbuf_save_CPPFLAGS
LDFLAGS=$ccbuf_save_LDFLAGS

AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_LIBS], ["$ucx_ldflags -luct -lucs -lucm"])
AC_SUBST([UCP_LIBS], ["$ucx_ldflags -lucp"])
])
